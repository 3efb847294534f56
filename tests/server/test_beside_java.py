"""Ensembles in which our server and Debian's ZooKeeper take turns to lead."""

import re
import subprocess
from pathlib import Path

import pytest

from conformance.record.ensemble import Ensemble
from conformance.record.programs import reference
from refimpl.formats import requests as r
from refimpl.formats.codes import Op
from tests.support.waiting import eventually
from tests.support.wire_client import WireClient
from tests.support.zookeeper import java_or_skip

# A kill is noticed at once, and a busy machine must cause no election.
PATIENT = {"initLimit": "75", "syncLimit": "75"}
ZK_CLI = Path("/usr/share/zookeeper/bin/zkCli.sh")


class Run:
    """Keeps the names of all nodes whose creation was acknowledged."""

    def __init__(self, ensemble):
        self.ensemble = ensemble
        self.names = set()

    def write(self, sid, count):
        names = [f"n{len(self.names) + n}" for n in range(count)]
        with WireClient(self.ensemble.client_ports[sid]) as client:
            client.create(*(f"/{name}" for name in names))
            client.create("/owned", flags=r.EPHEMERAL | r.SEQUENTIAL)
            assert client.call(Op.CLOSE_SESSION, r.Empty()).code == 0
        self.names.update(names)

    def log(self, sid):
        return (self.ensemble.home(sid) / "zookeeper.log").read_text()

    def files(self, sid, pattern):
        return list((self.ensemble.home(sid) / "data" / "version-2").glob(pattern))

    def await_logged(self, text, *sids):
        eventually(lambda: all(any(text in log.read_bytes() for log in self.files(sid, "log.*")) for sid in sids))

    def join(self, sid):
        """Start a server, and say how it was synchronized."""
        self.ensemble.start(sid)
        self.ensemble.wait_until_serving(sid)
        self.check(sid)
        return re.findall("(Getting a diff|Getting a snapshot|Truncating log)", self.log(sid))[-1]

    def check(self, *sids):
        for sid in sids:
            with WireClient(self.ensemble.client_ports[sid]) as client:
                assert client.children() == self.names
            assert not re.search("(?i)digests? (mismatch|are not matching)", self.log(sid))

    def strand_a_write(self, leader, *others):
        """Leave a proposal in the leader's log alone, and stop all."""
        with WireClient(self.ensemble.client_ports[leader]) as client:
            self.check(*others)
            # The others must have equal histories, so that the larger id leads next.
            client.call(Op.SET_DATA, r.SetDataRequest("/", b"the last for all"))
            self.await_logged(b"the last for all", *others)
            self.ensemble.pause(*others)
            client.send((Op.CREATE, r.CreateRequest("/stranded")))
            self.await_logged(b"/stranded", leader)
            self.ensemble.kill(leader, *others)
        assert not any(b"/stranded" in log.read_bytes() for sid in others for log in self.files(sid, "log.*"))


@pytest.mark.parametrize("ours_leads", [True, False], ids=["ours leads", "java leads"])
def test_diff_snap_trunc_and_failover(ours_leads, tmp_path):
    leading, other = (reference(), java_or_skip()) if ours_leads else (java_or_skip(), reference())
    # Without its log to fall back on, a Java leader sends SNAP when ours does.
    settings = PATIENT | {"snapshotSizeFactor": "-1"}
    with Ensemble(tmp_path, [reference(), other, leading], settings=settings) as ensemble:
        run = Run(ensemble)
        ensemble.start(1, 3)
        ensemble.wait_until_serving(1, 3)
        assert ensemble.leader() == 3
        run.write(1, 600)
        assert run.join(2) == "Getting a snapshot"
        run.write(2, 5)
        ensemble.kill(2)
        run.write(3, 5)
        assert run.join(2) == "Getting a diff"

        run.strand_a_write(3, 1, 2)
        ensemble.start(1, 2)
        ensemble.wait_until_serving(1, 2)
        assert ensemble.leader() == 2
        # Only before the new epoch's first transaction is a stranded tail cut; after it, the learner gets SNAP.
        assert run.join(3) == "Truncating log"
        run.write(3, 5)
        run.check(1, 2, 3)

        ensemble.kill(2)
        eventually(ensemble.leader)
        ensemble.wait_until_serving(1, 3)
        run.write(1, 5)
        run.check(1, 3)


def test_observers_of_either_kind(tmp_path):
    java = java_or_skip()
    with Ensemble(tmp_path, [reference(), reference(), java, reference()], observers=2, settings=PATIENT) as ensemble:
        run = Run(ensemble)
        for _ in range(2):
            ensemble.start()
            ensemble.wait_until_serving()
            assert [ensemble.status(sid)["Mode"] for sid in ensemble.ids][2:] == ["observer", "observer"]
            run.write(3, 5)
            run.write(4, 5)
            run.check(*ensemble.ids)
            ensemble.kill(1, 2)
            ensemble.programs[2] = java


@pytest.mark.parametrize("compression", ["", "snappy"])
def test_each_kind_starts_from_the_other_s_data(compression, tmp_path):
    settings = {"snapCount": "20", "snapshot.compression.method": compression}
    with Ensemble(tmp_path, [reference()], settings=settings) as ensemble:
        run = Run(ensemble)
        for program in (reference(), java_or_skip(), reference()):
            ensemble.programs[1] = program
            ensemble.start()
            ensemble.wait_until_serving()
            run.check(1)
            run.write(1, 60)
            run.write(1, 3)
            eventually(lambda: run.files(1, "snapshot.[1-9a-f]*"))  # It is written in the background.
            ensemble.kill(1)
        assert re.search(r"FileSnap@[1-9]\d*\] - Reading snapshot \S*snapshot\.[1-9a-f]", run.log(1))
        # The kill may catch Java in the middle of a snapshot.
        assert not re.search(r"problem reading.*\n(?!.*(ends early|is empty|ends before))", run.log(1))


def test_zookeeper_s_own_command_line(tmp_path):
    if not ZK_CLI.exists():
        pytest.skip("Debian's `zookeeper` package is not installed")
    commands = ["create /a hello", "addWatch /a", "set /a again", "get /a", "create -s -e /a/n", "ls -R /a", "quit"]
    with Ensemble(tmp_path, [reference()]) as ensemble:
        ensemble.start()
        ensemble.wait_until_serving()
        command = [ZK_CLI, "-server", ensemble.hosts()]
        script = "\n".join(commands) + "\n"
        shown = subprocess.run(command, input=script, capture_output=True, text=True, timeout=60, check=False)
    lines = (shown.stdout + shown.stderr).splitlines()
    assert {"Created /a", "again", "Created /a/n0000000000", "/a/n0000000000"} <= set(lines)
    assert any("type:NodeDataChanged path:/a" in line for line in lines)

import contextlib
import itertools
import json
import random
import signal
import socket
import struct
import subprocess
from unittest.mock import Mock

import psutil
import pytest
from kazoo.exceptions import ConnectionLoss, NoNodeError

from conformance.record.ensemble import Ensemble
from conformance.record.faults import Fault, plan, victims
from conformance.record.network import HOST
from conformance.record.programs import Program, RecordError, reference
from conformance.record.recorder import _perform
from conformance.record.workload import Call, Client, HistoryFile, calls
from refimpl.formats.config import parse_config
from tests.support.waiting import eventually
from tests.support.wire_client import WireClient
from tests.support.zookeeper import java_or_skip

ZAB = reference().command[:-1]
KINDS = ("kill", "pause", "partition")
IDLE = Program("idle", ("/bin/sh", "-c", "exec sleep 60"))


def zab(*arguments):
    return subprocess.run([*ZAB, *map(str, arguments)], capture_output=True, text=True, timeout=240, check=False)


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_seed_fixes_the_faults_and_the_calls():
    assert plan(1, 6, KINDS, [1, 2, 3]) == plan(1, 6, KINDS, [1, 2, 3]) != plan(2, 6, KINDS, [1, 2, 3])
    assert sorted(fault.kind for fault in plan(1, 3, KINDS, [1, 2, 3])) == sorted(KINDS)
    first, again = (list(itertools.islice(calls(0, random.Random(1), {}), 200)) for _ in range(2))
    values = [call.value for call in first if call.value]
    assert first == again and len(values) == len(set(values))
    assert {call.f for call in first} == {"create", "set", "cas", "delete", "get", "sync_get"}


@pytest.mark.parametrize(
    ("target", "expected"),
    [("leader", [2]), ("follower", [6]), ("leader's minority", [2, 5]), ("majority", [3, 4, 5])],
)
def test_victims(target, expected):
    assert victims(Fault("kill", target, 1, (2, 6, 5, 4, 3, 1)), 2, [1, 2, 3, 4, 5]) == expected


def test_an_existing_folder_is_left_alone(tmp_path):
    (tmp_path / "notes").write_text("mine")
    done = zab("record", tmp_path, "--run", "zab")
    assert done.returncode == 2 and "exists already" in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["notes"]


def test_a_server_that_cannot_start_is_quoted(tmp_path):
    with Ensemble(tmp_path, [Program("broken", ("/bin/sh", "-c", "echo no main class"))]) as ensemble:
        ensemble.start()
        with pytest.raises(RecordError, match=r"server 1 exited.*no main class"):
            ensemble.wait_until_serving()


def test_two_ensembles_share_no_port_even_while_their_servers_are_down(tmp_path, monkeypatch):
    monkeypatch.setattr(random, "SystemRandom", lambda: random.Random(1))
    with Ensemble(tmp_path / "a", [IDLE]) as first, Ensemble(tmp_path / "b", [IDLE]) as second:
        assert first.client_ports != second.client_ports


def test_java_restarts_after_a_kill_that_left_an_empty_log(tmp_path):
    with Ensemble(tmp_path, [java_or_skip()]) as ensemble:
        ensemble.start()
        ensemble.wait_until_serving()
        with WireClient(ensemble.client_ports[1]) as client:
            client.create("/kept")
        ensemble.kill(1)
        (ensemble.home(1) / "data" / "version-2" / "log.3").touch()
        ensemble.start()
        ensemble.wait_until_serving()
        with WireClient(ensemble.client_ports[1]) as client:
            assert client.children() == {"kept"}


def test_the_read_back_asks_again_after_a_lost_connection_but_not_after_an_answer(tmp_path, monkeypatch):
    monkeypatch.setattr(Client, "session", lambda _: 1)
    monkeypatch.setattr(Client, "_send", Mock(side_effect=[ConnectionLoss, NoNodeError]))
    with contextlib.closing(HistoryFile(tmp_path / "history")) as history:
        _perform("unused", history, [Call("sync_get", "/a")])
    errors = [json.loads(line).get("error") for line in (tmp_path / "history").read_text().splitlines()]
    assert errors == [None, "ConnectionLoss", None, "NoNodeError"]


def election_port(ensemble, viewer, server):
    members = parse_config((ensemble.home(viewer) / "zoo.cfg").read_text()).membership.members
    return members[server - 1].election.port


def test_proxies_route_the_call_back_through_themselves_and_hold_traffic_while_cut(tmp_path):
    with Ensemble(tmp_path, [IDLE] * 2, proxied=True) as ensemble, contextlib.ExitStack() as stack:
        listener = stack.enter_context(socket.create_server((HOST, election_port(ensemble, 2, 2))))
        caller = stack.enter_context(socket.create_connection((HOST, election_port(ensemble, 1, 2)), 10))
        caller.sendall(struct.pack(">qqi", -65536, 1, 3) + b"a:1")
        listener.settimeout(10)
        called = stack.enter_context(listener.accept()[0])
        called.settimeout(10)
        assert called.recv(100)[20:].decode() == f"{HOST}:{election_port(ensemble, 2, 1)}"
        ensemble.partition(1)
        with socket.create_connection((HOST, election_port(ensemble, 1, 2)), 10) as latecomer:
            assert latecomer.recv(1) == b""
        caller.sendall(b"vote")
        called.settimeout(0.2)
        with pytest.raises(TimeoutError):
            called.recv(100)
        ensemble.heal()
        called.settimeout(10)
        assert called.recv(100) == b"vote"


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_server_outlives_the_recorder(tmp_path, ending):
    (tmp_path / "java").write_text("#!/bin/sh\nexec /bin/sleep 60\n")
    (tmp_path / "java").chmod(0o755)
    command = [*ZAB, "record", tmp_path / "out", "--classpath", "none"]
    with subprocess.Popen(command, env={"PATH": str(tmp_path)}, stderr=subprocess.PIPE, text=True) as recorder:
        children = psutil.Process(recorder.pid).children
        eventually(lambda: sum(child.name() == "sleep" for child in children()) == 3)
        started = children()
        next(child for child in started if child.name() == "sleep").suspend()
        recorder.send_signal(ending)
        _, errors = recorder.communicate(timeout=30)
    assert eventually(lambda: all(map(is_gone, started)))
    if ending != signal.SIGKILL:
        assert recorder.returncode == 3 and "the servers are stopped" in errors and "Traceback" not in errors


def test_a_fresh_recording_of_zookeeper_conforms(tmp_path):
    java_or_skip()
    assert plan(6, 1, ["kill"], [1, 2, 3])[0].target == "leader"
    recorded = zab("record", tmp_path / "run", "--seed", 6, "--faults", 1, "--only", "kill")
    assert recorded.returncode == 0, recorded.stderr
    result = json.loads(zab("replay", tmp_path / "run", "--json").stdout)
    assert result["verdict"] == "conforms" and len(result["epochs"]) >= 2 and result["txns_checked"] > 20

"""Reproduce the findings of docs/hunt.md on real servers, on loopback. The servers and their disks are not modified.

python benchmarks/hunt_on_zookeeper.py stale-ack OUT [--classpath JARS]
"""

import contextlib
import json
import logging
import math
import os
import re
import socket
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import click
from kazoo.client import KazooClient

from conformance.record.ensemble import Ensemble
from conformance.record.network import HOST
from conformance.record.programs import Program, RecordError, java

PATIENT = {"initLimit": "150", "syncLimit": "150"}  # so that a loaded machine makes no faults of its own
LEADERINFO_AND_TRUNC = 24 + 20  # bytes


class Tap:
    """A relay between a follower and the leader's quorum port, which can hold back what the leader sends."""

    def __init__(self, config: Path, leader: int) -> None:
        self.allowance = math.inf
        self._listener = socket.create_server((HOST, 0))
        self._sockets: list[socket.socket] = []
        text = config.read_text()
        port = re.search(rf"server\.{leader}={HOST}:(\d+)", text)
        assert port
        self._target = (HOST, int(port[1]))
        config.write_text(text[: port.start(1)] + str(self._listener.getsockname()[1]) + text[port.end(1) :])
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self) -> None:
        while self._sockets:
            with contextlib.suppress(OSError):
                self._sockets.pop().shutdown(socket.SHUT_RDWR)

    def _accept(self) -> None:
        for _ in range(1000):
            follower, _ = self._listener.accept()
            try:
                leader = socket.create_connection(self._target)
            except OSError:
                follower.close()
                continue
            self._sockets += follower, leader
            threading.Thread(target=self._pump, args=(follower, leader, False), daemon=True).start()
            threading.Thread(target=self._pump, args=(leader, follower, True), daemon=True).start()

    def _pump(self, source: socket.socket, sink: socket.socket, metered: bool) -> None:
        with contextlib.suppress(OSError):
            while byte := source.recv(1):
                while metered and self.allowance < 1 and sink in self._sockets:
                    time.sleep(0.01)
                sink.sendall(byte)
                self.allowance -= metered
            sink.shutdown(socket.SHUT_RDWR)


def wait_for(what: str, happened: Callable[[], object]) -> None:
    deadline = time.monotonic() + 60
    while not happened():
        if time.monotonic() > deadline:
            raise RecordError(f"waited in vain for {what}")
        time.sleep(0.05)


def has_logged(ensemble: Ensemble, sid: int, path: str) -> bool:
    return any(path.encode() in log.read_bytes() for log in ensemble.home(sid).glob("data/version-2/log.*"))


def said(ensemble: Ensemble, sid: int, words: str) -> bool:
    return words in (ensemble.home(sid) / "zookeeper.log").read_text()


@contextlib.contextmanager
def client(ensemble: Ensemble, *sids: int) -> Iterator[KazooClient]:
    zk = KazooClient(ensemble.hosts(*sids), timeout=40)
    zk.start(60)
    try:
        yield zk
    finally:
        zk.stop()
        zk.close()


def note(folder: Path, type: str, path: str, zk: KazooClient, **outcome: int) -> None:
    """A line of client history, for `zab replay`."""
    call = {"process": 0, "type": type, "f": "create", "path": path, "value": "", "session": hex(zk.client_id[0])}
    with (folder / "history.jsonl").open("a") as history:
        print(json.dumps({**call, **outcome, "time_ns": time.monotonic_ns()}), file=history)


def holders(ensemble: Ensemble, path: str) -> list[int]:
    def holds(sid: int) -> bool:
        with client(ensemble, sid) as zk:
            zk.sync("/")
            return zk.exists(path) is not None

    return [sid for sid in ensemble.ids if holds(sid)]


def bring_up(ensemble: Ensemble, *sids: int) -> None:
    ensemble.start(*sids)
    ensemble.wait_until_serving(*sids)


def stale_ack(folder: Path, program: Program) -> tuple[bool, str]:
    with Ensemble(folder, [program] * 5, settings=PATIENT) as ensemble:
        taps = {sid: Tap(ensemble.home(sid) / "zoo.cfg", leader=5) for sid in (1, 2, 3, 4)}
        bring_up(ensemble, 5, 4, 3)
        bring_up(ensemble, 2, 1)
        with client(ensemble, 5) as zk:
            zk.create("/before")
            wait_for("/before", lambda: all(has_logged(ensemble, sid, "/before") for sid in ensemble.ids))
            taps[2].allowance = taps[3].allowance = taps[4].allowance = 0
            note(folder, "invoke", "/acknowledged", zk)
            write = zk.create_async("/acknowledged", include_data=True)
            wait_for("the proposal", lambda: has_logged(ensemble, 1, "/acknowledged"))
            time.sleep(1)  # for the fsync and the ack
            taps[1].cut()
            taps[1].allowance = LEADERINFO_AND_TRUNC
            wait_for("TRUNC", lambda: not has_logged(ensemble, 1, "/acknowledged"))
            taps[2].allowance = math.inf
            note(folder, "ok", "/acknowledged", zk, zxid=write.get(timeout=30)[1].czxid)
            ensemble.kill(5, 2)
        for tap in taps.values():
            tap.cut()
            tap.allowance = math.inf
        wait_for("a new leader", ensemble.leader)
        with client(ensemble, 1, 3, 4) as zk:
            zk.create("/after")
        bring_up(ensemble, 2, 5)
        found = holders(ensemble, "/acknowledged")
        return not found, f"the create of /acknowledged succeeded; it now exists on servers {found}"


def trunc_keeps_one(folder: Path, program: Program) -> tuple[bool, str]:
    with Ensemble(folder, [program] * 3, settings=PATIENT) as ensemble:
        bring_up(ensemble, 2, 1)
        with client(ensemble, 2, 3) as zk:
            zk.create("/before")
            bring_up(ensemble, 3)  # by SNAP, so its log is empty
            ensemble.kill(2)
            wait_for("server 3 to lead", lambda: ensemble.leader() == 3 and zk.connected)
            ensemble.pause(1)
            note(folder, "invoke", "/ghost", zk)
            zk.create_async("/ghost")
            wait_for("the proposal", lambda: has_logged(ensemble, 3, "/ghost"))
            ensemble.kill(1, 3)
        bring_up(ensemble, 2, 1)
        bring_up(ensemble, 3)
        found = holders(ensemble, "/ghost")
        return found == [3], f"/ghost was never committed; it now exists on servers {found}"


def diff_restart(folder: Path, program: Program) -> tuple[bool, str]:
    with Ensemble(folder, [program] * 3, settings=PATIENT) as ensemble:
        bring_up(ensemble, 3, 2, 1)
        with client(ensemble, 3) as zk:
            zk.create("/before")
            wait_for("/before", lambda: has_logged(ensemble, 1, "/before"))
        ensemble.kill(1, 2, 3)
        bring_up(ensemble, 3, 2)
        with client(ensemble, 3) as zk:
            zk.create("/missed")
        # Opening a pipe blocks, which holds the server just before it writes the epoch.
        os.mkfifo(pipe := ensemble.home(1) / "data/version-2/currentEpoch.tmp")
        ensemble.start(1)
        wait_for("the DIFF", lambda: said(ensemble, 1, "Getting a diff from the leader 0x2"))
        time.sleep(2)
        ensemble.kill(1)
        pipe.unlink()
        ensemble.start(1)
        wait_for("server 1 to serve or exit", lambda: not ensemble.pid(1) or ensemble.status(1))
        refused = said(ensemble, 1, "is older than the last zxid")
        return refused, f"after a crash in a sync by DIFF, server 1 {'refuses to start' if refused else 'serves'}"


FINDINGS = {"stale-ack": stale_ack, "trunc-keeps-one": trunc_keeps_one, "diff-restart": diff_restart}


@click.command(help="Play one finding on Apache ZooKeeper, and leave the servers' files in the new folder OUT.")
@click.argument("finding", type=click.Choice(list(FINDINGS)))
@click.argument("out", type=click.Path(path_type=Path))
@click.option("--classpath", help="The release to run. Default: Debian's.")
def main(finding: str, out: Path, classpath: str | None) -> None:
    logging.getLogger("kazoo").setLevel(logging.CRITICAL)  # it reports each server that is killed
    try:
        out.mkdir(parents=True)
        reproduced, outcome = FINDINGS[finding](out, java(classpath))
    except (RecordError, OSError) as error:
        raise click.ClickException(str(error)) from error
    click.echo(f"{'reproduced' if reproduced else 'not reproduced'}: {outcome}")


if __name__ == "__main__":
    main()

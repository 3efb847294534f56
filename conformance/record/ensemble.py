"""Servers on loopback, each in a folder of its own, that can be killed, paused and partitioned.

    with Ensemble(folder, [java(), java(), reference()]) as ensemble:
        ensemble.start()
        ensemble.wait_until_serving()
        ensemble.kill(ensemble.leader())

No server outlives this process, however it ends: all share a process group with a shell that waits on a pipe from
here, and kills the group when the pipe closes.
"""

import contextlib
import os
import random
import signal
import socket
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from conformance.record.network import HOST, Network, PeerPorts
from conformance.record.programs import Program, RecordError

SETTINGS = {
    "tickTime": "400",
    "initLimit": "15",
    "syncLimit": "5",
    "maxSessionTimeout": "40000",
    "preAllocSize": "64",
    "admin.enableServer": "false",
    "4lw.commands.whitelist": "srvr,mntr,ruok,envi,isro",
    "dataDir": "./data",
    "clientPortAddress": HOST,
}
# Below the ports that kernels give to outgoing connections, which could take one while its server is down.
_PORTS = range(10_000, 32_768)
_WATCHDOG = "trap '' HUP INT TERM; read _; kill -s KILL 0"


class Ensemble:
    def __init__(
        self,
        folder: Path,
        programs: Sequence[Program],
        observers: int = 0,
        settings: Mapping[str, str] | None = None,
        proxied: bool = False,
    ) -> None:
        """Ids count from 1, and the last `observers` do not vote. One program alone is a standalone server."""
        self.programs = dict(enumerate(programs, 1))
        """May be changed while a server is down."""
        self.ids = list(self.programs)
        self.voters = self.ids[: len(self.ids) - observers]
        self._folder, self._settings, self._proxied = folder, {**SETTINGS, **(settings or {})}, proxied
        self._candidates = iter(random.SystemRandom().sample(_PORTS, 2000))
        self._claims = contextlib.ExitStack()
        self.client_ports = {sid: self._free_port() for sid in self.ids}
        self._peer_ports = {sid: PeerPorts(self._free_port(), self._free_port()) for sid in self.ids}
        self._processes: dict[int, subprocess.Popen[bytes]] = {}
        self._network: Network | None = None

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            stack.enter_context(self._claims)
            if self._proxied:
                self._network = stack.enter_context(contextlib.closing(Network(self._peer_ports, self._free_port)))
            for sid in self.ids:
                self._configure(sid)
            watchdog = subprocess.Popen(["/bin/sh", "-c", _WATCHDOG], stdin=subprocess.PIPE, process_group=0)
            self._group = stack.enter_context(watchdog).pid
            stack.callback(lambda: self.kill(*self._processes))
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def home(self, sid: int) -> Path:
        """Holds zoo.cfg, zookeeper.log and data/."""
        return self._folder / f"zk{sid}"

    def hosts(self, *sids: int) -> str:
        """The connection string for these servers, or for all."""
        return ",".join(f"{HOST}:{self.client_ports[sid]}" for sid in sids or self.ids)

    def pid(self, sid: int) -> int | None:
        process = self._processes.get(sid)
        return process.pid if process and process.poll() is None else None

    def start(self, *sids: int) -> None:
        """These servers, or all; those that run already are left alone."""
        for sid in (sid for sid in sids or self.ids if not self.pid(sid)):
            if self.programs[sid].name == "java":
                self._remove_empty_logs(sid)
            with (self.home(sid) / "zookeeper.log").open("ab") as log:
                self._processes[sid] = subprocess.Popen(
                    [*self.programs[sid].command, "./zoo.cfg"],
                    cwd=self.home(sid),
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    process_group=self._group,
                )

    def kill(self, *sids: int) -> None:
        """As `kill -9`, all at once."""
        self._signal(signal.SIGKILL, sids)
        for sid in sids:
            if process := self._processes.pop(sid, None):
                process.wait()

    def pause(self, *sids: int) -> None:
        self._signal(signal.SIGSTOP, sids)
        # On a busy machine a process's other threads run on for a while after the signal is sent.
        for process in filter(None, map(self._processes.get, sids)):
            if process.returncode is None:
                os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    def resume(self, *sids: int) -> None:
        self._signal(signal.SIGCONT, sids)

    def partition(self, *side: int) -> None:
        """Cut these servers off from the rest. Clients still reach all."""
        assert self._network, "only a proxied ensemble can be partitioned"
        self._network.partition(side)

    def heal(self) -> None:
        self.partition()

    def status(self, sid: int) -> dict[str, str]:
        """The fields of `srvr`, such as Mode and Zxid; none unless the server is serving."""
        try:
            with socket.create_connection((HOST, self.client_ports[sid]), timeout=5) as connection:
                connection.sendall(b"srvr")
                with connection.makefile(errors="replace") as reply:
                    fields = dict(line.split(": ", 1) for line in reply.read(1 << 16).splitlines() if ": " in line)
        except OSError:
            return {}
        return fields if "Mode" in fields else {}

    def leader(self) -> int | None:
        return next((s for s in self.ids if self.status(s).get("Mode") in ("leader", "standalone")), None)

    def wait_until_serving(self, *sids: int, timeout: float = 90, revive: bool = False) -> None:
        """For these servers, or all. With `revive`, one that exits is started again, as a supervisor would."""
        deadline = time.monotonic() + timeout
        while waiting := [sid for sid in sids or self.ids if not self.status(sid)]:
            dead = [sid for sid in waiting if not self.pid(sid)]
            if dead and not revive:
                raise RecordError(f"server {dead[0]} exited: {self._last_words(dead[0])}")
            if time.monotonic() > deadline:
                raise RecordError(f"server {waiting[0]} did not serve in {timeout:g} s: {self._last_words(waiting[0])}")
            if dead:
                self.start(*dead)
            time.sleep(0.2)

    def _remove_empty_logs(self, sid: int) -> None:
        """A kill just after a transaction log is made leaves it with no header, and ZooKeeper cannot start on that."""
        for log in self.home(sid).glob("data/version-2/log.*"):
            if not log.stat().st_size:
                log.unlink()

    def _last_words(self, sid: int) -> str:
        log = self.home(sid) / "zookeeper.log"
        lines = log.read_text(errors="replace").splitlines() if log.exists() else []
        last = next((line for line in reversed(lines) if line[:1].strip()), "")
        return f"{log} ends with {last[-200:]!r}"

    def _signal(self, number: int, sids: Sequence[int]) -> None:
        for sid in sids:
            if sid in self._processes:
                self._processes[sid].send_signal(number)

    def _free_port(self) -> int:
        """The UDP port of the same number is held, so that no other ensemble takes it while its server is down."""
        for port in self._candidates:
            with socket.socket() as probe, socket.socket(type=socket.SOCK_DGRAM) as claim, contextlib.suppress(OSError):
                claim.bind((HOST, port))
                probe.bind((HOST, port))
                self._claims.enter_context(claim.dup())
                return port
        raise RecordError("there are too few free ports on loopback")

    def _configure(self, sid: int) -> None:
        settings = {**self._settings, "clientPort": str(self.client_ports[sid])}
        data = self.home(sid) / "data"
        data.mkdir(parents=True, exist_ok=True)
        if len(self.ids) > 1:
            (data / "myid").write_text(f"{sid}\n")
            if sid not in self.voters:
                settings["peerType"] = "observer"
            for peer in self.ids:
                ports = self._network.ports(sid, peer) if self._network else self._peer_ports[peer]
                role = "" if peer in self.voters else ":observer"
                settings[f"server.{peer}"] = f"{HOST}:{ports.quorum}:{ports.election}{role}"
        (self.home(sid) / "zoo.cfg").write_text("".join(f"{key}={value}\n" for key, value in settings.items()))

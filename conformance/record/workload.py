"""Clients that read and write a few znodes, and the history of what they asked and were told."""

import itertools
import json
import logging
import random
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kazoo.client import KazooClient, KazooState
from kazoo.exceptions import BadVersionError, KazooException, NodeExistsError, NoNodeError, NotEmptyError
from kazoo.handlers.threading import KazooTimeoutError
from kazoo.retry import KazooRetry

from conformance.evidence.model import READS, Function
from refimpl.value import Value

REGISTERS = ("/r/k0", "/r/k1", "/r/k2")
FOLDERS = ("/r", "/n")
SESSION_TIMEOUT = 6.0
CALL_TIMEOUT = 8.0
THINKING_TIME = 0.04
# A server that gives one of these has decided. After any other error a write may still take effect.
_REFUSALS = (BadVersionError, NodeExistsError, NoNodeError, NotEmptyError)

# Lost connections are the point of a recording, and are in its history.
_QUIET = logging.Logger(__name__, logging.CRITICAL)


class Call(Value):
    f: Function
    path: str
    value: str | None = None
    version: int | None = None
    ephemeral: bool = False


class HistoryFile:
    """A call is written before it is sent and an outcome after it arrived, so the times bracket the effect."""

    def __init__(self, path: Path) -> None:
        self.outcomes = {"ok": 0, "fail": 0, "info": 0}
        self.created: set[str] = set()
        """Every path that a client tried to create."""
        self.processes = itertools.count()
        self._file = path.open("x", buffering=1)
        self._lock = threading.Lock()
        self._epoch_ns = time.time_ns() - time.monotonic_ns()

    def write(self, process: int, kind: str, session: int, call: Call, **outcome: object) -> None:
        record = {"process": process, "type": kind, "f": call.f, "path": call.path, "value": call.value}
        record |= {"version": call.version, "zxid": None, "session": hex(session % 2**64)}
        with self._lock:
            if self._file.closed:
                return
            extra = {"ephemeral": True} if call.ephemeral else {}
            print(
                json.dumps(record | extra | outcome | {"time_ns": self._epoch_ns + time.monotonic_ns()}),
                file=self._file,
            )
            if kind in self.outcomes:
                self.outcomes[kind] += 1
            elif call.f == "create":
                self.created.add(call.path)

    def close(self) -> None:
        with self._lock:
            self._file.close()


class Client:
    """One call at a time. As in Jepsen, it goes on as a new process after a call whose outcome is unknown."""

    def __init__(self, hosts: str, history: HistoryFile) -> None:
        self._hosts, self._history = hosts, history
        self._process = next(history.processes)
        self._zk: Any = None
        self._expired = threading.Event()

    def session(self) -> int | None:
        """Connects if need be; None while no server serves."""
        if self._expired.is_set():
            self.close()
        if self._zk is None:
            retry = KazooRetry(max_tries=-1, delay=0.1, max_delay=0.3)
            self._zk = KazooClient(
                self._hosts, SESSION_TIMEOUT, randomize_hosts=False, connection_retry=retry, logger=_QUIET
            )
            self._expired = expired = threading.Event()
            self._zk.add_listener(lambda state: expired.set() if state == KazooState.LOST else None)
            self._zk.start_async().wait(1)
        client_id = self._zk.client_id
        return int(client_id[0]) if client_id else None

    def close(self) -> None:
        if self._zk is not None:
            self._zk.stop()
            self._zk.close()
            self._zk = None

    def perform(self, call: Call, session: int) -> dict[str, Any] | None:
        """What the server answered, which is nothing if it refused; None if no answer came."""
        self._history.write(self._process, "invoke", session, call)
        try:
            outcome = self._send(call) | {"zxid": self._zk.last_zxid}
        except (KazooException, KazooTimeoutError) as error:
            decided = isinstance(error, _REFUSALS) or call.f in READS
            self._history.write(self._process, "fail" if decided else "info", session, call, error=type(error).__name__)
            if not decided:
                self._process = next(self._history.processes)
            if isinstance(error, KazooTimeoutError):
                self._expired.set()  # a late reply would be taken for the next call's zxid
            return {} if isinstance(error, _REFUSALS) else None
        self._history.write(self._process, "ok", session, call, **outcome)
        return outcome

    def _send(self, call: Call) -> dict[str, Any]:
        data = (call.value or "").encode()
        match call.f:
            case "create":
                self._zk.create_async(call.path, data, ephemeral=call.ephemeral).get(timeout=CALL_TIMEOUT)
                return {"version": 0}
            case "set" | "cas":
                expected = -1 if call.version is None else call.version
                return {"version": self._zk.set_async(call.path, data, expected).get(timeout=CALL_TIMEOUT).version}
            case "delete":
                self._zk.delete_async(call.path).get(timeout=CALL_TIMEOUT)
                return {}
            case "sync_get":
                self._zk.sync_async(call.path).get(timeout=CALL_TIMEOUT)
        data, stat = self._zk.get_async(call.path).get(timeout=CALL_TIMEOUT)
        return {"value": data.decode(), "version": stat.version, "mzxid": stat.mzxid}


def calls(number: int, chance: random.Random, versions: dict[str, int]) -> Iterator[Call]:
    """One client's endless script. No value is written twice, so a read names the write that it saw."""
    own: list[str] = []
    for step in itertools.count():
        value, register = f"c{number}v{step}", chance.choice(REGISTERS)
        match chance.choices(["set", "cas", "get", "sync_get", "create", "ephemeral", "delete"], [7, 2, 3, 2, 2, 1, 2]):
            case ["set"]:
                yield Call("set", register, value)
            case ["cas"]:
                yield Call("cas", register, value, versions.get(register, 0))
            case ["get"]:
                yield Call("get", register)
            case ["sync_get"]:
                yield Call("sync_get", register)
            case ["delete"] if own:
                yield Call("delete", own.pop(chance.randrange(len(own))))
            case [kind]:
                own.append(f"/n/c{number}-{step}")
                yield Call("create", own[-1], value, ephemeral=kind == "ephemeral")


def work(number: int, seed: int, client: Client, stop: threading.Event) -> None:
    versions: dict[str, int] = {}
    script = calls(number, random.Random(f"{seed} client {number}"), versions)
    try:
        while not stop.wait(THINKING_TIME):
            if (session := client.session()) is not None:
                call = next(script)
                if (outcome := client.perform(call, session)) and "version" in outcome:
                    versions[call.path] = outcome["version"]
    finally:
        client.close()

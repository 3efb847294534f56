"""One recording, from an empty folder to stopped servers."""

import contextlib
import json
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from conformance.record.ensemble import Ensemble
from conformance.record.faults import FaultKind, inject, plan, victims
from conformance.record.programs import Program, RecordError
from conformance.record.workload import CALL_TIMEOUT, FOLDERS, REGISTERS, Call, Client, HistoryFile, work
from refimpl.value import Value

FORMAT = 1
CALM_SECONDS = 1.0
# Small enough that a short run writes snapshots and rolls its transaction logs.
_SETTINGS = {"snapCount": "200"}


class Script(Value):
    programs: tuple[Program, ...]
    seed: int
    observers: int = 0
    clients: int = 3
    faults: int = 3
    kinds: tuple[FaultKind, ...] = ("kill", "pause", "partition")


class Recording(Value):
    outcomes: dict[str, int]
    """How many calls ended `ok`, `fail` and `info`."""
    stuck: str | None
    """Why the run ended early, if the ensemble did not recover from a fault. The files then show why."""


def record(out: Path, script: Script, tell: Callable[[str], None] = lambda _: None) -> Recording:
    """`out` must not exist. The seed fixes the faults and the calls; how they interleave is up to the machine."""
    try:
        out.mkdir(parents=True)
    except OSError as error:
        why = "it exists already" if isinstance(error, FileExistsError) else error.strerror
        raise RecordError(f"cannot record into {out}: {why}") from None
    injected: list[dict[str, object]] = []
    with contextlib.ExitStack() as stack:
        stack.callback(_describe, out, script, injected)
        history = stack.enter_context(contextlib.closing(HistoryFile(out / "history.jsonl")))
        proxied = "partition" in script.kinds
        ensemble = stack.enter_context(Ensemble(out, script.programs, script.observers, _SETTINGS, proxied))
        tell(f"starting {', '.join(f'zk{sid} ({program.name})' for sid, program in ensemble.programs.items())}")
        ensemble.start()
        ensemble.wait_until_serving()
        _perform(ensemble.hosts(), history, (Call("create", path, "") for path in FOLDERS + REGISTERS))
        try:
            with _clients(ensemble, script, history):
                _run_faults(ensemble, script, injected, tell)
            tell("reading everything back from each server")
            for sid in ensemble.ids:
                _perform(ensemble.hosts(sid), history, (Call("sync_get", path) for path in sorted(history.created)))
        except RecordError as error:
            return Recording(history.outcomes, str(error))
        time.sleep(CALM_SECONDS / 2)  # for the last closed session to reach every disk
        return Recording(history.outcomes, None)


def _run_faults(
    ensemble: Ensemble, script: Script, injected: list[dict[str, object]], tell: Callable[[str], None]
) -> None:
    time.sleep(CALM_SECONDS)
    for fault in plan(script.seed, script.faults, script.kinds, ensemble.ids):
        servers = victims(fault, ensemble.leader(), ensemble.voters)
        tell(f"{fault.kind} {', '.join(f'zk{sid}' for sid in servers)} ({fault.target}) for {fault.seconds} s")
        injected.append({"kind": fault.kind, "servers": servers, "seconds": fault.seconds, "time_ns": time.time_ns()})
        inject(fault, servers, ensemble)
        ensemble.wait_until_serving(revive=True)
        time.sleep(CALM_SECONDS)


@contextlib.contextmanager
def _clients(ensemble: Ensemble, script: Script, history: HistoryFile) -> Iterator[None]:
    stop = threading.Event()
    threads = []
    for number in range(script.clients):
        first = number % len(ensemble.ids)
        client = Client(ensemble.hosts(*ensemble.ids[first:], *ensemble.ids[:first]), history)
        threads.append(threading.Thread(target=work, args=(number, script.seed, client, stop), daemon=True))
        threads[-1].start()
    try:
        yield
    finally:
        stop.set()
    for thread in threads:
        thread.join(2 * CALL_TIMEOUT)


def _perform(hosts: str, history: HistoryFile, calls: Iterable[Call]) -> None:
    """Each until it is answered: a busy machine can bring about an election at any time."""
    with contextlib.closing(Client(hosts, history)) as client:
        for call in calls:
            deadline = time.monotonic() + 60
            while (session := client.session()) is None or client.perform(call, session) is None:
                if time.monotonic() > deadline:
                    raise RecordError(f"no answer came from {hosts} in 60 s")
                time.sleep(0.1)


def _describe(out: Path, script: Script, injected: list[dict[str, object]]) -> None:
    servers = [program.name for program in script.programs]
    description = {"format": FORMAT, "seed": script.seed, "servers": servers, "observers": script.observers}
    (out / "recording.json").write_text(json.dumps(description | {"faults": injected}, indent=1) + "\n")

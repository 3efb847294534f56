"""Work in Python on every core. A model cannot be pickled, so the other processes are forks of this one."""

import multiprocessing
import signal
import sys
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, suppress
from itertools import cycle
from multiprocessing.connection import Connection
from typing import Any, TypeVar

import psutil

from model_check.engine.piles import Budget, resident
from model_check.engine.result import CheckError, Options

R = TypeVar("R")
POLL = 0.05  # seconds
PROCESS_BYTES = 400 << 20  # the least that is worth a process


def cores() -> int:
    process = psutil.Process()
    return len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count() or 1


def can_fork() -> bool:
    """The system libraries of macOS do not survive it."""
    return sys.platform == "linux" and not multiprocessing.current_process().daemon


def shares(options: Options) -> tuple[int, int]:
    """How many processes to work with, and how large each may grow. What this one holds now, all of them share."""
    limit, shared = Budget(options.memory).limit, resident()
    workers = min(options.workers or cores(), (limit - shared) // PROCESS_BYTES) if can_fork() else 1
    return (workers, shared + (limit - shared) // workers) if workers > 1 else (1, limit)


def is_forked() -> bool:
    """Whether this is one of the other processes, which must not report progress."""
    return multiprocessing.current_process().name == __name__


def forked_map(
    work: Callable[[int], R], jobs: range, workers: int, should_stop: Callable[[], bool]
) -> Generator[R, None, None]:
    """`map(work, jobs)`, with this process as one of the workers. Closing it ends the others."""
    with ExitStack() as stack:
        pipes: list[Connection] = []
        for share in range(1, min(workers, len(jobs))):
            reader, writer = multiprocessing.Pipe(duplex=False)
            pipes.append(stack.enter_context(reader))
            arguments = work, jobs[share::workers], writer, pipes
            process = multiprocessing.get_context("fork").Process(target=_serve, name=__name__, args=arguments)
            process.daemon = True
            with writer:
                process.start()
            stack.callback(process.join)
            stack.callback(process.kill)
        for job, pipe in zip(jobs, cycle([None, *pipes])):
            while pipe and not pipe.poll(POLL):
                if should_stop():
                    return
            yield _received(pipe) if pipe else work(job)


def _received(pipe: Connection) -> Any:
    try:
        result = pipe.recv()
    except EOFError:
        raise CheckError("a worker process died; the machine may be short of memory") from None
    if isinstance(result, Exception):
        raise result
    return result


def _serve(work: Callable[[int], object], jobs: range, pipe: Connection, readers: Sequence[Connection]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # A thread that was not forked may hold the locks of the old streams.
    sys.stdout = sys.stderr = open(2, "w", buffering=1, closefd=False)  # noqa: SIM115
    for reader in readers:  # so that the pipe breaks if the first process is killed
        reader.close()
    with suppress(BrokenPipeError):
        try:
            for job in jobs:
                pipe.send(work(job))
        except (CheckError, MemoryError) as error:
            pipe.send(error)

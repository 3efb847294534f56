"""Runs a few jobs of uneven size on several cores, each job on the first worker that is free.

The workers are forked, so they run the very code that the caller has, with its own classes and patches. A fresh
interpreter would import the shipped rules and could pass those in their place. Where forking is not safe, the jobs run
in this process.
"""

import multiprocessing
import os
import signal
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing.connection import Connection
from threading import Thread
from typing import Any, TypeVar

from model_check.engine.forks import can_fork, cores

T = TypeVar("T")

_jobs: list[Callable[[], Any]] = []  # in a worker


def results(jobs: Sequence[Callable[[], T]], workers: int | None) -> Generator[T, None, None]:
    """In the order of the jobs. Closing the generator ends the workers at once."""
    workers = min(workers or cores(), len(jobs)) if can_fork() else 1
    if workers < 2:
        yield from (job() for job in jobs)
        return
    watched, held = multiprocessing.Pipe(duplex=False)
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _begin, (jobs, watched, held))
    with pool, watched, held:
        # The workers inherit this mask, which leaves Ctrl-C to the caller.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            futures = [pool.submit(_run, number) for number in range(len(jobs))]
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        yield from (future.result() for future in futures)


def _begin(jobs: Sequence[Callable[[], Any]], watched: Connection, held: Connection) -> None:
    """A worker lives for as long as the caller holds its end of the pipe, so it cannot outlive the caller either."""

    def end_with_the_caller() -> None:
        watched.poll(None)
        os._exit(0)

    held.close()
    _jobs[:] = jobs
    Thread(target=end_with_the_caller, daemon=True).start()


def _run(number: int) -> Any:
    return _jobs[number]()

import multiprocessing
import os
import select
import signal
import sys
import time
from contextlib import closing

import pytest

from model_check.engine.forks import can_fork, forked_map
from model_check.engine.result import CheckError

pytestmark = pytest.mark.skipif(not can_fork(), reason="workers are forked on Linux only")


@pytest.fixture(autouse=True)
def no_worker_is_left():
    before = set(multiprocessing.active_children())
    yield
    assert set(multiprocessing.active_children()) <= before


@pytest.mark.parametrize("batch", [1, 7])
def test_results_come_from_other_processes_in_the_order_of_the_jobs(batch):
    def work(job):
        time.sleep(0.05 * (job == 3))
        return job, os.getpid()

    jobs, pids = zip(*forked_map(work, range(3, 300), 2, batch=batch), strict=True)
    assert list(jobs) == list(range(3, 300)) and os.getpid() not in pids


def test_an_error_comes_in_its_turn():
    results = forked_map(lambda job: 6 // (6 - job), range(20), 2, batch=4)
    assert [next(results) for _ in range(6)] == [1, 1, 1, 2, 3, 6]
    with pytest.raises(ZeroDivisionError):
        next(results)


def test_a_worker_that_dies_is_an_error():
    with pytest.raises(CheckError, match="a worker process died"):
        list(forked_map(lambda job: job % 2 and os._exit(1), range(4), 2))


def test_the_caller_can_stop_while_it_waits():
    assert not list(forked_map(lambda _: time.sleep(60), range(sys.maxsize), 2, lambda: True))


def test_ctrl_c_is_left_to_the_caller_and_ends_the_workers():
    def press(job):
        signal.raise_signal(signal.SIGINT)
        if job == 1:
            os.kill(os.getppid(), signal.SIGINT)
        time.sleep(60)

    with pytest.raises(KeyboardInterrupt):
        list(forked_map(press, range(3), 2))


def test_workers_end_while_those_of_a_later_map_run():
    first, second = (forked_map(lambda job: time.sleep(60 * job), range(3), 2) for _ in range(2))
    with closing(second), closing(first):
        assert next(first) is next(second) is None


def test_workers_end_with_a_caller_that_is_killed():
    def kill_the_caller(job):
        if job == 1:
            os.kill(os.getppid(), signal.SIGKILL)
        time.sleep(60)

    reader, writer = multiprocessing.Pipe(duplex=False)
    caller = multiprocessing.get_context("fork").Process(target=list, args=[forked_map(kill_the_caller, range(2), 2)])
    with reader:
        with writer:  # which stays open for as long as any of them lives
            caller.start()
        assert select.select([reader], [], [], 30)[0]
    caller.join()
    assert caller.exitcode == -signal.SIGKILL

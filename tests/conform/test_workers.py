import multiprocessing
import os
import signal
import sys
import time
from concurrent.futures import BrokenExecutor

import pytest

from conformance.conform.workers import results

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="workers are forked on Linux only")


@pytest.fixture(autouse=True)
def no_worker_is_left():
    before = set(multiprocessing.active_children())
    yield
    assert set(multiprocessing.active_children()) <= before


def test_results_come_from_other_processes_in_the_order_of_the_jobs():
    first, second, pid = results([lambda: time.sleep(0.05) or 1, lambda: 2, os.getpid], workers=2)
    assert (first, second) == (1, 2) and pid != os.getpid()


def test_ctrl_c_is_left_to_the_caller_and_ends_the_workers():
    def press():
        signal.raise_signal(signal.SIGINT)
        os.kill(os.getppid(), signal.SIGINT)
        time.sleep(60)

    with pytest.raises(KeyboardInterrupt):
        list(results([press, lambda: time.sleep(60), int], workers=2))


def test_a_worker_that_dies_is_an_error():
    with pytest.raises(BrokenExecutor):
        list(results([lambda: os._exit(1), int], workers=2))

import multiprocessing
import os
import signal
import sys
import time

import pytest

from conformance.conform.check import conform
from conformance.conform.election import BINDING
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


def test_a_worker_that_dies_leaves_the_check_inconclusive():
    dying = BINDING._replace(steps=lambda *_: os._exit(1))
    result = conform(bindings=[dying], workers=2)
    assert (result.verdict, "died" in result.unfinished) == ("inconclusive", True)

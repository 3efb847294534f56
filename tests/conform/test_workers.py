import os

import pytest

from conformance.conform.check import conform
from conformance.conform.election import BINDING
from model_check.engine.forks import can_fork


@pytest.mark.skipif(not can_fork(), reason="workers are forked on Linux only")
def test_a_worker_that_dies_leaves_the_check_inconclusive():
    dying = BINDING._replace(steps=lambda *_: os._exit(1))
    result = conform(bindings=[dying], workers=2)
    assert (result.verdict, "died" in result.unfinished) == ("inconclusive", True)

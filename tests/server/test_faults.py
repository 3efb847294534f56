import pytest

from tests.support.fault_run import fault_run
from tests.support.zookeeper import java_or_skip


@pytest.mark.parametrize("seed", [0, 3], ids=["alone", "mixed"])
def test_nothing_acknowledged_is_lost_and_the_run_conforms(seed, tmp_path):
    if seed % 2:
        java_or_skip()
    created, wrong = fault_run(tmp_path / "run", seed, faults=2)
    assert wrong == []
    assert created > 5

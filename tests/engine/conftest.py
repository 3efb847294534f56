import shutil
from types import SimpleNamespace

import pytest

from model_check.engine import piles, watch
from model_check.engine.result import Options


@pytest.fixture
def cramped(monkeypatch):
    """A budget with room for the smallest table and for no block."""
    monkeypatch.setattr(piles, "TABLE_SHARE", 0)
    monkeypatch.setattr(piles, "PILE_SHARE", 0)


@pytest.fixture
def saving(tmp_path, monkeypatch):
    monkeypatch.setattr(watch, "TICK", 0)
    return Options(checkpoint=tmp_path / "saved")


@pytest.fixture
def small_disk(monkeypatch):
    """Each question about it finds 100 kB less free. Gives the answers so far."""
    answers = []

    def usage(_):
        answers.append(10_000_000 - 100_000 * len(answers))
        return SimpleNamespace(free=answers[-1])

    monkeypatch.setattr(shutil, "disk_usage", usage)
    return answers

"""Spilling to disk, and checkpoints."""

import errno
import json
import os
import runpy
import shutil
import subprocess
import sys
import tempfile
import zipfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

from model_check.engine import disk, piles, seen, watch
from model_check.engine.kernel import folders, machine
from model_check.engine.model import Cell, Kind, Model, Move, Predicate, Property, Reaction, Symmetry
from model_check.engine.result import CheckError, Options, Stop, Verdict
from model_check.engine.search import check
from tests.engine.toys import (
    Machine,
    assert_replays,
    counter,
    counters,
    counts,
    mutex,
    stated,
    stopping_at,
    stored_search,
    wheels,
    whole,
    with_corner,
)

WHEELS = (9**6, 6 * 9**6, 48)


@pytest.fixture
def cramped(monkeypatch):
    """A budget with room for the smallest table and for no block."""
    monkeypatch.setattr(piles, "TABLE_SHARE", 0)
    monkeypatch.setattr(piles, "PILE_SHARE", 0)


@pytest.fixture
def saving(tmp_path, monkeypatch):
    monkeypatch.setattr(watch, "TICK", 0)
    return Options(checkpoint=tmp_path / "saved")


def no_space(*_, **__):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@pytest.mark.parametrize("workers", [1, 2])
def test_spilling_keeps_the_counts(cramped, workers):
    result = check(wheels(6, 9), Options(workers=workers))
    assert (result.verdict, counts(result)) == (Verdict.HOLDS, WHEELS)
    assert "went to disk" in result.notes[0]


def test_the_table_gives_way_when_the_rest_of_the_process_grows(monkeypatch):
    def grow(now):
        if now.distinct_states > 300_000:
            monkeypatch.setattr(piles, "PRESSED", 0)

    monkeypatch.setattr(watch, "TICK", 0)
    monkeypatch.setattr(seen, "LEAST_SHARE", 0)
    result = check(wheels(7, 7), Options(progress=grow, workers=2))
    assert (result.distinct_states, result.figures["bytes_spilled"] > 0) == (7**7, True)


def test_a_trace_is_read_back_from_disk(cramped):
    model = with_corner(6, 8)
    assert len(assert_replays(model, check(model).trace)) == 49


def test_a_full_disk_while_spilling_is_incomplete(cramped, monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", no_space)
    assert check(wheels(3, 9)).stopped is Stop.DISK


@pytest.fixture
def small_disk(monkeypatch):
    """Each question about it finds 100 kB less free. Gives the answers so far."""
    answers = []

    def usage(_):
        answers.append(10_000_000 - 100_000 * len(answers))
        return SimpleNamespace(free=answers[-1])

    monkeypatch.setattr(shutil, "disk_usage", usage)
    return answers


def test_spilling_stops_before_the_disk_is_full(cramped, small_disk):
    assert check(counters(1, 1000)).stopped is Stop.DISK
    assert small_disk[-1] == disk.LEFT_SHARE * small_disk[0]


def test_a_checkpoint_does_not_fill_the_disk(saving, small_disk):
    result = check(counters(1, 20), replace(saving, checkpoint_every=0))
    assert (result.verdict, "No space left" in result.notes[-1]) == (Verdict.HOLDS, True)


def test_spilling_avoids_tmp_unless_told_where(tmp_path, monkeypatch):
    monkeypatch.setattr(disk, "LARGE_TMP", tmp_path)
    monkeypatch.delenv("TMPDIR", raising=False)
    assert disk.scratch_folder() == tmp_path
    monkeypatch.setenv("TMPDIR", str(tmp_path / "mine"))
    assert disk.scratch_folder() == tmp_path / "mine"


def test_a_folder_that_takes_no_spill_is_named(cramped, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path / "missing"))
    result = check(wheels(3, 9))
    assert result.stopped is Stop.DISK
    assert result.notes == (f"cannot spill to {tmp_path / 'missing'}: No such file or directory",)


def test_a_full_disk_while_resuming_is_incomplete(saving, cramped, monkeypatch):
    model = counters(2, 9, [stated(Kind.SOMETIMES, "three", ["c0"], lambda n: n == 3)])
    options = replace(saving, witnesses=True)
    check(model, options)
    with monkeypatch.context() as patch:
        patch.setattr(tempfile, "TemporaryFile", no_space)
        assert check(model, options).stopped is Stop.DISK
    assert len(check(model, options).witnesses["three"].steps) == 3


def test_a_table_that_is_small_beside_its_budget_does_not_shrink():
    budget = piles.Budget(None)
    table = seen.Seen(budget)
    table.grow(seen.SLICE)
    budget.table = table.table.nbytes
    assert table.can_shrink(1)
    budget.table *= 16
    assert not table.can_shrink(1)


def test_a_pile_gives_back_the_files_that_it_has_read(monkeypatch):
    monkeypatch.setattr(piles, "SMALLEST_FILE", 8)
    open_files = psutil.Process().num_fds
    before, pile = open_files(), piles.Pile(piles.Budget(None), on_disk=True)
    for word in range(55):
        pile.put(np.array([word]))
    assert open_files() - before == 10
    assert [pile.take()[0].item() for _ in range(50)] == list(range(50))
    assert open_files() - before == 1
    pile.put(np.array([55]))
    assert [block[0].item() for block in iter(pile.take, None)] == list(range(50, 56))
    assert open_files() == before


def test_a_limit_too_small_to_start_is_incomplete():
    assert check(wheels(6, 9), Options(memory=1000)).stopped is Stop.MEMORY


def test_a_search_stopped_again_and_again_counts_the_same(saving):
    for states, workers in ((1000, 1), (200_000, 2), (400_000, 3)):
        assert check(wheels(6, 9), stopping_at(states, replace(saving, workers=workers))).stopped is Stop.INTERRUPTED
    result = check(wheels(6, 9), saving)
    assert (result.verdict, counts(result)) == (Verdict.HOLDS, WHEELS)
    assert result.notes[0].startswith("resumed from a checkpoint of 4")
    assert len(list(result.explored())) == 54
    assert counts(check(wheels(6, 9), saving)) == WHEELS


def test_checkpoints_and_spilling_together(saving, cramped):
    check(wheels(6, 9), stopping_at(300_000, saving))
    assert counts(check(wheels(6, 9), saving)) == WHEELS


def test_traces_witnesses_and_lassos_reach_back_before_a_checkpoint(saving):
    early = stated(Kind.SOMETIMES, "early", ["c1"], lambda n: n == 2)
    rests = stated(Kind.EVENTUALLY, "rests", ["c0"], lambda n: n == 3)
    model, options = wheels(3, 9, [early, rests], optional=True), replace(saving, liveness=True, witnesses=True)
    check(model, stopping_at(300, options))
    result = check(model, options)
    assert (result.violated, result.trace.loop, len(result.witnesses["early"].steps)) == ("rests", 0, 2)


KILLED = """
import os, signal, sys
from pathlib import Path
from model_check.engine.model import Move, Reaction
from model_check.engine.result import Options
from model_check.engine.search import check
from tests.engine.toys import Machine, Model

words = frozenset("abcde")  # in another order for each hash seed
cells = [Machine(word, frozenset(), lambda _: map(Move, words), lambda s, w: Reaction(s ^ {w})) for word in "xyz"]
if sys.argv[2] == "die":
    saves = iter(range(7))
    os.fsync = lambda _: next(saves, None) is None and os.kill(os.getpid(), signal.SIGKILL)
result = check(Model("sets", cells, []), Options(checkpoint=Path(sys.argv[1]), checkpoint_every=0))
print(result.distinct_states, result.transitions, result.depth, *result.notes)
"""


def test_killed_while_saving_and_resumed_under_another_hash_seed(tmp_path):
    def run(fate, seed):
        command, root = [sys.executable, "-c", KILLED, tmp_path, fate], Path(__file__).parents[2]
        return subprocess.run(
            command, cwd=root, env=os.environ | {"PYTHONHASHSEED": seed}, capture_output=True, text=True
        )

    assert run("die", "1").returncode == -9
    assert run("live", "2").stdout.startswith(f"{2**15} {15 * 2**15} 15 resumed")


def test_a_full_disk_keeps_the_last_checkpoint_and_the_search(saving, monkeypatch):
    check(wheels(3, 9), stopping_at(100, saving))
    before = (saving.checkpoint / "checkpoint.zip").read_bytes()
    monkeypatch.setattr(os, "fsync", no_space)
    result = check(wheels(3, 9), saving)
    assert (result.verdict, result.distinct_states) == (Verdict.HOLDS, 9**3)
    assert "No space left" in result.notes[-1]
    assert (saving.checkpoint / "checkpoint.zip").read_bytes() == before
    assert sorted(path.name for path in saving.checkpoint.iterdir()) == ["checkpoint.zip", "lock"]


@pytest.mark.parametrize(
    ("other", "reduce", "complaint"),
    [
        (counters(2, 2), True, "with model mutex and not counters"),
        (replace(mutex(3), bounds={"clients": 3}), True, "with bounds"),
        (replace(mutex(3), properties=[]), True, "with properties"),
        (mutex(3), False, "with reductions on and not off"),
        (mutex(3, careless=True), True, "behaves differently"),
    ],
)
def test_another_search_is_refused(saving, other, reduce, complaint):
    check(mutex(3), saving)
    with pytest.raises(CheckError, match=complaint):
        check(other, replace(saving, reduce=reduce))


def forbidding(count):
    never = Predicate({"c0": lambda n: n == count, "c1": lambda n: n == 1}, lambda *both: not all(both))
    below = Machine("c1", 0, lambda n: [Move("up")], lambda n, _: Reaction(1))
    return Model("two", [counter("c0", 3), below], [Property("never", Kind.ALWAYS, "", never)])


class Fork(Cell):
    name, initial = "fork", "start"

    def __init__(self, hurried):
        self.hurried = hurried

    def moves(self, value):
        return [Move("left"), Move("right")] if value == "start" else []

    def react(self, value, input):
        return Reaction(input)

    def eager(self, value, input):
        return self.hurried and input == "left"

    def backlog(self, value):
        return int(value == "start")


def forking(hurried):
    keeps_left = Predicate({"fork": lambda way: way != "right"}, bool)
    return Model("fork", [Fork(hurried)], [Property("left", Kind.ALWAYS, "", keeps_left)])


def swapping(other):
    return counters(3, 1, symmetries=[Symmetry({"c0": other, other: "c0"}, whole)])


@pytest.mark.parametrize(("build", "then", "now"), [(forbidding, 9, 3), (forking, True, False), (swapping, "c1", "c2")])
def test_the_same_code_with_another_view_or_reduction_is_refused(saving, build, then, now):
    with suppress(CheckError):  # a false promise is found out only after the last save
        check(build(then), saving)
    with pytest.raises(CheckError, match="behaves differently"):
        check(build(now), saving)


def test_changed_code_is_refused(saving, tmp_path):
    source = tmp_path / "mine.py"
    text = (
        "from tests.engine.toys import *\nmodel = counters(2, 3, [stated(Kind.ALWAYS, 'p', ['c0'], lambda n: n < 8)])"
    )
    source.write_text(text)
    check(runpy.run_path(source, run_name="mine")["model"], saving)
    source.write_text(text.replace("8", "9"))
    with pytest.raises(CheckError, match="code of mine changed"):
        check(runpy.run_path(source, run_name="mine")["model"], saving)


def rewrite(path, member, write):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            with archive.open(name, "w") as file:
                write(file, content) if name == member else file.write(content)


def later_format(path):
    rewrite(path, "header.json", lambda file, old: file.write(json.dumps(json.loads(old) | {"format": 2}).encode()))


def pickled(path):
    rewrite(path, "memo/0/0.npy", lambda file, _: np.save(file, np.array([{}]), allow_pickle=True))


def flipped(path):
    content = bytearray(path.read_bytes())
    content[content.index(b"trail/") + 200] ^= 1
    path.write_bytes(content)


def cut_short(path):
    path.write_bytes(path.read_bytes()[:-99])


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [(later_format, "has format 2"), (pickled, "allow_pickle=False"), (flipped, "damaged"), (cut_short, "damaged")],
)
def test_a_spoiled_checkpoint_is_refused(saving, spoil, complaint):
    check(mutex(3), saving)
    spoil(saving.checkpoint / "checkpoint.zip")
    with pytest.raises(CheckError, match=complaint):
        check(mutex(3), saving)


def test_two_searches_cannot_share_a_checkpoint(saving):
    with pytest.raises(CheckError, match="another search is using"):
        check(mutex(3), replace(saving, progress=lambda _: check(mutex(3), saving)))


def test_a_folder_that_cannot_be_made_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(CheckError, match="cannot keep a checkpoint in"):
        check(mutex(3), Options(checkpoint=tmp_path / "file"))


@pytest.mark.parametrize("kind", ["nbi", "nbc"])
def test_a_damaged_kernel_in_the_cache_is_compiled_again(tmp_path, monkeypatch, kind):
    def double(n):
        return 2 * n

    monkeypatch.setattr(machine, "_CACHE", tmp_path)
    assert machine.compiled(double)(2) == 4
    [file] = tmp_path.rglob(f"*.{kind}")
    file.write_bytes(b"")
    assert machine.compiled(double)(3) == 6
    assert file.read_bytes()


def test_only_the_kernels_of_the_last_few_releases_are_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(folders.platformdirs, "user_cache_path", lambda _: tmp_path)
    (tmp_path / "tla").mkdir()
    made = []
    for release in range(folders.KEPT + 3):
        made.append(folders.cache_folder(str(release)))
        (made[-1] / "kernel.nbc").touch()
        os.utime(made[-1], (release, release))
        folders.cache_folder("0")  # still in use
    assert set(tmp_path.iterdir()) == {tmp_path / "tla", made[0], *made[1 - folders.KEPT :]}


@pytest.mark.parametrize("stored", ["checkpoint-1.zip", "checkpoint-1-likeness.zip"])
def test_a_checkpoint_of_format_1_is_resumed(saving, stored):
    """These are never made again. The first, of release 0.1.0, has no digest of likeness."""
    saving.checkpoint.mkdir()
    shutil.copy(Path(__file__).with_name(stored), saving.checkpoint / "checkpoint.zip")
    result = check(stored_search(), saving)
    assert result.notes[0].startswith("resumed from a checkpoint of")
    assert (result.verdict, counts(result)) == (Verdict.HOLDS, counts(check(stored_search())))


def test_a_search_stops_rather_than_grow_its_tables_past_the_limit(monkeypatch):
    model, limit = counters(1, 10_000), 4 << 30
    assert check(model, Options(memory=limit)).verdict is Verdict.HOLDS
    monkeypatch.setattr(piles, "resident", lambda: limit - (1 << 20))
    result = check(model, Options(memory=limit))
    assert (result.verdict, result.stopped) == (Verdict.INCOMPLETE, Stop.MEMORY)


@pytest.mark.parametrize("workers", [1, 2])
def test_fingerprints_go_to_disk_so_that_the_tables_can_grow(monkeypatch, workers):
    model = wheels(2, 9)
    model = replace(model, cells=[*model.cells, counter("long", 4200)])
    monkeypatch.setattr(piles.Budget, "affords", lambda budget, _: budget.spilled > 0)
    monkeypatch.setattr(seen, "LEAST_SHARE", 0)
    result = check(model, Options(workers=workers))
    assert (result.verdict, result.distinct_states) == (Verdict.HOLDS, 81 * 4201)
    assert "went to disk" in result.notes[0]

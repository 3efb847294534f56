from dataclasses import replace

from model_check.engine.model import Kind, Model, Move, Reaction
from model_check.engine.result import STEP_RAISED, Options, Stop, Verdict
from model_check.engine.search import check
from tests.engine.toys import Machine, assert_replays, counter, counters, counts, mutex, stated

WALKS = Options(simulate=True, walks=20, walk_depth=300)


def test_the_best_verdict_is_incomplete():
    model = mutex(4)
    result = check(model, replace(WALKS, witnesses=True))
    assert (result.verdict, result.stopped, result.depth) == (Verdict.INCOMPLETE, Stop.SIMULATED, 300)
    assert len(assert_replays(model, result.witnesses["crowded"])[-1]["lock"]) == 4


def test_a_counterexample_is_shrunk():
    model = counters(12, 1000, [stated(Kind.ALWAYS, "low", ["c3", "c7"], lambda a, b: a < 9 or b < 4)])
    result = check(model, WALKS)
    assert (result.violated, result.trace.shortest) == ("low", False)
    assert len(assert_replays(model, result.trace)) - 1 == 13 < result.depth


def test_a_step_that_raises_is_found_and_shrunk():
    fuse = Machine("fuse", 0, lambda _: [Move("burn")], lambda n, _: Reaction(n + 1 + 0 // (6 - n)))
    result = check(Model("m", [fuse, *(counter(f"c{i}", 1000) for i in range(6))], []), WALKS)
    assert (result.violated, len(result.trace.steps), result.trace.raised.where) == (STEP_RAISED, 6, "fuse")


def test_the_seed_decides_the_walks():
    model = counters(12, 1000, [stated(Kind.ALWAYS, "low", ["c3"], lambda n: n < 30)])
    first, again, other = (check(model, replace(WALKS, seed=seed)) for seed in (1, 1, 2))
    assert (counts(first), first.trace) == (counts(again), again.trace)
    assert counts(first) != counts(other)

"""Seeded random walks, for bounds at which no search could finish, and the shrinking of what they find.

At such bounds most reactions are new, so the time goes to the model's own code and a kernel would gain nothing.
Walks that pick moves evenly all look alike, and spend their faults at once. So a walk has moods, each of which lasts
a while: how slow each cell is, how rare faults are, and which inputs all cells favour, so that they come to agree.
"""

import random
from collections.abc import Callable, Hashable, Sequence
from itertools import count

from model_check.engine.layout import (
    AT_REST,
    BOUND,
    CELL_SHIFT,
    FAIR,
    FAULT,
    OPTIONAL,
    SIGNAL,
    URGE,
)
from model_check.engine.memo import Memo
from model_check.engine.model import Kind, Model, Signal
from model_check.engine.piles import Budget, resident
from model_check.engine.result import Options, Result, Stop, Trace, Verdict
from model_check.engine.traces import fault_in, follow, judged
from model_check.engine.watch import Counts, Watch

DEFAULT_WALKS = 1000
MOOD_STEPS = 60  # on average

Row = tuple[int, ...]
Path = list[tuple[int, Row]]  # each move, with where it leads


class Walker:
    """Takes single steps, by way of a memo."""

    def __init__(self, model: Model) -> None:
        self.memo = Memo(model)
        self.start: Row = tuple(self.memo.initial)
        self.met_bound = False

    def take(self, row: Row, move: int) -> Row | int:
        outcome = self.memo.take(row, move)
        self.met_bound |= outcome == BOUND
        return outcome

    def visit(self, row: Row) -> list[int]:
        """Judge a state, and give its moves."""
        answer = self.memo.learn_state(row, 0)
        moves = self.memo.moves_in(row)
        if self.memo.model.at_rest and not answer & AT_REST:
            outcomes = (self.take(row, move) for move in moves if move & URGE == FAIR)
            if not any(outcome == BOUND or (isinstance(outcome, tuple) and outcome != row) for outcome in outcomes):
                self.memo.fail_by_deadlock(0)
        return moves

    def replay(self, moves: Sequence[int]) -> Path:
        """Take those of the moves that are possible in their turn, and cut out any loop."""
        row, came_by = self.start, {self.start: 0}
        for move in moves:
            self.memo.learn_state(row, 0)
            if move in self.memo.moves[row[move >> CELL_SHIFT]] and isinstance(after := self.take(row, move), tuple):
                row = after
                came_by.setdefault(row, move)
                while next(reversed(came_by)) != row:
                    came_by.popitem()
        return [(move, row) for row, move in came_by.items()][1:]

    def signals(self, path: Path) -> list[Signal]:
        return [self.memo.signals[move & SIGNAL] for move, _ in path]


class Mood:
    """How soon each move tends to come."""

    def __init__(self, dice: random.Random, memo: Memo) -> None:
        self._dice, self._signals = dice, memo.signals
        self._cells = [dice.choice((1, 1, 1, 5, 25)) for _ in memo.initial]
        self._urges = {FAIR: 1, OPTIONAL: dice.choice((1, 3, 10)), FAULT: dice.choice((3, 30, 300, 3000))}
        self._inputs: dict[Hashable, float] = {}
        self._moves: dict[int, float] = {}

    def delay(self, move: int) -> float:
        if move not in self._moves:
            slowness = self._inputs.setdefault(self._signals[move & SIGNAL].input, 100 ** self._dice.random())
            self._moves[move] = slowness * self._cells[move >> CELL_SHIFT] * self._urges[move & URGE]
        return self._moves[move] * self._dice.expovariate(1)


class Simulation:
    def __init__(self, model: Model, options: Options, watch: Watch) -> None:
        self._model, self._options, self._watch = model, options, watch
        self._walker = Walker(model)
        self._checked = self._walker.memo.checked
        self._memory = Budget(options.memory).limit
        self._witnesses: dict[str, list[Signal]] = {}
        self._walks = self._steps = self._depth = 0

    def run(self) -> Result:
        limit = self._options.walks or (DEFAULT_WALKS if self._options.time_limit is None else None)
        violated = trace = None
        for number in count() if limit is None else range(limit):
            path = self._walk(random.Random(f"{self._options.seed} {number}"))
            if self._walker.memo.failure:
                violated, trace = judged(self._model, self._walker.signals(self._shrunk(path)), self._checked, False)
            if violated or self._should_stop():
                break
            self._walker.memo.forget_lessons()
        wanted = self._witnesses if self._options.witnesses else {}
        stopped = self._watch.stop if self._watch.stop in (Stop.INTERRUPTED, Stop.MEMORY) else Stop.SIMULATED
        return Result(
            verdict=Verdict.VIOLATED if violated else Verdict.INCOMPLETE,
            distinct_states=self._walks + self._steps,
            transitions=self._steps,
            depth=self._depth,
            seconds=self._watch.seconds,
            stopped=None if violated else stopped,
            violated=violated,
            trace=trace,
            checked=self._checked,
            not_checked=tuple(stated.id for stated in self._model.properties if stated.id not in self._checked),
            reached={p.id: p.id in self._witnesses for p in self._model.properties if p.kind is Kind.SOMETIMES},
            witnesses={id: Trace(follow(self._model, signals)) for id, signals in wanted.items()},
            met_bound=self._walker.met_bound,
            values=self._walker.memo.values.counts(),
            figures={"walks": self._walks, "peak_memory": max(self._watch.peak_memory, resident())},
        )

    def _should_stop(self) -> bool:
        counts = Counts(self._walks + self._steps, self._steps, 0)
        return self._watch.should_stop(self._memory, lambda: counts, self._depth)

    def _walk(self, dice: random.Random) -> Path:
        walker, row = self._walker, self._walker.start
        mood = Mood(dice, walker.memo)
        path: Path = []
        self._walks += 1
        while True:
            moves = walker.visit(row)
            for id in walker.memo.witnesses.keys() - self._witnesses.keys():
                self._witnesses[id] = walker.signals(path)
            if len(path) == self._options.walk_depth or walker.memo.failure or self._should_stop():
                return path
            if dice.random() < 1 / MOOD_STEPS:
                mood = Mood(dice, walker.memo)
            moves.sort(key=mood.delay)
            outcomes = ((move, walker.take(row, move)) for move in moves)
            step = next(((move, to) for move, to in outcomes if isinstance(to, tuple) and to != row), None)
            if step is None or walker.memo.failure:
                return path
            path.append(step)
            row = step[1]
            self._steps += 1
            self._depth = max(self._depth, len(path))

    def _shrunk(self, path: Path) -> Path:
        """Drop runs of moves, ever shorter, for as long as what is left still fails in the same way."""
        cut = self._cutter(path)
        path = cut(self._walker.replay([move for move, _ in path])) or path
        size, before = len(path) // 2, len(path)
        while size and self._watch.stop is not Stop.INTERRUPTED:
            start = 0
            while start < len(path):
                shorter = cut(self._walker.replay([move for move, _ in path[:start] + path[start + size :]]))
                path, start = shorter or path, start if shorter else start + max(1, size // 2)
            size = size // 2 if size > 4 else size - 1
            if size == 0 and len(path) < before:
                size, before = len(path) // 2, len(path)
        return path

    def _cutter(self, failing: Path) -> Callable[[Path], Path]:
        """A function that cuts a path off where it fails as this one does, or gives nothing."""
        memo = self._walker.memo

        def violated(path: Path) -> str | None:
            fault = fault_in(self._model, memo.state(path[-1][1] if path else memo.initial), self._checked)
            return fault.violated if fault else None

        wanted = violated(failing)
        if claim := next((claim for claim in memo.questions.claims if claim.id == wanted), None):
            return lambda path: path[: next((at for at, (_, row) in enumerate(path, 1) if claim(row) is False), 0)]
        return lambda path: path if violated(path) == wanted else []

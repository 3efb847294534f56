"""One random walk, and the shrinking of a walk that fails.

Walks that pick moves evenly all look alike, and spend their faults at once. So a walk has moods, each of which lasts
a while: how slow each cell is, how rare faults are, and which inputs all cells favour, so that they come to agree.

A walk depends on its seed alone. The memo's numbers depend on what it has met before, so they decide nothing here.
"""

import random
from bisect import bisect
from collections.abc import Callable, Hashable, Sequence
from functools import cache
from itertools import accumulate, chain

from model_check.engine.layout import AT_REST, BOUND, CELL_SHIFT, FAIR, FAULT, OPTIONAL, URGE
from model_check.engine.memo import Memo
from model_check.engine.model import Model, Signal
from model_check.engine.naming import stable_text
from model_check.engine.traces import fault_in

MOOD_STEPS = 60  # on average

Row = tuple[int, ...]
Path = list[tuple[int, Row]]  # each move, with where it leads


class Mood(dict[int, float]):
    """How likely each move is to come next."""

    def __init__(self, dice: random.Random, memo: Memo) -> None:
        self._dice, self._signals = dice, memo.signals
        self._cells = dice.choices((1, 1, 1, 5, 25), k=len(memo.initial))
        self._urges = {FAIR: 1, OPTIONAL: dice.choice((1, 3, 10)), FAULT: dice.choice((3, 30, 300, 3000))}
        self._inputs: dict[Hashable, float] = {}

    def __missing__(self, move: int) -> float:
        slowness = self._inputs.setdefault(self._signals.of(move).input, 100 ** self._dice.random())
        weight = self[move] = 1 / (slowness * self._cells[move >> CELL_SHIFT] * self._urges[move & URGE])
        return weight


class Walker:
    """Takes single steps, by way of a memo. A failure stays in that memo, so a walker is good for one."""

    def __init__(self, model: Model) -> None:
        memo = self.memo = Memo(model)
        self.start: Row = tuple(memo.initial)
        self.met_bound = False  # in the last walk
        rank = cache(lambda move: (stable_text(memo.signals.of(move).input), move & URGE))
        self._moves_of = cache(lambda value: sorted(memo.moves[value], key=rank))

    def walk(self, seed: str, depth: int, should_stop: Callable[[], bool]) -> Path:
        """A situation that it reaches is among the memo's witnesses, with the number of steps to it."""
        memo, row, dice, self.met_bound = self.memo, self.start, random.Random(seed), False
        mood = Mood(dice, memo)
        path: Path = []
        while True:
            may_rest = memo.learn_state(row, len(path)) & AT_REST or not memo.model.at_rest
            moves, step = list(chain.from_iterable(map(self._moves_of, row))), None
            if len(path) < depth and not memo.failure:
                step = self._choose(row, moves, list(map(mood.__getitem__, moves)), dice)
            if not (may_rest or (step and step[0] & URGE == FAIR) or self._is_busy(row, moves)):
                memo.fail_by_deadlock(0)
            if step is None or memo.failure:
                return path
            path.append(step)
            row = step[1]
            if dice.random() < 1 / MOOD_STEPS:
                mood = Mood(dice, memo)
                if should_stop():
                    depth = len(path)

    def _choose(self, row: Row, moves: list[int], weights: list[float], dice: random.Random) -> tuple[int, Row] | None:
        """Draw moves until one changes the state."""
        for _ in moves:
            sums = list(accumulate(weights))
            index = bisect(sums, dice.random() * sums[-1])
            after = self.memo.take(row, moves[index])
            if isinstance(after, tuple) and after != row:
                return moves[index], after
            self.met_bound |= after == BOUND
            weights[index] = 0.0
        return None

    def _is_busy(self, row: Row, moves: Sequence[int]) -> bool:
        outcomes = (self.memo.take(row, move) for move in moves if move & URGE == FAIR)
        return any(after == BOUND or (isinstance(after, tuple) and after != row) for after in outcomes)

    def signals(self, path: Path) -> list[Signal]:
        return [self.memo.signals.of(move) for move, _ in path]

    def shrunk(self, path: Path, should_stop: Callable[[], bool]) -> Path:
        """Drop runs of moves, ever shorter, for as long as what is left still fails in the same way."""
        cut = self._cutter(path)
        path = cut(self._replay(path)) or path
        size, before = len(path) // 2, len(path)
        while size and not should_stop():
            start = 0
            while start < len(path):
                shorter = cut(self._replay(path[:start] + path[start + size :]))
                path, start = shorter or path, start if shorter else start + max(1, size // 2)
            size = size // 2 if size > 4 else size - 1
            if size == 0 and len(path) < before:
                size, before = len(path) // 2, len(path)
        return path

    def _replay(self, path: Path) -> Path:
        """Take those of its moves that are possible in their turn, and cut out any loop."""
        memo, row, came_by = self.memo, self.start, {self.start: 0}
        for move, _ in path:
            memo.learn_state(row, 0)
            if move in memo.moves[row[move >> CELL_SHIFT]] and isinstance(after := memo.take(row, move), tuple):
                row = after
                came_by.setdefault(row, move)
                while next(reversed(came_by)) != row:
                    came_by.popitem()
        return [(move, row) for row, move in came_by.items()][1:]

    def _cutter(self, failing: Path) -> Callable[[Path], Path]:
        """A function that cuts a path off where it fails as this one does, or gives nothing."""
        memo = self.memo

        def violated(path: Path) -> str | None:
            fault = fault_in(memo.model, memo.state(path[-1][1] if path else memo.initial), memo.checked)
            return fault.violated if fault else None

        wanted = violated(failing)
        if claim := next((claim for claim in memo.questions.claims if claim.id == wanted and claim.kind), None):
            return lambda path: path[: next((at for at, (_, row) in enumerate(path, 1) if claim(row) is False), 0)]
        return lambda path: path if violated(path) == wanted else []

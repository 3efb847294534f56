"""States packed into integers, and formulas that are evaluated once for each combination of the values they read.

Evaluation is deterministic: the values read so far decide which variable is read next. So results form a tree that
branches on one variable at a time. All the formulas of a `Memo` share one tree, and an action whose guard fails on the
first variable costs nothing in any later state that has the same value there.
"""

import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Generic, TypeVar

from spec.evaluator.runtime import SAME, Updates
from spec.evaluator.values import Value

T = TypeVar("T")

BITS = 30
FIELD = (1 << BITS) - 1
MAX_NODES = 400_000


class Codec:
    """A state is an integer with a field for each variable. A step is a state with its successor above it."""

    def __init__(self, variables: Sequence[str]) -> None:
        self.width = BITS * len(variables)
        self.shifts = {name: BITS * index for index, name in enumerate(variables)}
        self.next_shifts = {name: shift + self.width for name, shift in self.shifts.items()}
        self.codes: dict[Value, int] = {}
        self.values: dict[int, Value] = {}
        self.random = random.Random(0)

    def code(self, value: Value) -> int:
        code = self.codes.get(value)
        while code is None:
            # Python hashes an integer modulo 2^61 - 1, so states of small, consecutive codes would collide.
            if (drawn := self.random.getrandbits(BITS)) not in self.values:
                self.values[drawn] = value
                self.codes[value] = code = drawn
        return code

    def change(self, updates: Updates) -> tuple[int, int]:
        """`state & kept | new` is the successor."""
        changed = new = 0
        for name, value in updates.items():
            if value is not SAME:
                shift = self.shifts[name]
                changed |= FIELD << shift
                new |= self.code(value) << shift
        return ~changed, new

    def unpack(self, state: int) -> dict[str, Value]:
        return {name: self.values[state >> shift & FIELD] for name, shift in self.shifts.items()}


class Reading(Updates):
    """A packed state that notes which of its fields are read, in order."""

    __slots__ = ("known", "packed", "reads", "shifts")

    def __init__(self, known: Mapping[int, Value], packed: int, shifts: Mapping[str, int]) -> None:
        self.known, self.packed, self.shifts = known, packed, shifts
        self.reads: list[int] = []

    def __missing__(self, name: str) -> Value:
        shift = self.shifts[name]
        self.reads.append(shift)
        self[name] = value = self.known[self.packed >> shift & FIELD]
        return value

    def __contains__(self, name: object) -> bool:
        return True


Formula = Callable[[Reading, Reading], Sequence[T]]
Run = tuple[Formula[T], list[int], Sequence[T]]
# The results that need no further read; then for each field read next, who reads it and a node for each value.
Node = tuple[list[T], list[tuple[int, list[Formula[T]], dict[int, Any]]]]


class Memo(Generic[T]):
    def __init__(self, codec: Codec, formulas: Iterable[Formula[T]]) -> None:
        self.codec, self.formulas = codec, list(formulas)
        self.root: Node[T] | None = None
        self.size = 0

    def results(self, packed: int) -> list[T]:
        """The results of all the formulas, in no fixed order."""
        if self.root is None or self.size > MAX_NODES:
            self.size = 0
            self.root = self.node(self.run(self.formulas, packed), packed, 0)
        found: list[T] = []
        level, depth = [self.root], 0
        while level:
            depth += 1
            below = []
            for results, branches in level:
                found += results
                for shift, formulas, children in branches:
                    code = packed >> shift & FIELD
                    child = children.get(code)
                    if child is None:
                        child = children[code] = self.node(self.run(formulas, packed), packed, depth)
                    below.append(child)
            level = below
        return found

    def run(self, formulas: list[Formula[T]], packed: int) -> list[Run[T]]:
        codec, runs = self.codec, []
        for formula in formulas:
            state = Reading(codec.values, packed, codec.shifts)
            successor = Reading(codec.values, packed, codec.next_shifts)
            successor.reads = state.reads
            runs.append((formula, state.reads, formula(state, successor)))
        return runs

    def node(self, runs: list[Run[T]], packed: int, depth: int) -> Node[T]:
        self.size += 1
        results: list[T] = []
        unfinished: dict[int, list[Run[T]]] = {}
        for run in runs:
            if len(run[1]) == depth:
                results += run[2]
            else:
                unfinished.setdefault(run[1][depth], []).append(run)
        return results, [
            (shift, [run[0] for run in group], {packed >> shift & FIELD: self.node(group, packed, depth + 1)})
            for shift, group in unfinished.items()
        ]

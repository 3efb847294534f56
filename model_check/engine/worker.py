"""One thread's use of the kernel: its scratch space, its calls, and its share of the totals."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from model_check.engine.kernel import expand as kernel
from model_check.engine.kernel.expand import Batch, Mode, Output
from model_check.engine.kernel.pages import zeros
from model_check.engine.kernel.prints import AHEAD
from model_check.engine.kernel.tables import Tables
from model_check.engine.layout import LANES, Array
from model_check.engine.memo import MAX_FIRINGS, Memo, Wanted
from model_check.engine.piles import Block
from model_check.engine.result import CheckError, endless_step

BLOCK = 1 << 15  # states that one call may put out
MAX_STEPS = MAX_FIRINGS // 4


@dataclass
class Totals:
    transitions: int = 0
    met_bound: bool = False
    used: Array = field(default_factory=lambda: np.zeros(0, np.bool_))  # for each reaction, by its number

    def __add__(self, other: "Totals") -> "Totals":
        shorter, longer = sorted((self.used, other.used), key=len)
        used = longer.copy()
        used[: len(shorter)] |= shorter
        return Totals(self.transitions + other.transitions, self.met_bound or other.met_bound, used)


class Harvest(NamedTuple):
    found: Block  # rows, fingerprints and trail
    put_off: Array
    rest: Array  # what the kernel did not get to
    wanted: Wanted | None
    deadlocked: int | None
    nodes: Array
    edges: Array


def joined(blocks: Iterable[Block]) -> Block:
    return tuple(np.concatenate(column) for column in zip(*blocks, strict=True))


def _lessons(wanted: Array, rows: Array, serials: Array) -> Wanted:
    keys, first = np.unique(wanted[:, 1], return_index=True)
    states = wanted[first, 0]
    return Wanted(keys.tolist(), serials[states].tolist(), rows.take(states, 0))


def mode_of(memo: Memo) -> Mode:
    goals = sum(goal.bit for goal in memo.questions.goals)
    return Mode(bool(memo.symmetries), memo.partial_order, memo.model.at_rest is not None, goals)


def _words(*shape: int) -> Array:
    return np.zeros(shape, np.int64)


def _rows(count: int, cells: int) -> Array:
    """Rows that start on a cache line, with one to spare after the last."""
    return zeros(count * cells // 2 + 2 * LANES).view(np.int32)[: count * cells].reshape(count, cells)


def _batch(cells: int, steps: int, firings: int) -> Batch:
    stride, states = cells + -cells % kernel.ROW_LANES, kernel.BATCH_STATES
    return Batch._make(
        [
            *(_rows(states, stride), *_words(6, states + LANES)),
            *(_rows(steps, stride), *_words(4, steps + LANES)[:, :steps]),
            *_words(2, steps + AHEAD),
            *(_words(firings + LANES), _words(firings), _words(LANES)),
        ]
    )


class Worker:
    def __init__(self, cells: int, mode: Mode) -> None:
        self._cells, self._mode = cells, mode
        self.totals = Totals()
        self._allocate(2 * kernel.BATCH_STEPS, 16 * kernel.BATCH_STEPS)

    def _allocate(self, steps: int, firings: int) -> None:
        if steps > MAX_STEPS:
            raise CheckError(f"a state of the model has more than {MAX_STEPS // 2} moves")
        if firings > MAX_FIRINGS:
            raise endless_step()
        self._batch = _batch(self._cells, steps, firings)
        self.reach = BLOCK + steps  # the most that one call can add to the table
        graph = self.reach if self._mode.goals else 0
        self._out = Output(
            counts=_words(kernel.NEED_FIRINGS + 1),
            rows=_rows(self.reach, self._cells),
            prints=_words(self.reach),
            trail=_words(self.reach),
            put_off=_words(kernel.PATIENCE + kernel.BATCH_STATES),
            wanted=_words(8 * kernel.PATIENCE, 2),
            used=self.totals.used,
            nodes=_words(graph, 4),
            edges=_words(graph, 2),
        )

    def expand(self, tables: Tables, seen: Array, rows: Array, serials: Array, todo: Array) -> Harvest:
        """One call of the kernel. What it gives is good until the next."""
        if len(self.totals.used) < len(tables.traits):
            self.totals += Totals(used=np.zeros(len(tables.traits), np.bool_))
        out = self._out = self._out._replace(used=self.totals.used)
        out.counts[:] = 0
        done = kernel.expand(tables, self._batch, out, self._mode, seen, rows, serials, todo)
        counts = out.counts.tolist()
        self.totals.transitions += counts[kernel.TRANSITIONS]
        self.totals.met_bound |= counts[kernel.MET_BOUND] != 0
        steps, firings = len(self._batch.status), len(self._batch.fired)
        if counts[kernel.NEED_STEPS]:
            self._allocate(2 * steps, max(firings, 4 * steps))
        elif counts[kernel.NEED_FIRINGS]:
            self._allocate(steps, 2 * firings)
        found, put_off, deadlocked = counts[kernel.FOUND], counts[kernel.PUT_OFF], counts[kernel.DEADLOCKED]
        return Harvest(
            found=(out.rows[:found], out.prints[:found], out.trail[:found]),
            put_off=out.put_off[:put_off],
            rest=todo[done:],
            wanted=_lessons(out.wanted[: counts[kernel.WANTED]], rows, serials) if counts[kernel.WANTED] else None,
            deadlocked=int(serials[deadlocked - 1]) if deadlocked else None,
            nodes=out.nodes[: counts[kernel.NODES]],
            edges=out.edges[: counts[kernel.EDGES]],
        )

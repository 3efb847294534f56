"""The search of every state, level by level.

A level is always finished before a failure in it is reported. That makes the trace a shortest one, and makes the
counts and the choice among failures the same however the work was shared out.
"""

import errno
from contextlib import closing
from functools import partial

import numpy as np
import psutil

from model_check.engine.explorer import Explorer, Threads
from model_check.engine.memo import Memo
from model_check.engine.model import Kind, Model, Step
from model_check.engine.piles import Budget
from model_check.engine.result import DEADLOCK, Options, Result, Stop, Trace, Verdict
from model_check.engine.traces import fault_in, follow, not_reproducible, path_to
from model_check.engine.watch import Watch


def cores() -> int:
    process = psutil.Process()
    return len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count() or 1


class Search:
    def __init__(self, model: Model, options: Options, watch: Watch) -> None:
        self.model, self.options, self.watch = model, options, watch
        self.memo = Memo(model, False, options.reduce)
        self.budget = Budget(options.memory)
        self.explorer: Explorer = Threads(self.memo, options.workers or cores(), self.budget)
        self.depth = 0

    def run(self) -> Result:
        with closing(self.explorer):
            row = self.memo.initial
            self.explorer.begin((np.array([row], np.int32), np.array([self.memo.fingerprint(row)]), np.array([0])))
            try:
                stopped = self._explore()
            except MemoryError:
                stopped = Stop.MEMORY
            except OSError as error:
                if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                    raise
                stopped = Stop.DISK
            return self._result(stopped)

    def _pause(self) -> bool:
        return self.watch.should_stop(self.budget.limit, self.explorer.counts, self.depth)

    def _explore(self) -> Stop | None:
        while self.explorer.advance(self._pause):
            if self.memo.failure or not self.explorer.counts()[2]:
                return None
            self.explorer.descend()
            self.depth += 1
        return self.watch.stop

    def _steps_to(self, serial: int) -> tuple[Step, ...]:
        return follow(self.model, [self.memo.signals[move] for move in path_to(serial, self.explorer.trail)])

    def _result(self, stopped: Stop | None) -> Result:
        memo, model = self.memo, self.model
        checked = [claim.id if claim.kind else DEADLOCK for claim in memo.questions.claims]
        violated = trace = None
        shortest = not memo.partial_order
        if memo.failure:
            steps = self._steps_to(memo.failure.serial)
            fault = fault_in(model, steps[-1].state if steps else model.initial(), checked)
            if fault is None:
                raise not_reproducible()
            violated, trace, stopped = fault.violated, Trace(steps, shortest, raised=fault.raised), None
        states, totals = self.explorer.counts()[0], self.explorer.totals()
        group = 1 + len(memo.symmetries)
        wanted = memo.witnesses if self.options.witnesses else {}
        return Result(
            verdict=Verdict.VIOLATED if violated else Verdict.INCOMPLETE if stopped else Verdict.HOLDS,
            distinct_states=states,
            transitions=totals.transitions,
            depth=self.depth,
            seconds=self.watch.seconds,
            stopped=stopped,
            collision_chance=min(1.0, states * (states - 1) / 2**65 * group**2 / (2 * group - 1)),
            violated=violated,
            trace=trace,
            checked=tuple(checked),
            not_checked=tuple(stated.id for stated in model.properties if stated.id not in checked),
            reached={p.id: p.id in memo.witnesses for p in model.properties if p.kind is Kind.SOMETIMES},
            witnesses={id: Trace(self._steps_to(serial), shortest) for id, serial in wanted.items()},
            met_bound=totals.met_bound,
            reductions=("symmetry",) * bool(memo.symmetries) + ("partial order",) * memo.partial_order,
            workers=self.explorer.workers,
            values=memo.value_counts(),
            figures={
                "peak_memory": self.watch.peak_memory,
                "reactions": len(memo.reactions),
                **self.explorer.figures(),
            },
            explored=partial(memo.explored, totals.used),
        )

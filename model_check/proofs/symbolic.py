"""Runs ordinary Python on Z3 terms, so that a proof is about the very function that a server runs.

A `Term` stands for any integer. Where Python needs to know whether a comparison of terms is true, the run takes one
side, and is repeated for the other. What `paths` returns therefore covers every input.
"""

import operator
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple

import z3


class Excluded(Exception):
    """The inputs are not ones that the claim speaks of."""


def assume(*conditions: object) -> None:
    if not all(conditions):
        raise Excluded


class Path(NamedTuple):
    condition: Any
    holds: bool


_decide: ContextVar[Callable[[Any], bool]] = ContextVar("decide")


def _lifted(function: Callable[[Any, Any], Any], reflected: bool = False) -> Callable[["Term", object], "Term"]:
    def method(self: "Term", other: object) -> "Term":
        operand = other.expr if isinstance(other, Term) else other
        return Term(function(operand, self.expr) if reflected else function(self.expr, operand))

    return method


def _compared(function: Callable[[Any, Any], Any]) -> Callable[["Term", object], bool]:
    def method(self: "Term", other: object) -> bool:
        if z3.is_bv(self.expr) and isinstance(other, int) and not -(2**63) <= other < 2**63:
            raise OverflowError(f"{other} is not a long")  # Z3 would compare with its low 64 bits
        return _decide.get()(_lifted(function)(self, other).expr)

    return method


class Term:
    """A 64-bit vector, which wraps, shifts and compares as Java's signed long does; or an unbounded integer.

    What is not defined here raises TypeError, so a term can never be mistaken for a number.
    """

    def __init__(self, expr: Any) -> None:
        self.expr = expr

    __add__, __radd__ = _lifted(operator.add), _lifted(operator.add, True)
    __sub__, __rsub__ = _lifted(operator.sub), _lifted(operator.sub, True)
    __mul__, __rmul__ = _lifted(operator.mul), _lifted(operator.mul, True)
    __and__, __rand__ = _lifted(operator.and_), _lifted(operator.and_, True)
    __or__, __ror__ = _lifted(operator.or_), _lifted(operator.or_, True)
    __lshift__, __rshift__ = _lifted(operator.lshift), _lifted(operator.rshift)
    __mod__ = _lifted(operator.mod)  # as Python's and Java's, for a dividend and a divisor that are not negative
    __lt__, __le__, __eq__ = _compared(operator.lt), _compared(operator.le), _compared(operator.eq)
    __gt__, __ge__, __ne__ = _compared(operator.gt), _compared(operator.ge), _compared(operator.ne)

    def __bool__(self) -> bool:
        return bool(self != 0)


def paths(claim: Callable[..., bool], *inputs: Any) -> Iterator[Path]:
    """Each way through `claim` that its assumptions allow, with the condition on the inputs under which it is taken."""
    untried: list[tuple[bool, ...]] = [()]
    while untried:
        choices, conditions = list(untried.pop()), list[Any]()

        def decide(condition: Any, choices: list[bool] = choices, conditions: list[Any] = conditions) -> bool:
            if len(conditions) == len(choices):
                untried.append((*choices, False))
                choices.append(True)
            choice = choices[len(conditions)]
            conditions.append(condition if choice else z3.Not(condition))
            return choice

        _decide.set(decide)
        try:
            holds = bool(claim(*map(Term, inputs)))
        except Excluded:
            continue
        yield Path(z3.And(conditions), holds)

"""A claim, and the formulas that decide it."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import z3

from model_check.proofs.symbolic import paths

Expected = Literal["proved", "refuted"]


class Obligation(NamedTuple):
    """Met if `premise` can be true, so that it is about something, and `counterexample` cannot."""

    name: str
    premise: Any
    counterexample: Any
    inputs: tuple[Any, ...] = ()


@dataclass(frozen=True)
class Claim:
    id: str
    sentence: str
    assumes: str
    not_covered: str
    expected: Expected
    obligations: Callable[[], Iterator[Obligation]]
    test: Callable[..., bool] | None = None  # the claim as plain Python, to try a counterexample on


def claim(
    id: str, assumes: str, not_covered: str, expected: Expected = "proved", unbounded: bool = False
) -> Callable[[Callable[..., bool]], Claim]:
    """Claim that a function is true for all 64-bit arguments, or with `unbounded` all integers. Its docstring says what
    that means."""

    def make(test: Callable[..., bool]) -> Claim:
        def obligations() -> Iterator[Obligation]:
            names = inspect.signature(test).parameters
            inputs = tuple(z3.Int(name) if unbounded else z3.BitVec(name, 64) for name in names)
            ways = list(paths(test, *inputs))
            allowed, false = [way.condition for way in ways], [way.condition for way in ways if not way.holds]
            yield Obligation(id, z3.Or(allowed), z3.Or(false), inputs)

        sentence = " ".join((test.__doc__ or "").split())
        return Claim(id, sentence, assumes, not_covered, expected, obligations, test)

    return make

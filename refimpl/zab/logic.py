"""A conditional that a solver can take over, so that proofs run the very functions that servers do."""

from functools import singledispatch
from typing import TypeVar

T = TypeVar("T")


@singledispatch
def choose(condition: object, if_true: T, if_false: T) -> T:
    return if_true if condition else if_false

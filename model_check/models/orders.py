"""The orders of interchangeable names, from which a model makes its symmetries."""

from collections.abc import Iterator, Sequence
from itertools import permutations


def orders(names: Sequence[int], most: int) -> Iterator[tuple[int, ...]]:
    """Only the first `most` names move, since a search runs every reaction under every order."""
    return ((*first, *names[most:]) for first in permutations(names[:most]))

"""The base of every state, message and effect."""

from typing import TYPE_CHECKING, Self, dataclass_transform

import msgspec


@dataclass_transform(frozen_default=True)
class Value(msgspec.Struct, frozen=True, cache_hash=True):
    """An immutable, hashable record. Unlike a named tuple, it never equals a record of another type."""

    if TYPE_CHECKING:

        def but(self, **changes: object) -> Self:
            """A copy with these fields changed."""
    else:
        but = msgspec.Struct.__replace__  # written in C, and called at every step

"""The base of every state, message and effect."""

from typing import Self, dataclass_transform

import msgspec


@dataclass_transform(frozen_default=True)
class Value(msgspec.Struct, frozen=True, cache_hash=True):
    """An immutable, hashable record. Unlike a named tuple, it never equals a record of another type."""

    def but(self, **changes: object) -> Self:
        return msgspec.structs.replace(self, **changes)

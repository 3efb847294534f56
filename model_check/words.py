"""Any state or message as one line of text that is the same in every process."""

import dataclasses
from collections.abc import Mapping
from enum import Enum

import msgspec


def fields(value: object) -> Mapping[str, object] | None:
    """The named parts of a record, or None if `value` is no record."""
    if isinstance(value, msgspec.Struct):
        return msgspec.structs.asdict(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(value._fields, value, strict=True))
    return None


def words(value: object) -> str:
    """Like `repr`, but with sets in order and without quotes. A record's own `__str__` is used if it has one."""
    if isinstance(value, Enum):
        return value.name
    if (parts := fields(value)) is not None:
        if type(value).__str__ is not object.__str__:
            return str(value)
        inside = ", ".join(f"{name}={words(part)}" for name, part in parts.items())
        return f"{type(value).__name__}({inside})" if parts else type(value).__name__
    if isinstance(value, frozenset):
        return "{" + ", ".join(sorted(map(words, value))) + "}"
    if isinstance(value, tuple):
        return "(" + ", ".join(map(words, value)) + ")"
    return value if isinstance(value, str) and value.isprintable() and value else repr(value)

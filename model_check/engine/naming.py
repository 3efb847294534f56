"""Text for values that is the same in every process."""

import dataclasses
from enum import Enum

from model_check.engine.result import CheckError


def stable_text(thing: object) -> str:
    """Like `repr`, but with sets in order, so that it does not depend on the seed of Python's hashes."""
    if isinstance(thing, Enum):
        return f"{type(thing).__name__}.{thing.name}"
    if isinstance(thing, frozenset):
        parts = sorted(map(stable_text, thing))
    elif isinstance(thing, tuple):
        parts = [stable_text(part) for part in thing]
    elif dataclasses.is_dataclass(thing) and not isinstance(thing, type):
        parts = [stable_text(getattr(thing, field.name)) for field in dataclasses.fields(thing)]
    elif not isinstance(thing, type) and hasattr(thing, "__struct_fields__"):
        parts = [stable_text(getattr(thing, name)) for name in thing.__struct_fields__]
    else:
        return repr(thing)
    return f"{type(thing).__name__}({', '.join(parts)})"


def unhashable(what: str, error: TypeError) -> CheckError:
    return CheckError(f"{what} is not hashable ({error}): use tuples, frozensets and frozen records")

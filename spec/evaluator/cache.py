"""Results kept in the user's cache folder, under a hash of their input and of the evaluator's own source."""

import hashlib
import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar, cast

from platformdirs import user_cache_path

T = TypeVar("T")


@cache
def _version() -> bytes:
    files = sorted(path for path in Path(__file__).parent.iterdir() if path.suffix in (".py", ".lark"))
    return hashlib.sha256(b"".join([sys.version.encode(), *map(Path.read_bytes, files)])).digest()


def cached(key: str, compute: Callable[[], T]) -> T:
    name = hashlib.sha256(_version() + key.encode()).hexdigest()
    path = user_cache_path("zabkit") / "tla" / name
    with suppress(Exception):  # a missing or damaged entry is made again
        return cast(T, pickle.loads(path.read_bytes()))
    result = compute()
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}")
        partial.write_bytes(pickle.dumps(result))
        partial.replace(path)
    return result

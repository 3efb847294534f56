"""The properties, read from the specs that state them.

A property is a definition under a comment that begins with its id in brackets. The id names the failure, and the
comment states the guarantee.
"""

import hashlib
import re
from pathlib import Path
from typing import NamedTuple

SPEC_DIR = Path(__file__).parent
_STATED = re.compile(r"^\\\* \[(?P<id>[a-z-]+)\] (?P<comment>.*\n(?:\\\*.*\n)*)(?P<operator>\w+) ==", re.MULTILINE)


class Stated(NamedTuple):
    id: str
    sentence: str
    module: str
    operator: str


def properties(module: str, spec_dir: Path | None = None) -> list[Stated]:
    """The properties that `module`.tla states, in its order."""
    text = ((spec_dir or SPEC_DIR) / f"{module}.tla").read_text(encoding="utf-8-sig")
    return [
        Stated(match["id"], " ".join(match["comment"].replace("\\*", "").split()), module, match["operator"])
        for match in _STATED.finditer(text)
    ]


def spec_hash(spec_dir: Path | None = None) -> str:
    """A digest of every module in the folder, the same under any line ending."""
    modules = sorted((spec_dir or SPEC_DIR).glob("*.tla"))
    return hashlib.sha256(b"".join(path.read_bytes().replace(b"\r", b"") for path in modules)).hexdigest()[:16]

"""The names in a data directory, and its small text files: myid, acceptedEpoch and currentEpoch."""

import re
from typing import IO

from refimpl.formats.errors import FormatError

VERSION_DIR = "version-2"
_NAME = re.compile(r"(log|snapshot)\.([0-9a-f]{1,16})(?:\.gz|\.snappy)?")


def zxid_in_name(name: str, prefix: str) -> int | None:
    """The zxid in a file name, if it is that of a "log" or of a "snapshot", as `prefix` asks."""
    match = _NAME.fullmatch(name)
    return int(match[2], 16) if match and match[1] == prefix else None


def read_number(stream: IO[bytes]) -> int:
    """The one decimal number in myid or in an epoch file."""
    text = stream.read(256).decode("utf-8-sig", "replace").strip()
    if not re.fullmatch(r"-?[0-9]{1,19}", text):
        raise FormatError("it does not hold one decimal number in plain text" if text else "it is empty")
    return int(text)

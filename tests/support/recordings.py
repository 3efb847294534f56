"""The labelled recordings in traces/."""

import json
import tarfile
from pathlib import Path

TRACES = Path(__file__).parents[2] / "traces"


def names(verdict=None):
    """Of all recordings, or of those labelled `conforms` or `violates`."""
    found = sorted(path.stem for path in TRACES.glob("*.json"))
    return [name for name in found if verdict in (None, label(name)["verdict"])]


def label(name):
    return json.loads((TRACES / f"{name}.json").read_text())


def archive(name):
    return TRACES / f"{name}.tar.xz"


def unpack(name, into):
    """A writable copy, as the folder `into/name`."""
    with tarfile.open(archive(name)) as tar:
        tar.extractall(into, filter="data")
    return Path(into, name)

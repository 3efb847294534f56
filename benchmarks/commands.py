"""How long each command and each call of the Python API takes, the very first time and later.

    python benchmarks/commands.py

"First" is with an empty cache folder, so it includes compiling the kernels and the grammars. "Later" is the best of
three, or of one if that takes long. Each is a whole process, by the wall clock, so run it on an idle machine.
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.checks import row, table

ROOT = Path(__file__).parents[1]
RECORDING = "traces/leader-kill-3.8.0.tar.xz"
COMMANDS = [
    "--help",
    "list",
    "check",
    "check election",
    "check zab",
    "check sessions",
    "check rw-lock",
    "check paxos",
    "check spec/MCzab.tla",
    "check --servers 7 --txns 5 --epochs 5 --simulate",
    "kafka",
    "conform",
    "prove",
    "prove zxid-order",
    f"replay {RECORDING}",
]
CALLS = ["check()", "prove()", f"replay(['{RECORDING}'])"]


def seconds(command: list[str], cache: str) -> float:
    started = time.perf_counter()
    done = subprocess.run(command, cwd=ROOT, env=os.environ | {"XDG_CACHE_HOME": cache}, capture_output=True)
    if done.returncode not in (0, 3):
        sys.exit(f"{command} gave {done.returncode}: {done.stderr.decode()}")
    return time.perf_counter() - started


def main() -> None:
    zab = str(Path(sys.executable).with_name("zab"))
    runs = {f"zab {words}": [zab, *words.split()] for words in COMMANDS}
    runs |= {f"zabkit.{call}": [sys.executable, "-c", f"import zabkit; assert zabkit.{call}"] for call in CALLS}
    table("Command", "First, seconds", "Later, seconds")
    for name, command in runs.items():
        with TemporaryDirectory() as cache:
            first = seconds(command, cache)
            later = min(seconds(command, cache) for _ in range(3 if first < 3 else 1))
        row(f"`{name}`", f"{first:.2f}", f"{later:.2f}")


if __name__ == "__main__":
    main()

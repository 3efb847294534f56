"""Seeded runs of `zab serve` under kills, pauses and partitions, alone and beside Java, each judged by `zab replay`.

    python benchmarks/server_faults.py --runs 4     # under 2 minutes; the default is 50

Odd seeds are mixed. A run that fails is kept, and its folder is printed.
"""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.support.fault_run import fault_run


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=50)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    failed = 0
    for seed in range(options.first_seed, options.first_seed + options.runs):
        folder = Path(tempfile.mkdtemp(prefix=f"zab-faults-{seed}-"))
        acknowledged, faults = fault_run(folder / "run", seed)
        print(
            f"seed {seed}: {acknowledged} creates acknowledged;",
            f"{faults} in {folder}" if faults else "conforms",
            flush=True,
        )
        failed += bool(faults)
        if not faults:
            shutil.rmtree(folder)
    print(f"{options.runs - failed} of {options.runs} runs lost nothing and conform")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())

"""How far 30 minutes and 16 GB go: larger and larger bounds for each model. Prints a Markdown table.

    python benchmarks/further.py [--limit SECONDS] [LADDER]...

A ladder ends with a search that does not finish, or before one that would not if it grew as the last did. All of them
take hours. Run it on an idle machine, with 100 GB of free disk.
"""

import click

from benchmarks.checks import compile_kernels, row, table
from benchmarks.frontier import HEADINGS, MINUTE, cells, within

FINE = "--set writes=fine"
FIVE = "--servers 5 --set links=atomic"
LADDERS = {
    "broadcast": [f"broadcast --txns {txns} --epochs 3" for txns in range(2, 7)],
    "fine": [f"broadcast --txns {txns} --epochs 3 {FINE}" for txns in range(1, 5)],
    "zab": [f"zab --txns {txns} --epochs 2 --rounds 2 --faults 1" for txns in range(2, 7)],
    "election": [f"election --observers 1 --rounds {n + 2} --faults {n}" for n in range(1, 5)],
    "sessions": [f"sessions --clients 2 --epochs 2 --faults {faults}" for faults in range(1, 5)],
    "one-client": [f"sessions --clients 1 --epochs 2 --faults {faults}" for faults in range(3, 8)],
    "four-zab": [f"zab --servers 4 --txns {txns} --epochs 1 --rounds 1 --faults 0" for txns in range(5)],
    "four-election": [f"election --servers 4 --rounds {rounds} --faults 0" for rounds in range(1, 3)],
    "five-broadcast": [f"broadcast {FIVE} --txns {txns} --epochs 2" for txns in range(4)],
    "five-fine": [f"broadcast {FIVE} --txns {txns} --epochs 1 {FINE}" for txns in range(4)],
    "five-zab": [f"zab --servers 5 --txns {txns} --epochs 1 --rounds 1 --faults 0" for txns in range(2)],
    "five-election": [f"election --servers 5 --rounds {rounds} --faults 0" for rounds in range(1, 3)],
    "five-sessions": [f"sessions --servers 5 --clients 1 --epochs 2 --faults {faults}" for faults in range(1, 6)],
}


def climb(ladder: list[str], limit: float) -> None:
    times: list[float] = []
    for question in ladder:
        if len(times) > 1 and (expected := times[-1] ** 2 / times[-2]) > limit:
            row(f"`{question}`", f"not tried: {expected / MINUTE:.0f} min at this growth", *[""] * 4)
            return
        done = within(question, limit)
        row(f"`{question}`", *cells(done))
        if done.answer["verdict"] == "incomplete":
            return
        times.append(done.seconds)


@click.command(help=f"\b\n{__doc__}".replace("\n\n", "\n\n\b\n"))
@click.argument("ladders", nargs=-1, type=click.Choice(list(LADDERS)))
@click.option("--limit", default=30.0 * MINUTE, metavar="SECONDS")
def main(ladders: tuple[str, ...], limit: float) -> None:
    compile_kernels()
    table(*HEADINGS)
    for name in ladders or LADDERS:
        climb(LADDERS[name], limit)


if __name__ == "__main__":
    main()

"""How the time of a replay grows along each dimension of its input.

    python benchmarks/replay_growth.py [SHAPE]...

Each shape is replayed at one size and at ten times that, and the CPU time of each step is printed with the ratio of the
totals. Ten times the servers send a hundred times the votes, so that shape grows from 5 servers to 16.
"""

import gc
import random
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import click

sys.path.insert(0, str(Path(__file__).parents[1]))
from benchmarks.replay_speed import votes
from conformance.diagnosis.diagnose import diagnose
from conformance.evidence.collect import collect
from conformance.evidence.model import Evidence
from conformance.replay.judge import examine
from tests.replay.directory import Directory
from tests.replay.recorded import without
from tests.replay.story import Story, many_epochs
from zabkit.replaying import Replayed
from zabkit.views.replay_report import render

Shape = Callable[[Path, int], Evidence | None]
"""Writes its files into the folder, and returns the evidence unless that is to be collected from there."""


def epochs(folder: Path, scale: int) -> Evidence:
    return many_epochs(100 * scale).evidence(folder)


def epochs_on_disks(folder: Path, scale: int) -> Evidence:
    return without(many_epochs(300 * scale).evidence(folder), "events")


def losses(folder: Path, scale: int) -> Evidence:
    """Every third epoch loses a commit to a wiped disk."""
    story = Story(3)
    for _ in range(100 * scale):
        story.elect(3, 1, 2)
        story.write(1, 2)
        story.write(2)
        story.wipe(2)
        story.elect(1, 2, 3)
        story.write(2, 3)
        story.elect(3, 1, 2)
    return story.evidence(folder)


def elections(folder: Path, scale: int) -> Evidence:
    """Election after election, and no write."""
    story = Story(3)
    for _ in range(100 * scale):
        story.elect(3, 1, 2)
    return story.evidence(folder)


def servers(folder: Path, scale: int) -> Evidence:
    story = Story(size := round(5 * scale**0.5))
    for _ in range(40):
        story.elect(size, *range(1, size))
        story.write(*range(1, size))
    return story.evidence(folder)


def sessions(folder: Path, scale: int) -> Evidence:
    story = Story(3)
    story.elect(3, 1, 2)
    for _ in range(5000 * scale):
        story.write(1, 2)
    return story.evidence(folder)


def _text_logs(folder: Path, names: list[str]) -> None:
    lines = votes(10 * len(names))
    for name in names:
        (folder / name).write_bytes(b"".join(islice(lines, 10)))


def rolled_logs(folder: Path, scale: int) -> None:
    _text_logs(folder, [f"zookeeper.log.{n}" for n in range(300 * scale, 0, -1)])


def separate_logs(folder: Path, scale: int) -> None:
    _text_logs(folder, [f"zookeeper-{n:06}.out" for n in range(300 * scale)])


def data_files(folder: Path, scale: int) -> None:
    server = Directory(folder)
    for _ in range(300 * scale):
        for _ in range(10):
            server.set("/")
        server.roll()


def snapshot(folder: Path, scale: int) -> None:
    """All before the first of two large snapshots is purged."""
    server = Directory(folder)
    server.open()
    for number in range(40_000 * scale):
        server.create(f"/node-{number}", bytes(100), ephemeral=number % 10 == 0)
    server.roll()
    server.remove("snapshot.0", "log.1")
    server.set("/")
    server.roll()


def history(folder: Path, scale: int) -> None:
    """Sessions, as many as a tenth of the calls, set and read one znode."""
    server, chance = Directory(folder), random.Random(0)
    clients = range(1, 400 * scale + 1)
    for session in clients:
        server.open(session)
    server.create("/hot")
    for number in range(2000 * scale):
        server.set("/hot", b"%d" % number, session := chance.choice(clients))
        server.answer("set", "/hot", session)
        server.answer("get", "/hot", chance.choice(clients))
    server.roll()


SHAPES: dict[str, Shape] = {
    shape.__name__.replace("_", "-"): shape
    for shapes in (
        (epochs, epochs_on_disks, losses, elections, servers, sessions),
        (rolled_logs, separate_logs, data_files, snapshot, history),
    )
    for shape in shapes
}


@contextmanager
def timed(seconds: list[float]) -> Iterator[None]:
    gc.collect()  # Or a short step may be charged for a full collection of what the steps before it built.
    started = time.process_time()
    yield
    seconds.append(time.process_time() - started)


def measure(shape: Shape, scale: int) -> list[float]:
    """CPU seconds to read, judge, diagnose, and make the printout and the report."""
    seconds: list[float] = []
    with tempfile.TemporaryDirectory() as folder:
        given = shape(Path(folder), scale)
        with timed(seconds):
            evidence = given or collect([folder])
        with timed(seconds):
            run, result = examine(evidence)
        with timed(seconds):
            replayed = Replayed(result, diagnose(run, result), evidence)
        with timed(seconds):
            str(replayed)
            render(replayed)
    if bool(result.findings) != (shape is losses):
        raise click.ClickException(f"the verdict on {shape.__name__} is wrong: {result.verdict}")
    return seconds


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(SHAPES)))
def main(names: tuple[str, ...]) -> None:
    measure(servers, 1)  # for imports and caches
    click.echo(f"{'':16}" + "".join(f"{step:>16}" for step in ("read", "judge", "diagnose", "show")) + "   ratio")
    for name in names or SHAPES:
        small, large = (measure(SHAPES[name], scale) for scale in (1, 10))
        steps = "".join(f"{f'{a:.2f}, {b:.2f}':>16}" for a, b in zip(small, large, strict=True))
        click.echo(f"{name:16}{steps}{sum(large) / sum(small):8.1f}")


if __name__ == "__main__":
    main()

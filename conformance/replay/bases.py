"""The history that each reign began with. This links the reigns into one tree.

A leader's log gives it outright. So does the log of a learner that was synchronized before the first commit, but a loss
that it shows must be borne out by a disk. Disks only suggest it, since a missing file or snapshot makes other
transactions look adjacent. Without firm evidence the base is guessed in the run's favour, and marked so that nothing is
concluded from it.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from conformance.evidence import events as ev
from conformance.replay.disks import Disk
from conformance.replay.lineage import ORIGIN, Point, Strand
from conformance.replay.notes import who
from conformance.replay.reigns import Reign
from conformance.replay.run import Run
from conformance.replay.terms import Term
from refimpl.zab.zxid import epoch_of


class Hint(NamedTuple):
    zxid: int
    server: int
    firm: bool
    """The two transactions are next to each other in one file, and no snapshot between them can have been purged."""


def link(run: Run) -> None:
    learners: dict[Reign, list[Term]] = defaultdict(list)
    for term, reign in run.reigns.joined.items():
        learners[reign].append(term)
    hints: dict[Reign, list[Hint]] = defaultdict(list)
    for disk in run.disks:
        for reign, hint in _hints(run, disk):
            hints[reign].append(hint)
    latest: Reign | None = None
    for epoch in sorted(run.reigns.by_epoch):
        reigns, delivered = run.reigns.by_epoch[epoch], latest.delivered if latest else ORIGIN
        for reign in reigns:
            if not reign.whole:
                base = reigns[0].strand.at(reign.first - 1)
            else:
                base = _base(run, reign, learners[reign], hints[reign], delivered)
            reign.strand = Strand(base, reign.first, reign.variant)
        if latest:
            latest.open_ended = all(reign.guessed and not reign.witnesses for reign in reigns)
        latest = max(reigns, key=Reign.order)


def _base(run: Run, reign: Reign, terms: list[Term], hints: list[Hint], delivered: Point) -> Point:
    if reign.epoch == 0:
        return ORIGIN
    own = _logged(run, reign, reign.term) if reign.term else None
    shown = [point for term in terms if term is not reign.term and (point := _logged(run, reign, term))]
    if own:
        return own if own.includes(delivered) else _despite(run, reign, own, shown, hints, delivered)
    innocent = next((point for point in shown if point.includes(delivered)), None)
    # A learner's sync and its epoch are on different lines, which lost lines may have brought together.
    if not innocent:
        return _from_disks(run, reign, hints, shown, delivered)
    if short := next((point for point in shown if not point.includes(delivered)), None):
        _doubt(run, reign, short, delivered)
    return innocent


def _despite(run: Run, reign: Reign, own: Point, shown: list[Point], hints: list[Hint], delivered: Point) -> Point:
    """The leader's log shows a loss. It stands unless a learner, or every disk, shows that the leader had more."""
    unanimous = len(hints) > 1 and all(hint.firm and hint.zxid == hints[0].zxid for hint in hints)
    on_disks = run.reigns.point(hints[0].zxid, hints[0].server) if unanimous else None
    for point in (*shown, on_disks):
        if point and point.zxid > own.zxid and point.includes(delivered):
            what = (
                f"By its leader's log epoch {reign.epoch} began after {own.zxid:#x}, and by the other evidence after"
                f" {point.zxid:#x}. Lost lines may be why."
            )
            run.notes.leave_open(what, f"the whole log of {who(reign.leader)}", decisive=True)
            return point
    # A leader logs each sync. With none, its election and its establishment may be of different terms.
    if reign.term and len(reign.supporters) > 1 and ev.SyncStarted not in reign.term.kinds and own not in shown:
        return _from_disks(run, reign, hints, [own], delivered)
    return own


def _logged(run: Run, reign: Reign, term: Term) -> Point | None:
    zxids = sorted((zxid for zxid in _starting_zxids(term) if epoch_of(zxid) < reign.epoch), reverse=True)
    return next(filter(None, (run.reigns.point(zxid, term.server, term.previous) for zxid in zxids)), None)


def _starting_zxids(term: Term) -> Iterator[int]:
    """Zxids that end the leader's history, unless they are of its own epoch."""
    sync = term.first(ev.SyncReceived)
    if sync and sync.mode != "trunc" and sync.zxid is not None and not term.patchy:
        yield sync.zxid
    if term.leads and term.zxid is not None and not term.patchy:
        yield term.zxid
    for event in term.events[term.index(ev.Established) if term.patchy else 0 :] if term.leads else ():
        if isinstance(event, ev.SyncStarted):
            yield from filter(None, (event.max_committed, event.last_processed))


def _hints(run: Run, disk: Disk) -> Iterator[tuple[Reign, Hint]]:
    """What comes just before a reign's first transaction on this disk."""
    names = [file.zxid for file in disk.snapshots]
    older = 0
    for previous, piece in zip([None, *disk.pieces], disk.pieces, strict=False):
        while older < len(names) and names[older] < piece.first:
            older += 1
        reign = run.reigns.of(piece)
        before = max([*names[older - 1 : older], *([previous.last] if previous else [])], default=None)
        if piece.first == reign.first and before is not None and epoch_of(before) < reign.epoch:
            adjacent = previous is not None and previous.file is piece.file and previous.last == before
            yield reign, Hint(before, disk.server, adjacent and (older > 0 or not names))


def _from_disks(run: Run, reign: Reign, hints: list[Hint], learnt: list[Point], delivered: Point) -> Point:
    """`learnt` are the histories that learners show, each without something that was committed."""
    points = [(point, hint) for hint in hints if (point := run.reigns.point(hint.zxid, hint.server))]
    ranked = Counter(point for point, _ in points).most_common(2)
    best, votes = ranked[0] if ranked else (delivered, 0)
    unrivalled = len(ranked) < 2 or votes > ranked[1][1]
    firm = votes > 1 and any(hint.firm for point, hint in points if point == best)
    if unrivalled and (firm or (votes and best in learnt)):
        return best
    reign.guessed = True  # Even epoch 1 may follow what a standalone server wrote.
    innocent = [point for point, _ in ranked if point.includes(delivered)]
    reign.witnesses = dict(ranked)[innocent[0]] if innocent else 0
    if learnt or (ranked and not innocent):
        _doubt(run, reign, [*learnt, best][0], delivered)
    return innocent[0] if innocent else delivered


def _doubt(run: Run, reign: Reign, base: Point, delivered: Point) -> None:
    run.notes.leave_open(
        f"Epoch {reign.epoch} seems to begin after {base.zxid:#x}, without the committed {delivered.zxid:#x}."
        " Either that was lost, or log lines or transaction logs are missing.",
        f"the log of the leader of epoch {reign.epoch}",
        decisive=True,
    )

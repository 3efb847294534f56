"""The history that each data directory holds, and the seams in it where one transaction does not follow another.

Most seams are healthy: a sync by SNAP or TRUNC puts transactions in a snapshot and not in the log, and leaves dropped
proposals behind. A seam that no snapshot explains may still be no more than a file that was purged or not collected.
It is held against the server only if its own log rules that out.
"""

from bisect import bisect_left
from collections import Counter
from typing import NamedTuple

from conformance.evidence import events as ev
from conformance.replay.disks import Disk, Piece
from conformance.replay.guarantees import broken, past_of, report, seen
from conformance.replay.lineage import ORIGIN, Point, Strand
from conformance.replay.notes import MAX_PATHS, who, zxids
from conformance.replay.recoveries import digest_mismatches, snapshots_passed_over
from conformance.replay.reigns import Reign
from conformance.replay.run import Run
from conformance.replay.terms import Term, every, grouped
from refimpl.zab.zxid import epoch_of, make_zxid

COMMITTED_LOG = 500
"""A leader keeps this many transactions at hand, and sends no snapshot to one of its followers that lacks fewer."""


class Stored(NamedTuple):
    """What a server would recover from its directory."""

    disk: Disk
    history: Point
    nominal: Point
    """The history that its last zxid stands for."""
    faulty: bool
    """The two are proven to differ."""


class Seam(NamedTuple):
    previous: Piece | None
    piece: Piece
    after: int
    """The zxid that comes before the piece on this disk."""
    found: Point
    expected: Point
    mended: bool
    """The server's log shows a snapshot that makes up for it, though that is not in the directory."""


def stored_history(run: Run, disk: Disk) -> Stored:
    diary = Diary(run, disk)
    newest = disk.snapshots[-1].zxid if disk.snapshots else 0
    history = nominal = _place(run, disk, newest)
    faulty = False
    for previous, piece in zip([None, *disk.pieces], disk.pieces, strict=False):
        live = piece.first > newest
        seam = _seam(run, diary, previous, piece, newest if live else 0)
        proven = bool(seam and not seam.mended and _judge(run, diary, seam, live))
        if seam and seam.mended and live:
            what = f"The snapshot that {who(disk.server)} took before {piece.first:#x} is not in its data directory."
            run.notes.leave_open(what, f"all of {disk.directory.name}")
        faulty |= proven and live
        if piece.last > max(newest, nominal.zxid):
            end = run.reigns.of(piece).strand.at(piece.last)
            regular = history == nominal and not (seam and live)
            first = max(piece.first, nominal.zxid + 1)
            history, nominal = end if regular else Strand(history, first, piece.variant).at(piece.last), end
    return Stored(disk, history, nominal, faulty)


def _place(run: Run, disk: Disk, zxid: int) -> Point:
    reign = run.reigns.resolve(zxid, disk.server) if zxid else None
    return reign.strand.at(zxid) if reign else ORIGIN


class Diary:
    """What a server's log says about its disk."""

    def __init__(self, run: Run, disk: Disk) -> None:
        terms = run.terms.get(disk.server, [])
        self.disk = disk
        self.names = {file.zxid for file in disk.snapshots}
        lost = snapshots_passed_over(terms).keys() - self.names
        written = Counter(event.zxid for event in every(terms, ev.SnapshotWritten))
        serving = (event for term in terms for event in term.while_serving())
        periodic = Counter(event.zxid for event in serving if isinstance(event, ev.SnapshotWritten))
        self.snapshots = sorted((written.keys() - lost) | self.names)
        self.periodic = written.keys() - (written - periodic).keys()
        """These can make up for the end of a log that a crash cut short, but not for a gap within a file."""
        self.syncs = sorted(sync for sync in map(_replaced_by_sync, terms) if sync and sync[0] not in lost)
        created = {event.zxid for event in every(terms, ev.TxnLogCreated)}
        self.absent_logs = sorted(created - {file.zxid for file in disk.directory.txn_logs})
        self.mismatches = {event.zxid for event in digest_mismatches(terms)}
        self.watched = [_zxids_watched(run, stretch) for stretch in grouped(terms, by=("unseen",))]

    def synced_over(self, piece: Piece) -> bool:
        """A fuzzy SNAP is named later than the first transaction that is logged after it."""
        at = bisect_left(self.syncs, (piece.first - 1, 0))
        return any(began < piece.first for _, began in self.syncs[at : at + 2])

    def rules_out_missing_files(self, seam: Seam) -> bool:
        previous, piece = seam.previous, seam.piece
        if piece.first in self.mismatches or (previous and piece.first == seam.after + 1):
            return True
        if self.disk.damaged:
            return False
        if piece.row == 0 and seam.after < piece.file.zxid < piece.first:
            return True  # A file is named after its first transaction.
        in_one_file = previous is not None and previous.file is piece.file
        if in_one_file and self._too_short_for_snap(seam):
            return True
        if not previous and self.disk.snapshots and piece.first <= self.disk.snapshots[0].zxid:
            return False  # A purge leaves just this.
        since = previous.last if previous else 0
        if not in_one_file:
            absent = self.absent_logs[bisect_left(self.absent_logs, since + 1) :][:1]
            if (absent and absent[0] < piece.first) or (previous and previous.index.ending.kind != "clean"):
                return False
        return any(low <= since and piece.first <= high for low, high in self.watched)

    def _too_short_for_snap(self, seam: Seam) -> bool:
        oldest = self.disk.snapshots[:1]
        unpurged = oldest[0].zxid <= seam.after if oldest else self.disk.directory.current_epoch is not None
        same_epoch = epoch_of(seam.after) == seam.piece.epoch
        return unpurged and same_epoch and (seam.piece.epoch == 0 or seam.piece.first - seam.after < COMMITTED_LOG)


def _replaced_by_sync(term: Term) -> tuple[int, int] | None:
    """The zxid of the snapshot that a SNAP or TRUNC ended in, and the zxid that the server had before."""
    sync = term.first(ev.SyncReceived)
    if not sync or sync.mode == "diff":
        return None
    later = (event for event in term.events[term.index(ev.SyncReceived) :] if isinstance(event, ev.SnapshotWritten))
    if written := next(later, None):
        return written.zxid, term.zxid or 0
    return None if term.next else (sync.zxid or 0, term.zxid or 0)


def _zxids_watched(run: Run, stretch: list[Term]) -> tuple[int, int]:
    """The zxids between which an unbroken stretch of log shows all that happened to the disk."""
    created = [event.zxid for event in every(stretch, ev.TxnLogCreated)]
    held = created + [term.zxid for term in stretch if term.zxid is not None]
    reached = [event.zxid for event in every(stretch, ev.SnapshotWritten)]
    for event in every(stretch, ev.SessionCommitted):
        reached += [zxid for _, zxid in run.sessions.get(event.session, [])[:1]]
    return (min(held), max(held + reached)) if created and not stretch[0].patchy else (1, 0)


def _seam(run: Run, diary: Diary, previous: Piece | None, piece: Piece, snapshot: int) -> Seam | None:
    """The seam before this piece, unless there is none or a snapshot in the directory makes up for it."""
    reign, disk = run.reigns.of(piece), diary.disk
    expected = reign.strand.at(piece.first - 1)
    useless = diary.periodic if previous and previous.file is piece.file else set()
    snapshot = 0 if snapshot in useless else snapshot
    after = max(previous.last if previous else 0, snapshot)
    found = run.reigns.of(previous).strand.at(after) if previous and after > snapshot else _place(run, disk, after)
    repeated = piece.first <= after and found.includes(reign.strand.at(piece.first))
    if found == expected or repeated or (_rests_on_a_guess(reign, piece) and reign.witnesses < 2):
        return None
    names = diary.snapshots[bisect_left(diary.snapshots, after) : bisect_left(diary.snapshots, piece.first)]
    if piece.first > reign.first:  # The tree that an epoch began with, whichever that was, has none of its writes.
        names = [name for name in names if name != make_zxid(piece.epoch, 0)]
    mending = {
        name for name in names if name not in useless and run.reigns.point(name, disk.server) in (expected, None)
    }
    if mending & diary.names:
        return None
    return Seam(previous, piece, after, found, expected, bool(mending) or diary.synced_over(piece))


def _rests_on_a_guess(reign: Reign, piece: Piece) -> bool:
    return reign.guessed and piece.first == reign.first


def _judge(run: Run, diary: Diary, seam: Seam, live: bool) -> bool:
    piece, disk = seam.piece, diary.disk
    lacks, strays = seam.expected.spans(seam.found), seam.found.spans(seam.expected)
    faults = [f"lacks {zxids(lacks)}"] if lacks else []
    faults += [f"keeps {zxids(strays)}, which the leader's history does not have"] if strays else []
    what = f"Before {piece.first:#x}, the history of {who(disk.server)} {' and '.join(faults)}"
    reign = run.reigns.of(piece)
    preset = piece.first > reign.first and run.reigns.may_be_preset(piece)
    if preset or _rests_on_a_guess(reign, piece) or not diary.rules_out_missing_files(seam):
        if seam.previous or (live and disk.snapshots):
            fetch = f"all of {disk.directory.name}, and the log of {who(disk.server)} from that time"
            doubt = f"{what}, unless a snapshot or transaction log was purged or not collected."
            run.notes.leave_open(doubt, fetch, live, lacks + strays)
        return False
    found = Strand(seam.found, piece.first, piece.variant).at(piece.first)
    expected = reign.strand.at(piece.first)
    past = past_of([], [expected, seam.expected, seam.found], [(piece.epoch, found), (piece.epoch, expected)])
    evidence = [piece.cite(piece.first, f"follows {seam.after:#x} here, and {seam.expected.zxid:#x} for its leader")]
    evidence += [other.cite(other.first, "holds what is missing") for other in run.reigns.pieces_of(lacks[:1])][:1]
    finding = seen(f"{what}.", evidence, lacks + strays, run.reigns.paths_of(lacks + strays, MAX_PATHS))
    # A zxid used twice is the reigns' fault, and reported with them.
    report(run, (each for each in broken(run, past) if each.id != "zxid-reused"), finding.but(servers=(disk.server,)))
    run.notes.unsound.add(disk.server)
    return True

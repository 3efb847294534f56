"""The established epochs of a run, pieced together from every server's log and disk.

A reign is one establishment of an epoch, with the transactions proposed in it. Any zxid proves that its epoch was
established, so a reign may be known without its leader. A healthy run has one reign an epoch. There are more when two
leaders log the same epoch, or when disks hold different transactions under one zxid; a variant number tells them apart.
"""

from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from math import inf

import numpy as np

from conformance.evidence import events as ev
from conformance.replay.disks import Disk, Piece
from conformance.replay.lineage import ORIGIN, Point, Strand
from conformance.replay.notes import cite
from conformance.replay.result import Cite, Commit, Span
from conformance.replay.terms import Term
from refimpl.formats.codes import Op
from refimpl.formats.errors import FormatError
from refimpl.zab.zxid import counter_of, epoch_of, make_zxid

_PRESET_ABOVE = 1 << 31
_MAX_ALTERNATIONS = 20
"""Copies that agree and differ by turns more often than this are taken to differ from the first time to the last."""


@dataclass(eq=False)
class Reign:
    epoch: int
    variant: int
    first: int
    last: int
    """The highest zxid known to have been proposed, or `first - 1`."""
    sign: Cite
    """What shows that it existed."""
    term: Term | None = None
    pieces: list[Piece] = field(default_factory=list)
    """One copy of each of its transactions that survives, in order."""
    whole: bool = True
    """If not, it stands for a few odd transactions in the middle of another reign."""
    commit: Commit | None = None
    relapses: int = 0
    """How often, before it, the cluster forgot its epochs and went back to an earlier one."""
    strand: Strand = ORIGIN.strand
    guessed: bool = False
    """The history that it began with is unknown, and `base` is one against which no evidence speaks."""
    witnesses: int = 0
    """How many disks suggest that guess."""
    open_ended: bool = False
    """Nothing shows how much of it the next reign kept."""

    @property
    def leader(self) -> int | None:
        return self.term.server if self.term else None

    @property
    def supporters(self) -> frozenset[int]:
        """The quorum that established it, if its leader's log names one."""
        event = self.term.first(ev.Established) if self.term else None
        return event.supporters[0] if event and event.supporters else frozenset()

    @property
    def base(self) -> Point:
        return self.strand.parent

    @property
    def delivered(self) -> Point:
        return self.strand.at(self.commit.zxid) if self.commit else self.base

    @property
    def end(self) -> Point:
        return self.strand.at(self.last)

    def order(self) -> tuple[int, int, int]:
        """Of two reigns that nothing else tells apart, the one that got further is taken for the later."""
        return self.relapses, self.epoch, self.last if self.whole else 0

    def held(self, first: int, last: int) -> list[Piece]:
        """The surviving transactions between these zxids."""
        start = bisect_left(self.pieces, first, key=lambda piece: piece.last)
        end = bisect_right(self.pieces, last, key=lambda piece: piece.first)
        return [piece.cut(first, last) for piece in self.pieces[start:end]] if first <= last else []

    def unknown_from(self, zxid: int) -> int:
        """The first zxid from this one on whose transaction survives nowhere."""
        at = bisect_left(self.pieces, zxid, key=lambda piece: piece.last)
        while at < len(self.pieces) and self.pieces[at].first <= zxid:
            zxid, at = self.pieces[at].last + 1, at + 1
        return zxid


class Reigns:
    def __init__(self, terms: dict[int, list[Term]], disks: list[Disk]) -> None:
        self.by_epoch: dict[int, list[Reign]] = defaultdict(list)
        self.joined: dict[Term, Reign] = {}
        """The reign that a term established or was synchronized with, where that is known."""
        self._held: dict[int, list[Piece]] = defaultdict(list)
        every_term = [term for own in terms.values() for term in own]
        for term in every_term:
            self._establish(term)
        shown = [(zxid, event, term) for term in every_term for zxid, event in _zxids_shown(term) if zxid > 0]
        for zxid, event, term in shown:
            if epoch_of(zxid) not in self.by_epoch:
                self._add(epoch_of(zxid), cite(event, term.server, f"shows zxid {zxid:#x}"))
        for term in every_term:
            self._join(term)
        self._count_relapses(terms)
        self._sort_out(disks, terms)
        for disk in disks:
            self._find_preset_counters(disk)
        for zxid, _, term in shown:
            self._proposed(zxid, term.server, term)
        for disk in disks:
            for file in (file for file in disk.snapshots if file.zxid > 0):
                self.ensure(epoch_of(file.zxid), Cite(file.name, None, file.zxid, disk.server, "is named after it"))
                self._proposed(file.zxid, disk.server)

    def __iter__(self) -> Iterator[Reign]:
        return (reign for epoch in sorted(self.by_epoch) for reign in self.by_epoch[epoch])

    def of(self, held: Piece | Span) -> Reign:
        return self.by_epoch[epoch_of(held.first)][held.variant]

    def resolve(self, zxid: int, server: int | None = None, term: Term | None = None) -> Reign | None:
        """The reign that a server means by a zxid, or None if that is unknown."""
        reigns = self.by_epoch.get(epoch_of(zxid), [])
        if len(reigns) <= 1:
            return reigns[0] if reigns else None
        whole = [reign for reign in reigns if reign.whole]
        if len(whole) == 1:
            return whole[0]
        while term:
            if (joined := self.joined.get(term)) in reigns:
                return joined
            term = term.previous
        held = [piece for piece in self._held[epoch_of(zxid)] if piece.server == server]
        pieces = [piece for piece in held if piece.first <= zxid] or held[:1]
        return self.of(pieces[-1]) if pieces else None

    def point(self, zxid: int | None, server: int | None = None, term: Term | None = None) -> Point | None:
        """The history that a server means by a zxid, once reigns are linked, or None if that is unknown."""
        if zxid == 0:
            return ORIGIN
        reign = None if zxid is None else self.resolve(zxid, server, term)
        if zxid is None or reign is None or reign.strand is ORIGIN.strand or (reign.guessed and zxid < reign.first):
            return None
        return reign.strand.at(zxid)

    def holders(self, span: Span) -> frozenset[int]:
        """The servers whose transaction logs hold any of these."""
        pieces = self._held[epoch_of(span.first)]
        return frozenset(
            piece.server
            for piece in pieces
            if piece.variant == span.variant and piece.first <= span.last and span.first <= piece.last
        )

    def may_be_preset(self, piece: Piece) -> bool:
        """To test rollover, `initialZxid` makes a leader count from near the end."""
        return counter_of(piece.first) > _PRESET_ABOVE and self.of(piece).pieces[0].first == piece.first

    def pieces_of(self, spans: tuple[Span, ...]) -> Iterator[Piece]:
        for span in spans:
            yield from self.of(span).held(span.first, span.last)

    def closes(self, history: Point) -> dict[int, tuple[int, Piece]]:
        """By session, the surviving transaction of this history that closes it."""
        pieces = self.pieces_of(history.spans())
        return {session: (zxid, piece) for piece in pieces for session, zxid in piece.of_type(Op.CLOSE_SESSION)}

    def paths_of(self, spans: tuple[Span, ...], limit: int) -> tuple[str, ...]:
        """The znodes that the first `limit` surviving transactions among these change."""
        paths: dict[str, None] = {}
        try:
            for piece in self.pieces_of(spans):
                for txn in piece.cut(piece.first, piece.first + limit - 1).txns():
                    paths.update(dict.fromkeys(txn.paths))
                if (limit := limit - piece.span.count) <= 0:
                    break
        except FormatError:
            pass  # Reported where the tree is rebuilt.
        return tuple(paths)

    def ensure(self, epoch: int, sign: Cite) -> list[Reign]:
        return self.by_epoch.get(epoch) or [self._add(epoch, sign)]

    def _add(self, epoch: int, sign: Cite, term: Term | None = None, first: int | None = None) -> Reign:
        first = first or make_zxid(epoch, 1)
        reigns = self.by_epoch[epoch]
        reigns.append(Reign(epoch, len(reigns), first, first - 1, sign, term, whole=counter_of(first) == 1))
        return reigns[-1]

    def _proposed(self, zxid: int, server: int, term: Term | None = None) -> None:
        if reign := self.resolve(zxid, server, term):
            reign.last = max(reign.last, zxid)

    def _establish(self, term: Term) -> None:
        if not (event := term.first(ev.Established)):
            return
        epoch = epoch_of(event.zxid)
        for reign in self.by_epoch.get(epoch, ()):
            earlier = reign.term.first(ev.Established) if reign.term else None
            if earlier and reign.leader == term.server and _same_line(earlier.at, event.at):
                self.joined[term] = reign
                return
        self.joined[term] = self._add(epoch, cite(event, term.server, f"establishes epoch {epoch}"), term)

    def _join(self, term: Term) -> None:
        sync = term.first(ev.SyncReceived)
        epoch = _epoch_joined(term, sync) if sync else None
        if not sync or not epoch or (epoch not in self.by_epoch and term.serves_from is None):
            return
        reigns = self.ensure(epoch, cite(sync, term.server, f"joins epoch {epoch}"))
        if len(reigns) > 1:
            reigns = [reign for reign in reigns if reign.term and _offered(reign.term, term)]
        if len(reigns) == 1:
            self.joined[term] = reigns[0]

    def _count_relapses(self, terms: dict[int, list[Term]]) -> None:
        """Epochs put reigns in order, until a server's log shows one that follows a reign of no lower epoch."""
        joined = [dict.fromkeys(self.joined[term] for term in own if term in self.joined) for own in terms.values()]
        successions = [succession for reigns in joined for succession in pairwise(reigns)]
        if any(after.epoch <= before.epoch for before, after in successions):
            for before, after in successions * len(terms):
                after.relapses = max(after.relapses, before.relapses + (after.epoch <= before.epoch))

    def _sort_out(self, disks: list[Disk], terms: dict[int, list[Term]]) -> None:
        """Give every transaction on every disk to a reign, cutting pieces where their variant changes."""
        by_epoch: dict[int, list[Piece]] = defaultdict(list)
        for piece in (piece for disk in disks for piece in disk.pieces):
            by_epoch[piece.epoch].append(piece)
        parts: dict[Piece, list[Piece]] = {}
        for epoch, pieces in by_epoch.items():
            known = list(self.ensure(epoch, pieces[0].cite(pieces[0].first, f"holds a transaction of epoch {epoch}")))
            writers = {piece: self._writer(piece, terms) if len(known) > 1 else None for piece in pieces}
            pieces.sort(key=lambda piece: writers[piece] is None)
            parts |= {piece: self._place(piece, writers[piece]) for piece in pieces}
            if len(self.by_epoch[epoch]) > len(known):
                # Disks disagree. Start again with those that most others bear out, so that the odd one is the variant.
                self.by_epoch[epoch] = known
                for reign in known:
                    reign.pieces, reign.last = [], reign.first - 1
                pieces.sort(key=_quarrels(pieces).__getitem__)
                parts |= {piece: self._place(piece, writers[piece]) for piece in pieces}
        for disk in disks:
            disk.pieces = [part for piece in disk.pieces for part in parts[piece]]
            for piece in disk.pieces:
                self._held[piece.epoch].append(piece)

    def _find_preset_counters(self, disk: Disk) -> None:
        """No snapshot covers the gap before such a counter, and none that did can have been purged."""
        oldest = disk.snapshots[0].zxid if disk.snapshots else 0 if disk.directory.current_epoch else inf
        for piece in filter(self.may_be_preset, disk.pieces):
            reign = self.of(piece)
            covered = any(reign.first <= file.zxid < piece.first for file in disk.snapshots)
            if oldest < reign.first and not covered:
                reign.first = piece.first

    def _writer(self, piece: Piece, terms: dict[int, list[Term]]) -> Reign | None:
        """The reign in which its server's log says that it was written."""
        for term in reversed(terms.get(piece.server, [])):
            reign = self.joined.get(term)
            if reign and reign.epoch == piece.epoch and (term.zxid or 0) < piece.first:
                return reign
        return None

    def _place(self, piece: Piece, writer: Reign | None) -> list[Piece]:
        reigns = self.by_epoch[piece.epoch]
        size = piece.span.count
        variants = np.full(size, -1, np.int32)
        taken = np.zeros((len(reigns), size), bool)
        for reign in reigns:
            for copy in reign.held(piece.first, piece.last):
                rows = slice(copy.first - piece.first, copy.last - piece.first + 1)
                taken[reign.variant, rows] = True
                differs = copy.differences(piece.cut(copy.first, copy.last))
                if np.count_nonzero(np.diff(differs)) > _MAX_ALTERNATIONS:
                    differs[np.argmax(differs) : len(differs) - np.argmax(differs[::-1])] = True
                variants[rows][~differs] = reign.variant
        changes = np.flatnonzero((np.diff(variants) != 0) | np.diff(taken).any(axis=0)) + 1
        starts = [0, *changes.tolist()]
        # What nobody else holds belongs with its neighbours in the file.
        likely = writer or reigns[max(int(variants[np.argmax(variants >= 0)]), 0)]
        parts: list[Piece] = []
        for start, end in zip(starts, [*starts[1:], size], strict=True):
            part = piece.cut(piece.first + start, piece.first + end - 1)
            likely = reigns[variants[start]] if variants[start] >= 0 else self._adopt(part, likely)
            if parts and parts[-1].variant == likely.variant:
                part = piece.cut(parts.pop().first, part.last)
            parts.append(replace(part, variant=likely.variant))
        return parts

    def _adopt(self, part: Piece, likely: Reign) -> Reign:
        """Give transactions that match no known copy to a reign that has none under their zxids."""
        others = [reign for reign in self.by_epoch[part.epoch] if reign.term or reign.last == part.first - 1]
        free = (reign for reign in [likely, *others] if not reign.held(part.first, part.last))
        reign = next(free, None) or self._add(part.epoch, part.cite(part.first, "holds another"), first=part.first)
        insort(reign.pieces, replace(part, variant=reign.variant), key=lambda piece: piece.first)
        reign.last = max(reign.last, part.last)
        return reign


def _same_line(a: ev.Line, b: ev.Line) -> bool:
    """One line, handed over in two files."""
    return a.time is not None and (a.time, a.text) == (b.time, b.text)


def _quarrels(pieces: list[Piece]) -> dict[Piece, int]:
    """With how many other pieces each one disagrees."""
    count = dict.fromkeys(pieces, 0)
    overlapping: list[Piece] = []
    for piece in sorted(pieces, key=lambda piece: piece.first):
        overlapping = [other for other in overlapping if other.last >= piece.first]
        for other in overlapping:
            if other.cut(piece.first, piece.last).differences(piece.cut(piece.first, other.last)).any():
                count[other] += 1
                count[piece] += 1
        overlapping.append(piece)
    return count


def _epoch_joined(term: Term, sync: ev.SyncReceived) -> int | None:
    """Most releases do not log a learner's epoch. A live proposal has it, and so has the server's next vote."""
    if adopted := term.first(ev.CurrentEpochSet):
        return adopted.epoch
    # Only what follows a TRUNC may be both beyond the zxid that it names and of an earlier epoch.
    catching_up = sync.mode == "trunc" or sync.zxid is None
    since = term.while_serving() if catching_up else term.events[term.index(ev.SyncReceived) :]
    kinds = (ev.ProposalSkipped,) if catching_up else (ev.ProposalSkipped, ev.TxnLogCreated)
    for event in since:
        if isinstance(event, kinds) and event.zxid > (sync.zxid or 0):
            return epoch_of(event.zxid)
    before, after = term.current_epoch, term.next.current_epoch if term.next else None
    if after is not None and after >= max(before or 0, epoch_of(sync.zxid or 0)):
        return after if term.serves_from is not None or (before is not None and after > before) else None
    return None


def _offered(leader: Term, learner: Term) -> bool:
    return any(
        (offer.learner, offer.peer_last_zxid) == (learner.server, learner.zxid) for offer in leader.all(ev.SyncStarted)
    )


def _zxids_shown(term: Term) -> Iterator[tuple[int, ev.Event]]:
    """The zxids that a server logs as its own, or as a learner's. Votes are only hearsay."""
    for kind in _NAMING:
        for event in term.all(kind):
            if event.zxid is not None:
                yield event.zxid, event
    for offer in term.all(ev.SyncStarted):
        yield offer.max_committed, offer
        yield offer.peer_last_zxid, offer


_NAMING: tuple[
    type[ev.ElectionStarted | ev.DatabaseLoaded | ev.SnapshotWritten | ev.TxnLogCreated | ev.SyncReceived]
    | type[ev.ProposalSkipped | ev.Request | ev.DigestMismatch],
    ...,
] = (
    ev.ElectionStarted,
    ev.DatabaseLoaded,
    ev.SnapshotWritten,
    ev.TxnLogCreated,
    ev.SyncReceived,
    ev.ProposalSkipped,
    ev.DigestMismatch,
    ev.Proposed,
    ev.Committed,
)

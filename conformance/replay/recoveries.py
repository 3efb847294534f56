"""What a server's log says about loading its disk: the snapshots that it did without, and the digests that differed."""

from collections.abc import Iterator

from conformance.evidence import events as ev
from conformance.replay.terms import Term


def digest_mismatches(terms: list[Term]) -> Iterator[ev.DigestMismatch]:
    """Those that show a wrong tree, the first of each term.

    A fuzzy snapshot may hold part of the transaction after the one whose digest it stores. A healthy server then logs
    a mismatch at exactly that zxid, and the next transaction mends the tree.
    """
    stored = None
    for term in terms:
        mismatches = term.all(ev.DigestMismatch)
        fuzzy = {stored, *(event.zxid for event in term.all(ev.SnapshotDigest))}
        if mismatches and _may_follow_a_lost_digest(term):
            fuzzy.add(mismatches[0].zxid)
        yield from [event for event in mismatches if event.zxid not in fuzzy][:1]
        stored = next((event.zxid for event in reversed(term.all(ev.SnapshotDigest))), stored)


def _may_follow_a_lost_digest(term: Term) -> bool:
    """Whether its first mismatch came while loading, and the line that gives the snapshot's digest may be missing."""
    at = term.index(ev.DigestMismatch)
    before, after = term.events[at - 1 : at], term.events[at + 1 : at + 2]
    if any(isinstance(event, ev.SnapshotDigest) for event in before):
        return False
    loading = at < term.index(ev.RoleTaken, ev.SessionCommitted, ev.TxnLogCreated) or any(
        isinstance(event, ev.SnapshotRead | ev.TxnsLoaded | ev.DatabaseLoaded) for event in before + after
    )
    # A transaction's mismatch is logged twice, and a snapshot's once.
    return loading and (term.patchy or ev.SnapshotRead not in term.kinds or len(term.kinds[ev.DigestMismatch]) == 1)


def snapshots_passed_over(terms: list[Term]) -> dict[int, bool]:
    """The snapshots that a server started without, each with whether it tried to read it. A SNAP makes up for all."""
    written: set[int] = set()
    passed: dict[int, bool] = {}
    for term in terms:
        loading = term.events[: term.index(ev.RoleTaken)] if term.opening == "start" and not term.patchy else []
        if read := [event.zxid for event in loading if isinstance(event, ev.SnapshotRead)]:
            passed |= {zxid: zxid in read for zxid in (*written, *read) if zxid > read[-1]}
            written.clear()
            passed.pop(read[-1], None)
        if term.opening == "unseen" or any(sync.mode == "snap" for sync in term.all(ev.SyncReceived)):
            written, passed = set(), {}
        for event in term.all(ev.SnapshotWritten):
            written.add(event.zxid)
            passed.pop(event.zxid, None)
    return passed

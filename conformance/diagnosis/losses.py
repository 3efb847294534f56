"""Why a leader began without committed transactions.

A quorum had logged them, and it shares a server with the quorum that established the next epoch. So either the two did
not go by one member list, or one of the founders came without what it once had. Each signature looks for how, in what
that founder did between the two epochs.
"""

from collections.abc import Iterator
from typing import NamedTuple

from conformance.diagnosis import releases
from conformance.diagnosis.answers import Cause
from conformance.diagnosis.courses import Courses
from conformance.diagnosis.obstacles import disagreement
from conformance.diagnosis.timeline import founders
from conformance.evidence import events as ev
from conformance.replay.notes import cite, listed, who
from conformance.replay.reigns import Reign
from conformance.replay.result import Cite, Span
from conformance.replay.terms import Term, every
from refimpl.zab.zxid import epoch_of


class Handover(NamedTuple):
    courses: Courses
    lost: Span
    before: Reign
    heir: Reign
    ways: dict[int, list[Term]]
    """Each founder's terms, from its last service in `before` or earlier up to its first in `heir`."""


def causes_of_loss(courses: Courses, lost: Span) -> list[Cause]:
    handover = _handover(courses, lost)
    if not handover:
        return []
    signatures = (_split, _departed, _truncated_ack, _emptied, _shortened, _outvoted)
    return next((causes for signature in signatures if (causes := list(signature(handover)))), [])


def _handover(courses: Courses, lost: Span) -> Handover | None:
    before = next((r for r in courses.reigns if (r.epoch, r.variant) == (epoch_of(lost.first), lost.variant)), None)
    later = courses.reigns[courses.reigns.index(before) + 1 :] if before else []
    heir = next((r for r in later if before and not r.base.includes(before.strand.at(lost.last))), None)
    if not before or not heir:
        return None
    ways = {}
    for server in sorted(founders(heir) & courses.in_reign[heir].keys()):
        stints = courses.in_reign[heir][server][:1]
        while (earlier := stints[-1].previous) and not (earlier.reign and earlier.reign.order() <= before.order()):
            stints.append(earlier)
        last_service = [earlier.term] if earlier and earlier.term else []
        ways[server] = last_service + [term for stint in reversed(stints) for term in stint.terms]
    return Handover(courses, lost, before, heir, ways)


def _split(handover: Handover) -> Iterator[Cause]:
    run, before, heir = handover.courses.run, handover.before, handover.heir
    lists = disagreement(run)
    old = run.members.configured.get(before.leader) if before.leader is not None else None
    if lists and old and heir.term and not run.members.reconfigs and old.is_quorum(old.voters - founders(heir)):
        summary = (
            f"{lists.summary} So {listed(founders(heir))} could establish epoch {heir.epoch} without any quorum of"
            f" {who(before.leader)}'s list."
        )
        yield Cause("member-lists", summary, (heir.sign, before.sign), tuple(sorted(founders(heir))))


def _departed(handover: Handover) -> Iterator[Cause]:
    mended = {term for way in handover.ways.values() for term in _up_to_last_service(handover, way)}
    for term in (term for way in handover.ways.values() for term in way):
        for departure in handover.courses.departures(term.events):
            story = f"{departure.summary} It then helped to establish epoch {handover.heir.epoch}."
            if departure.action == "AdoptEpochEarly":
                yield from _adopted_early(handover.courses, term, story, departure.evidence)
            elif term in mended:
                continue
            elif departure.action == "LoseDisk":
                yield Cause("wiped-disk", f"A wiped disk. {story}", departure.evidence, (term.server,))
            elif not _may_be_unlogged_diff(handover.courses, term):
                yield Cause("restored-disk", f"A restored disk. {story}", departure.evidence, (term.server,))


def _up_to_last_service(handover: Handover, way: list[Term]) -> list[Term]:
    """A finished sync with a leader from before the loss makes up for whatever had become of its disk."""
    for end, term in reversed(list(enumerate(way, 1))):
        reign = handover.courses.run.reigns.joined.get(term)
        if term.serves_from is not None and reign and reign.order() < handover.heir.order():
            return way[:end]
    return []


def _may_be_unlogged_diff(courses: Courses, term: Term) -> bool:
    """Older releases go back to before their last DIFF with no help from an operator."""
    synced = term.previous
    sync = synced.first(ev.SyncReceived) if synced else None
    if not synced or not sync or sync.mode != "diff" or (term.zxid or 0) < (synced.zxid or 0):
        return False
    release = courses.releases.get(synced)
    return release is None or releases.EPOCH_BEFORE_DIFF.affects(release)


def _adopted_early(courses: Courses, term: Term, story: str, evidence: tuple[Cite, ...]) -> Iterator[Cause]:
    """The early epoch alone lets it win an election. An early ack also lets its leader serve what only it has."""
    adopted = courses.run.reigns.by_epoch.get(term.next.current_epoch or 0, []) if term.next else []
    acked = term.serves_from is not None or any(term.server in founders(reign) for reign in adopted)
    bugs = (releases.DIFF_IN_MEMORY, releases.DIFF_ONLY_QUEUED) if acked else (releases.EPOCH_BEFORE_DIFF,)
    story += " It had acknowledged that sync." * acked
    return filter(None, (bug.cause(courses.releases.get(term), term.server, story, *evidence) for bug in bugs))


def _truncated_ack(handover: Handover) -> Iterator[Cause]:
    """The very leader that went on to commit them had a founder truncate them."""
    lost, leader = handover.lost, handover.before.term
    offered = {(offer.learner, offer.peer_last_zxid) for offer in leader.all(ev.SyncStarted)} if leader else set()
    for term in (term for way in handover.ways.values() for term in way):
        sync = term.first(ev.SyncReceived)
        cut = sync and sync.mode == "trunc" and (sync.zxid or 0) < lost.first <= (term.zxid or 0)
        if sync and cut and leader and (term.server, term.zxid) in offered and term.serves_from is None:
            story = (
                f"Server {term.server} logged {lost.first:#x}, rejoined the same leader and was told to truncate it."
                " The leader kept its ack, and the sync broke off before it was logged again."
            )
            release = handover.courses.releases.get(leader)
            if cause := releases.STALE_ACK.cause(release, term.server, story, cite(sync, term.server, "truncates")):
                yield cause


def _precedes_loss(handover: Handover, term: Term) -> bool:
    """Whether it was a term of the epoch whose commits were lost, or of an earlier one."""
    reign = handover.courses.run.reigns.joined.get(term)
    return reign is not None and reign.order() <= handover.before.order()


def _emptied(handover: Handover) -> Iterator[Cause]:
    """A container's log is often wiped along with its disk, so only a leader's log shows that it had data."""
    courses = handover.courses
    leaders = [reign.term for reign in courses.reigns[: courses.reigns.index(handover.before) + 1] if reign.term]
    had_data = {term.server for term in leaders} | {offer.learner for offer in every(leaders, ev.SyncStarted)}
    for server, way in handover.ways.items():
        since = way[1:] if _precedes_loss(handover, way[0]) else way
        created = next((term.first(ev.EpochFileCreated) for term in since if term.fresh), None)
        if created and server in had_data and not way[-1].zxid:
            summary = (
                f"A wiped disk. Server {server} started on an empty data directory, though it had had data, and then"
                f" helped to establish epoch {handover.heir.epoch}."
            )
            yield Cause("wiped-disk", summary, (cite(created, server, "starts"),), (server,))


def _shortened(handover: Handover) -> Iterator[Cause]:
    """With no sync in between, only its disk can have changed. A restored copy and a lost tail look the same."""
    run, ways = handover.courses.run, handover.ways
    if ways.keys() != founders(handover.heir) or any(every(way[1:-1], ev.SyncReceived) for way in ways.values()):
        return
    if not all(_precedes_loss(handover, way[0]) for way in ways.values()):
        return
    voted = {server: way for server, way in ways.items() if run.reigns.joined[way[0]] is handover.before}
    restarts = {server: term for server, way in voted.items() for term in way[1:] if term.opening == "start"}
    commits = {server: every(way[:1], ev.SessionCommitted) for server, way in ways.items()}
    shown = {
        server: max((zxid for event in events for _, zxid in run.sessions.get(event.session, ())), default=0)
        for server, events in commits.items()
    }
    proven = [server for server, term in restarts.items() if term.zxid is not None and term.zxid < shown[server]]
    suspects = proven or (list(restarts) if restarts.keys() == voted.keys() else [])
    if not suspects:
        return
    configs = [file for server in run.evidence.servers if server.id in suspects for file in server.configs]
    unsynced = any(file.settings.get("forceSync") == "no" for file in configs if file.kind == "static")
    how = (
        "forceSync=no lets a power failure drop acknowledged writes."
        if unsynced
        else "The data was restored from an older copy, or the disk lost writes that it had reported as synced."
    )
    names = listed(suspects) if proven or len(suspects) == 1 else f"at least one of {listed(suspects)}"
    summary = f"A disk went back in time: {names} restarted with less than it had logged. {how}"
    evidence = tuple(cite(restarts[server].outset, server, "restarts") for server in suspects)
    yield Cause("disk-went-back", summary, evidence, tuple(suspects))


def _outvoted(handover: Handover) -> Iterator[Cause]:
    """A standalone server was its own quorum, which an ensemble's need not meet."""
    heir = handover.heir
    if handover.before.epoch != 0 or not founders(heir):
        return
    wrote = (term for term in handover.courses.run.every_term() if ev.TxnLogCreated in term.kinds)
    alone = {term.server: started for term in wrote if (started := term.first(ev.StandaloneStarted))}
    for server in sorted(alone.keys() - founders(heir)):
        summary = (
            f"A standalone server was outvoted. Server {server} had run alone, and {listed(founders(heir))}"
            f" established epoch {heir.epoch} without it or its data."
        )
        yield Cause("outvoted", summary, (cite(alone[server], server, "starts alone"), heir.sign), (server,))

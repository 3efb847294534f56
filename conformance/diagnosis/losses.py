"""Why a leader began without committed transactions.

A quorum had logged them, and it shares a server with the quorum that established the next epoch. So either the two did
not go by one member list, or one of the founders came without what it once had. Each signature looks for how, in what
that founder did between the two epochs.
"""

from collections.abc import Iterator
from typing import NamedTuple

from conformance.diagnosis import releases
from conformance.diagnosis.answers import Cause
from conformance.diagnosis.courses import Courses, every
from conformance.diagnosis.obstacles import disagreement
from conformance.diagnosis.timeline import founders
from conformance.evidence import events as ev
from conformance.replay.lineage import epoch_of
from conformance.replay.notes import cite, listed, who
from conformance.replay.reigns import Reign
from conformance.replay.result import Departure, Result, Span
from conformance.replay.terms import Term


class Handover(NamedTuple):
    courses: Courses
    lost: Span
    before: Reign
    heir: Reign
    ways: dict[int, list[Term]]
    """Each founder's terms, from its last service in `before` or earlier up to its first in `heir`."""


def causes_of_loss(courses: Courses, result: Result, lost: Span) -> list[Cause]:
    handover = _handover(courses, lost)
    if not handover:
        return []
    departed = [cause for each in result.departures if (cause := _departed(handover, each))]
    return (
        [*_split(handover)]
        or departed
        or [*_truncated_ack(handover)]
        or [*_emptied(handover)]
        or [*_shortened(handover)]
    )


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


def _departed(handover: Handover, departure: Departure) -> Cause | None:
    line = departure.evidence[0].file, departure.evidence[0].line
    way = handover.ways.get(departure.server, [])
    term = next((term for term in way if any((e.at.file, e.at.number) == line for e in term.events)), None)
    if not term:
        return None
    story = f"{departure.summary} It then helped to establish epoch {handover.heir.epoch}."
    if departure.action != "AdoptEpochEarly":
        return Cause(
            "wiped-disk" if departure.action == "LoseDisk" else "restored-disk",
            f"{'A wiped' if departure.action == 'LoseDisk' else 'A restored'} disk. {story}",
            departure.evidence,
            (departure.server,),
        )
    courses = handover.courses
    adopted = term.next.current_epoch if term.next else None
    counted = any(departure.server in founders(reign) for reign in courses.run.reigns.by_epoch.get(adopted or 0, ()))
    bugs = (releases.DIFF_IN_MEMORY, releases.DIFF_ONLY_QUEUED) if counted else (releases.EPOCH_BEFORE_DIFF,)
    story += " Its leader had counted its ack of that sync." * counted
    matches = (bug.cause(courses.releases.get(term), departure.server, story, *departure.evidence) for bug in bugs)
    return next(filter(None, matches), None)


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


def _emptied(handover: Handover) -> Iterator[Cause]:
    """A container's log is often wiped along with its disk, so only a leader's log shows that it had data."""
    courses = handover.courses
    leaders = [reign.term for reign in courses.reigns[: courses.reigns.index(handover.before) + 1] if reign.term]
    had_data = {term.server for term in leaders} | {offer.learner for offer in every(leaders, ev.SyncStarted)}
    for server, way in handover.ways.items():
        created = way[0].first(ev.EpochFileCreated)
        if created and way[0].fresh and server in had_data and not courses.in_reign[handover.heir][server][0].previous:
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
    restarts = {server: term for server, way in ways.items() for term in way[1:] if term.opening == "start"}
    commits = {server: every(way[:1], ev.SessionCommitted) for server, way in ways.items()}
    shown = {
        server: max((zxid for event in events for _, zxid in run.sessions.get(event.session, ())), default=0)
        for server, events in commits.items()
    }
    proven = [server for server, term in restarts.items() if term.zxid is not None and term.zxid < shown[server]]
    suspects = proven or (list(restarts) if restarts.keys() == ways.keys() else [])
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
    starts = (restarts[server].first(ev.ElectionStarted) or restarts[server].events[0] for server in suspects)
    evidence = tuple(cite(event, server, "restarts") for server, event in zip(suspects, starts, strict=True))
    yield Cause("shortened-log" if unsynced else "restored-disk", summary, evidence, tuple(suspects))

"""Each server's log as a course of stints: a wait, and the term of service that ends it.

Clocks differ between servers, so a duration is only ever taken between two lines of one server.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from conformance.evidence import events as ev
from conformance.evidence.model import Server
from conformance.replay.reigns import Reign
from conformance.replay.result import Departure
from conformance.replay.run import Run
from conformance.replay.splitting import split
from conformance.replay.terms import Term, every, grouped

_LEAVING = (ev.LeaderLost, ev.LeaderStopped, ev.LearnerStopped, ev.LeaderDisconnected)
_SEEKING = {ev.ProcessStarted, ev.ElectionStarted, ev.ElectionTimedOut, ev.RoleTaken, ev.StartRefused}


@dataclass(eq=False)
class Stint:
    server: int
    waiting: list[Term] = field(default_factory=list)
    """The terms before `term`, in which it did not get to serve."""
    term: Term | None = None
    """None if its log ends, or breaks off, first."""
    reign: Reign | None = None
    previous: "Stint | None" = field(default=None, repr=False)
    """Unless lines may be missing in between."""

    @property
    def terms(self) -> list[Term]:
        return [*self.waiting, self.term] if self.term else self.waiting

    @property
    def failed(self) -> list[Term]:
        """The terms in which it took a role and lost it again before it served."""
        return [term for term in self.waiting if term.role and (term.next or logs_leaving(term))]


class Courses:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.reigns = sorted((reign for reign in run.reigns if reign.whole), key=Reign.order)
        self._offers: dict[tuple[int, int | None], list[Reign]] = defaultdict(list)
        for reign in self.reigns:
            offers = reign.term.all(ev.SyncStarted) if reign.term else []
            for key in {(offer.learner, offer.peer_last_zxid) for offer in offers}:
                self._offers[key].append(reign)
        self.releases: dict[Term, str] = {}
        self._departures = {(each.evidence[0].file, each.evidence[0].line): each for each in run.notes.departures}
        logs = [(server, run.terms[server.id]) for server in run.evidence.servers]
        logs += [(server, split(server)) for server in run.evidence.unassigned]
        self.logs = [list(self._stints(server, terms)) for server, terms in logs if terms]
        """One list for each server, or fragment of an unknown one."""
        self.in_reign: dict[Reign | None, dict[int, list[Stint]]] = defaultdict(dict)
        for stint in (stint for stints in self.logs for stint in stints):
            self.in_reign[stint.reign].setdefault(stint.server, []).append(stint)

    def departures(self, events: Iterable[ev.Event]) -> list[Departure]:
        """Those that happen at any of these events."""
        lines = dict.fromkeys((event.at.file, event.at.number) for event in events) if self._departures else {}
        return [self._departures[line] for line in lines if line in self._departures]

    def _stints(self, server: Server, terms: list[Term]) -> Iterator[Stint]:
        for life in grouped(terms, by=("start", "unseen")):
            named = [event.version for event in every(life, ev.Release)]
            if named or len(server.releases) == 1:
                self.releases |= dict.fromkeys(life, (named or server.releases)[0])
        wordy = any(ev.NewLeaderReceived in term.kinds or ev.PhaseChanged in term.kinds for term in terms)
        stint = Stint(server.id)
        for term in terms:
            if term.opening == "unseen":
                yield from [stint] if stint.waiting else []
                stint = Stint(server.id)
            if _served(term, self.releases.get(term, "3.4.").startswith("3.4.") and not wordy):
                stint.term, stint.reign = term, self.run.reigns.joined.get(term) or self._offered_by(term)
                yield stint
                stint = Stint(server.id, previous=stint)
            else:
                stint.waiting.append(term)
        yield from [stint] if stint.waiting else []

    def _offered_by(self, term: Term) -> Reign | None:
        """A learner that saw no write does not show its epoch, but only one leader may have synchronized it."""
        epoch = term.current_epoch
        if epoch is None or ev.SyncReceived not in term.kinds:
            return None
        possible = [reign for reign in self._offers.get((term.server, term.zxid), [])[-3:] if reign.epoch >= epoch]
        later = [reign for reign in possible if reign.epoch > epoch] or possible
        return later[0] if len(later) == 1 else None


def _served(term: Term, terse: bool) -> bool:
    """A `terse` learner (3.4) does not log the end of its sync."""
    if term.standalone:
        return ev.StartRefused not in term.kinds
    if term.serves_from is not None or (terse and ev.SyncReceived in term.kinds):
        return True
    in_mid_service = term.opening == "unseen" and not term.kinds.keys() & _SEEKING
    return in_mid_service and bool(term.kinds.keys() & {ev.SessionCommitted, ev.SessionEstablished, *_LEAVING})


def first_in_service(term: Term) -> ev.Event:
    return (
        term.events[term.serves_from] if term.serves_from is not None else term.first(ev.SyncReceived) or term.events[0]
    )


def logs_leaving(term: Term) -> bool:
    return term.index(*_LEAVING) < len(term.events)


def last_in_service(term: Term) -> ev.Event:
    return term.events[min(term.index(*_LEAVING), len(term.events) - 1)]


def duration(elapsed: float) -> str:
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if elapsed >= 2 * size:
            return f"{elapsed / size:.0f} {unit}"
    return f"{elapsed:.0f} s" if elapsed >= 10 else f"{elapsed:.1f} s" if elapsed >= 0.1 else f"{elapsed * 1000:.0f} ms"

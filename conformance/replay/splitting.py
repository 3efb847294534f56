"""A server's log cut into terms, and the signs that lines are missing from it with nothing to mark where.

Lost lines can make two terms look like one, or hide an election. So a log is trusted to be whole only if its lines fit
together: in their order, in the role that they speak of, in their rounds and epochs, and in their times. A false sign
accuses nobody, but nothing is concluded from the order of that log's lines.
"""

from math import inf

from conformance.evidence import events as ev
from conformance.evidence.model import Server
from conformance.replay.terms import SYNC_STEPS, Opening, Term, seconds
from refimpl.zab.zxid import epoch_of

_ONCE = {*SYNC_STEPS, ev.Established}
"""A second of these shows that the lines which began another term are missing."""
_BOUNDARIES = {ev.Gap, ev.ProcessStarted, ev.RoleTaken, ev.ElectionStarted, *_ONCE}
_OF_A_LEARNER = (ev.LeaderConnected, ev.LeaderLost, ev.LeaderDisconnected)
"""Each comes at most once in a learner's term, and in no other."""
_LOGGING_DELAY = 0.5
"""Seconds that may pass between reading the clock and logging what it said."""


def split(server: Server) -> list[Term]:
    terms = [Term(server.id, "unseen", 0)]
    for position, event in enumerate(server.events):
        term, kind = terms[-1], type(event)
        if kind in _BOUNDARIES and (opening := _opens_another(term, event)):
            terms.append(Term(server.id, opening, position))
            if opening != "unseen" and term.events:
                term.next, terms[-1].previous = terms[-1], term
            term = terms[-1]
        if isinstance(event, ev.RoleTaken):
            term.looking |= event.role == "looking"
            term.role = None if event.role == "looking" else event
        term.kinds.setdefault(kind, []).append(len(term.events))
        term.events.append(event)
    terms = [term for term in terms if term.events]
    patchy = _has_lost_lines(terms, server.releases)
    for term in terms:
        term.patchy = patchy
    return terms


def _opens_another(term: Term, event: ev.Event) -> Opening | None:
    match event:
        case ev.Gap():
            return "unseen"
        case ev.ProcessStarted() if term.kinds.keys() != {ev.ProcessStarted, ev.StandaloneStarted}:
            return "start"
        case ev.RoleTaken(role=role) if term.role or (role == "looking" and term.looking):
            return "leave"
        case ev.RoleTaken(role="looking") if term.opening == "unseen" and term.events:
            return "leave"
        case ev.RoleTaken() if term.opening == "unseen" and not (term.looking or ev.ElectionStarted in term.kinds):
            return "unseen"  # After a reconfig, one role follows another with no election.
        case ev.RoleTaken() | ev.ElectionStarted() if not _ONCE.isdisjoint(term.kinds):
            return "unseen"
        case ev.ElectionStarted() if term.role or ev.ElectionStarted in term.kinds:
            return "unseen"
        case _ if type(event) in _ONCE and type(event) in term.kinds:
            return "unseen"
        case ev.SyncReceived() if term.leads:
            return "unseen"
        case ev.Established() if (term.role and not term.leads) or ev.SyncReceived in term.kinds:
            return "unseen"
    return None


def _has_lost_lines(terms: list[Term], releases: tuple[str, ...]) -> bool:
    signs = [_has_strays, _stands_twice, _outlives_its_epoch, _begins_anew_unseen]
    if releases and not any(release.startswith("3.5.") for release in releases):  # 3.5 times an election from its end.
        signs.append(_outlasts_its_election)
    return (
        any(map(_lacks_a_step, terms, [None, *terms]))
        or any(sign(term) for term in terms for sign in signs)
        or _skips_a_round(terms)
    )


def _lacks_a_step(term: Term, before: Term | None) -> bool:
    """Every term logs LOOKING, then the election, then its role, unless the process is killed or a log is cut."""
    elected = ev.ElectionStarted in term.kinds
    if (elected or term.looking or term.opening != "unseen") and not term.role and not _ONCE.isdisjoint(term.kinds):
        return True
    if term.opening == "unseen":
        begun = before is not None and (before.opening != "unseen" or before.role or ev.ElectionStarted in before.kinds)
        return bool(begun) and ev.Gap not in term.kinds
    went_on = term.role is not None or (term.next is not None and term.next.opening == "leave")
    return term.looking != elected and (elected or went_on)


def _has_strays(term: Term) -> bool:
    """Whether it has lines of a role that it did not take, or of a later start."""
    if term.index(ev.RoleTaken) < max(term.kinds.get(ev.PeerStarted, [0])):
        return True
    if term.opening == "unseen" and not (term.role or term.looking or ev.ElectionStarted in term.kinds):
        return False  # The log begins within it.
    role = term.role.role if term.role else None
    took = [event.role for event in term.all(ev.ElectionTook)]
    discovered = [event.role for event in term.all(ev.PhaseChanged) if event.phase == "discovery"]
    learning = (*_OF_A_LEARNER, ev.NewLeaderReceived, ev.UpToDateReceived, ev.ProposalSkipped)
    foreign = {"leading": learning, None: (*_OF_A_LEARNER, ev.LeaderStopped)}.get(role, (ev.LeaderStopped,))
    return (
        any(roles not in ([], [role]) for roles in (took, discovered))
        or any(kind in term.kinds for kind in foreign)
        or any(len(term.kinds.get(kind, ())) > 1 for kind in _OF_A_LEARNER)
    )


def _stands_twice(term: Term) -> bool:
    """Whether it votes for itself as another election would have it. Nonsense is left for `votes` to refuse."""
    election = term.first(ev.ElectionStarted)
    firsts: dict[tuple[int, int], ev.VoteReceived] = {}  # It may pass on a vote for what it had before a wipe.
    for vote in term.all(ev.VoteReceived):
        if vote.leader == term.server and epoch_of(vote.zxid) <= vote.peer_epoch:
            firsts.setdefault((vote.peer_epoch, vote.zxid), vote)
    own = [vote for vote in firsts.values() if vote.sender == term.server and vote.sender_role == "looking"]
    return len(own) > 1 or any(election and vote.zxid != election.zxid for vote in own)


def _outlives_its_epoch(term: Term) -> bool:
    """Whether it comes to hold a zxid of a later epoch than the one that it began to serve in."""
    live = (event for event in term.while_serving() if isinstance(event, ev.Established | ev.ProposalSkipped))
    if not (first := next(live, None)):
        return False
    later = [event.zxid for event in term.all(ev.TxnLogCreated)]
    later += [term.next.zxid or 0] if term.next and term.next.opening == "leave" else []
    return epoch_of(max(later, default=0)) > epoch_of(first.zxid)


def _begins_anew_unseen(term: Term) -> bool:
    """Short of a restart, only a new member list breaks off or skips an election, or opens its port again."""
    before = term.previous
    if not before or term.opening != "leave" or any(ev.ElectionRestarted in each.kinds for each in (before, term)):
        return False
    if term.role and not term.looking and not before.noticed(ev.Kind.RECONFIG):
        return True
    return ev.Listening in term.kinds or (ev.ElectionStarted in before.kinds and not before.role)


def _outlasts_its_election(term: Term) -> bool:
    """Whether the election that gave it its role began later than the one that it shows."""
    election, took = term.first(ev.ElectionStarted), term.first(ev.ElectionTook)
    return bool(election and took and (seconds(election, took) or 0) > took.millis / 1000 + _LOGGING_DELAY)


def _skips_a_round(terms: list[Term]) -> bool:
    """A server's round is 0 at its start, and rises only by one for each election or to a round that it has heard."""
    highest = inf
    for term in terms:
        if term.opening != "leave":
            highest = 0 if term.opening == "start" else inf
        highest += ev.ElectionStarted in term.kinds
        if term.own_vote and term.own_vote.round > highest:
            return True
        highest = max([highest, *(vote.round for vote in term.all(ev.VoteReceived) if vote.my_role == "looking")])
    return False

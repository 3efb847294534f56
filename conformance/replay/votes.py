"""Each vote that a server received, joined with its sending.

The sender must have been able to cast it. That can be denied only if the sender's log covers the moment, and clocks
cannot tell: it takes a chain of syncs from a start of the sender to the receipt, and another from there to the end of
the sender's log.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache
from math import inf
from typing import NamedTuple

from conformance.evidence import events as ev
from conformance.replay.elections import Elections, vote_of
from conformance.replay.notes import listed, who
from conformance.replay.reigns import Reign
from conformance.replay.rules import Refused, pair
from conformance.replay.run import Run
from conformance.replay.terms import Term, every, grouped
from refimpl.zab.zxid import epoch_of

Vote = ev.VoteReceived | ev.VoteSent
Logged = tuple[Term, int, int, Vote]
"""A vote, after the term that logs it, its position in that log, and its sender."""
_ALLOWED = "A server votes for itself with its own epoch and zxid, or passes on a better vote that it has received."


class Cause(NamedTuple):
    """An event of one server that came before an event of another, each by its position in its log."""

    server: int
    position: int
    other: int
    effect: int


def judge_votes(run: Run, elections: Elections) -> None:
    causes = _Causes(run)
    accepted = [disk.directory.accepted_epoch.epoch for disk in run.disks if disk.directory.accepted_epoch]
    ceiling = max([*run.reigns.by_epoch, *accepted, *elections.epochs.values()], default=0)
    senders = {server: _Sender(run, elections, server, ceiling) for server in run.terms}
    on_disk = {disk.server for disk in run.disks if disk.directory.accepted_epoch}
    served = {term.server: term.position + term.serves_from for term in run.every_term() if term.serves_from}
    impossible = list(_impossible(run, senders))
    borne_out = _borne_out(run, senders, impossible) if impossible else set()
    for logged in impossible:
        term, position, sender, vote = logged
        from_no_epoch = max(vote.peer_epoch, epoch_of(vote.zxid)) > ceiling and {sender, vote.leader} <= on_disk
        covered = causes.covers(sender, term.server, position)
        lines_lost = (vote.leader, vote.zxid) in borne_out or _of_an_unlogged_epoch(run, senders[sender], vote)
        if covered and not from_no_epoch and lines_lost:
            what = f"The log of {who(sender)} does not explain a vote of its own that other lines bear out."
            run.notes.leave_open(what, f"the whole log of {who(sender)}", decisive=True)
        elif covered and not from_no_epoch and _may_be_passed_on(run, causes, senders[sender], logged):
            what = f"The log of {who(sender)} does not show it hearing a vote for {who(vote.leader)} that it passed on."
            run.notes.leave_open(what, f"the whole logs of {listed({sender, vote.leader})}", decisive=True)
        # The other servers' files may just be older than this log, unless it goes on to serve in one of their epochs.
        elif covered or (from_no_epoch and position < served.get(term.server, 0)):
            deed = (
                f"logged a vote from {who(sender)} for {who(vote.leader)}, with epoch {vote.peer_epoch} and zxid"
                f" {vote.zxid:#x}, which {who(sender)} could not have cast"
            )
            run.notes.refuse(term, vote, deed, _ALLOWED, *run.terms[sender][:1])
        elif from_no_epoch:
            what = f"{who(term.server).capitalize()} heard of an epoch after {ceiling}, which no server's files reach."
            run.notes.leave_open(what, "the servers' newest logs and data directories", decisive=True)


def _borne_out(run: Run, senders: dict[int, "_Sender"], impossible: list[Logged]) -> set[tuple[int, int]]:
    """The unexplained candidates, with their zxids, that show on two links, won the vote's epoch, or were synced."""

    def unlogged(candidate: int, zxid: int) -> bool:
        return candidate in senders and zxid not in senders[candidate].epochs_with

    unexplained = impossible + [each for each in _votes(run) if unlogged(each[-1].leader, each[-1].zxid)]
    links = {(vote.leader, vote.zxid, sender, term.server) for term, _, sender, vote in unexplained}
    repeated = {candidate for candidate, count in Counter(link[:2] for link in links).items() if count > 1}
    offers = {(offer.learner, offer.peer_last_zxid) for offer in every(list(run.every_term()), ev.SyncStarted)}
    winners = {(reign.term.server, reign.term.zxid or 0, reign.epoch) for reign in run.reigns if reign.term}
    won = {(vote.leader, vote.zxid) for *_, vote in impossible if (vote.leader, vote.zxid, vote.peer_epoch) in winners}
    return repeated | won | {offer for offer in offers if unlogged(*offer)}


def _of_an_unlogged_epoch(run: Run, sender: "_Sender", vote: Vote) -> bool:
    """Whether it has a role in an epoch that did take place, though neither its log nor any leader's shows that."""
    settled = isinstance(vote, ev.VoteReceived) and vote.sender_role != "looking"
    reigns = run.reigns.by_epoch.get(vote.peer_epoch, [])
    return settled and vote.peer_epoch not in sender.epochs and any(not reign.term for reign in reigns[:1])


def _may_be_passed_on(run: Run, causes: "_Causes", sender: "_Sender", logged: Logged) -> bool:
    """Whether one lost line would explain it, and the candidate's log cannot deny that it stood so."""
    term, position, _, vote = logged
    if vote.leader == sender.server or vote.leader not in run.rules.servers:
        return False
    terms = run.terms.get(vote.leader)
    denied = terms and not terms[0].patchy and causes.covers(vote.leader, term.server, position)
    return not denied and sender.would_adopt(vote, vote.peer_epoch)


def _impossible(run: Run, senders: dict[int, "_Sender"]) -> Iterator[Logged]:
    possible: dict[tuple[object, ...], bool] = {}
    for term, position, sender, vote in _votes(run):
        if sender in senders and vote.leader >= 0 and vote.zxid >= 0:
            content = sender, vote.leader, vote.zxid, vote.peer_epoch, getattr(vote, "sender_role", "looking")
            if content not in possible:
                possible[content] = senders[sender].may_have_cast(vote, senders.get(vote.leader))
            if not possible[content]:
                yield term, position, sender, vote


def _votes(run: Run) -> Iterator[Logged]:
    for term in run.every_term():
        for index in (*term.kinds.get(ev.VoteReceived, ()), *term.kinds.get(ev.VoteSent, ())):
            vote = term.events[index]
            if isinstance(vote, ev.VoteReceived | ev.VoteSent):
                yield term, term.position + index, getattr(vote, "sender", term.server), vote


class _Sender:
    """The votes that a server could have cast. `ceiling` is the highest epoch that any evidence shows."""

    def __init__(self, run: Run, elections: Elections, server: int, ceiling: int) -> None:
        self.elections, self.server, self.ceiling = elections, server, ceiling
        terms = run.terms[server]
        self.entered = [term for term in terms if term in elections.epochs]
        self.cast = {(vote["leader"], vote["zxid"], vote["epoch"]) for vote in elections.cast[server]}
        self.stood = {(term.zxid, elections.epochs[term] if term.own_vote else None) for term in self.entered}
        self.epochs_with: dict[int | None, set[int]] = defaultdict(set)
        for zxid, epoch in self.stood:
            self.epochs_with[zxid].add(epoch or 0)
        self.heard: dict[tuple[int, int], dict[ev.VoteReceived, Term]] = defaultdict(dict)
        for term in terms:
            for vote in (vote for vote in term.all(ev.VoteReceived) if vote.sender != server):
                self.heard[vote.leader, vote.zxid][vote] = term
        # Once synchronized, a server answers with its last vote and the new epoch: UpdateVote.
        self.epochs = {reign.epoch for term in terms if (reign := run.reigns.joined.get(term))}
        self.any_epoch = any(
            (term.role or ev.SyncReceived in term.kinds) and term not in run.reigns.joined for term in terms
        )
        # A server answers even before its first election, and a reconfig sets its vote without one.
        self.stood_unseen = any(term.opening != "unseen" and term not in elections.epochs for term in terms)
        self.reconfigured = bool(run.members.reconfigs) or any(term.noticed(ev.Kind.RECONFIG) for term in terms)

    def stood_with(self, zxid: int, epoch: int) -> bool:
        unknown = self.stood_unseen or (zxid, None) in self.stood
        return (zxid, epoch) in self.stood or (unknown and max(epoch, epoch_of(zxid)) <= self.ceiling)

    def may_have_cast(self, vote: Vote, candidate: "_Sender | None") -> bool:
        if (vote.leader, pair(vote.zxid), vote.peer_epoch) in self.cast:
            return True
        if self.reconfigured and max(vote.peer_epoch, epoch_of(vote.zxid)) <= self.ceiling:
            return True
        updated = vote.peer_epoch in self.epochs or (self.any_epoch and vote.peer_epoch <= self.ceiling + 1)
        for heard, term in self.heard.get((vote.leader, vote.zxid), {}).items():
            if (updated or heard.peer_epoch == vote.peer_epoch) and self._adopts(heard, [term, term.next]):
                return True
        # The line for the notification that it passed on may be lost, if the candidate's own log bears the vote out.
        epochs = candidate.epochs_with.get(vote.zxid, ()) if candidate and updated else ()
        return any(
            candidate
            and candidate.stood_with(vote.zxid, epoch)
            and (candidate is self or self.would_adopt(vote, epoch))
            for epoch in {vote.peer_epoch, *epochs}
        )

    def would_adopt(self, vote: Vote, epoch: int) -> bool:
        role = vote.sender_role if isinstance(vote, ev.VoteReceived) else "looking"
        inferred = ev.VoteReceived(vote.at, vote.leader, role, vote.leader, vote.zxid, vote.round, epoch, "looking")
        earlier = [term for term in self.entered if self.elections.epochs[term] <= epoch]
        weakest = min(earlier, key=lambda term: (-self.elections.epochs[term], term.zxid or 0), default=None)
        return self.stood_unseen or self._adopts(inferred, [weakest, *earlier[-1:]])

    def _adopts(self, vote: ev.VoteReceived, terms: list[Term | None]) -> bool:
        """Whether the spec lets it take up this vote in one of these elections."""
        for term in filter(None, terms):
            if vote.sender_role != "looking" or term not in self.elections.epochs or term.current_epoch is None:
                return True
            try:
                walk = next(self.elections.walks(term))
            except Refused:
                return True  # Reported with the election.
            walk.hear(vote.but(round=max(vote.round, walk.peer["round"])))
            if vote_of(vote) in walk.cast or vote.leader not in walk.voters:
                return True
        return False


class _Causes:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.causes: list[Cause] = []
        self._match_syncs()
        self._reach = cache(self._reach_uncached)

    def covers(self, sender: int, receiver: int, position: int) -> bool:
        after, before = self._reach(sender)
        return after.get(receiver, inf) <= position <= before.get(receiver, -inf)

    def _match_syncs(self) -> None:
        offers: dict[tuple[Reign, int, int | None], list[int]] = defaultdict(list)
        taken: dict[tuple[Reign, int, int | None], list[Term]] = defaultdict(list)
        for term, reign in self.run.reigns.joined.items():
            for index, offer in zip(term.kinds.get(ev.SyncStarted, ()), term.all(ev.SyncStarted), strict=True):
                offers[reign, offer.learner, offer.peer_last_zxid].append(term.position + index)
            if not term.leads:
                taken[reign, term.server, term.zxid].append(term)
        for key, positions in offers.items():
            reign, learner, _ = key
            if len(positions) != len(taken[key]) or not reign.term:
                continue
            leader = reign.term
            for position, term in zip(positions, taken[key], strict=True):
                synced = term.position + term.index(ev.SyncReceived)
                chose = term.position + (term.events.index(term.role) if term.role else 0)
                self.causes += (
                    Cause(learner, chose, leader.server, position),
                    Cause(leader.server, position, learner, synced),
                )
                if term.serves_from is not None:
                    established = leader.position + leader.index(ev.Established)
                    self.causes.append(Cause(leader.server, established, learner, term.position + term.serves_from))

    def _reach_uncached(self, sender: int) -> tuple[dict[int, float], dict[int, float]]:
        """For each server: its first position after a start of the sender, and its last before the sender's last."""
        stretch = [*grouped(self.run.terms[sender], by=("unseen",))][-1:]
        starts = [term for terms in stretch for term in terms if term.opening == "start"]
        if not starts:
            return {}, {}
        after: dict[int, float] = {sender: starts[0].position}
        before: dict[int, float] = {sender: inf}
        while True:
            known = dict(after), dict(before)
            for server, position, other, effect in self.causes:
                if after.get(server, inf) <= position and effect < after.get(other, inf):
                    after[other] = effect
                if effect <= before.get(other, -inf) and position > before.get(server, -inf):
                    before[server] = position
            if known == (after, before):
                break
        return dict.fromkeys(before, -inf) if self.run.saw_the_beginning(stretch[0]) else after, before

"""Each vote that a server received, joined with its sending.

The sender must have been able to cast it. That can be denied only if the sender's log covers the moment, and clocks
cannot tell: it takes a chain of syncs from a start of the sender to the receipt, and another from there to the end of
the sender's log.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from math import inf
from typing import NamedTuple

from conformance.evidence import events as ev
from conformance.replay.elections import Elections, vote_of
from conformance.replay.lineage import epoch_of
from conformance.replay.notes import STEP_NOT_ALLOWED, cite, who
from conformance.replay.reigns import Reign
from conformance.replay.result import Finding
from conformance.replay.rules import Refused, pair
from conformance.replay.run import Run
from conformance.replay.terms import Term, grouped

Vote = ev.VoteReceived | ev.VoteSent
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
    for term, position, sender, vote in _votes(run):
        if sender not in senders or vote.leader < 0 or vote.zxid < 0 or senders[sender].may_have_cast(vote):
            continue
        from_no_epoch = max(vote.peer_epoch, epoch_of(vote.zxid)) > ceiling and {sender, vote.leader} <= on_disk
        if from_no_epoch or causes.covers(sender, term.server, position):
            summary = (
                f"{who(term.server).capitalize()} logged a vote from {who(sender)} for {who(vote.leader)}, with epoch"
                f" {vote.peer_epoch} and zxid {vote.zxid:#x}, which {who(sender)} could not have cast."
            )
            evidence = (cite(vote, term.server, "is the vote"),)
            run.notes.report(Finding(STEP_NOT_ALLOWED, summary, evidence, _ALLOWED, tuple({sender, term.server})))


def _votes(run: Run) -> Iterator[tuple[Term, int, int, Vote]]:
    for term in run.every_term():
        for index in (*term.kinds.get(ev.VoteReceived, ()), *term.kinds.get(ev.VoteSent, ())):
            vote = term.events[index]
            if isinstance(vote, ev.VoteReceived | ev.VoteSent):
                yield term, term.position + index, getattr(vote, "sender", term.server), vote


class _Sender:
    def __init__(self, run: Run, elections: Elections, server: int, ceiling: int) -> None:
        self.run, self.elections, self.server = run, elections, server
        terms = run.terms[server]
        self.cast = {(vote["leader"], vote["zxid"], vote["epoch"]) for vote in elections.cast[server]}
        self.candidates = {(leader, zxid) for leader, zxid, _ in self.cast}
        # Once synchronized, a server answers with its last vote and the new epoch: UpdateVote.
        self.epochs = {reign.epoch for term in terms if (reign := run.reigns.joined.get(term))}
        self.epochs |= {elections.epochs[term] for term in terms if term in elections.epochs}
        self.any_epoch = any(ev.SyncReceived in term.kinds and term not in run.reigns.joined for term in terms)
        self.any_epoch |= any(term.current_epoch is None for term in terms if term in elections.epochs)
        self.ceiling = ceiling
        self.heard: dict[tuple[int, int], list[tuple[Term, ev.VoteReceived]]] = defaultdict(list)
        for term in terms:
            for vote in term.all(ev.VoteReceived):
                if vote.sender != server:
                    self.heard[vote.leader, vote.zxid].append((term, vote))
        # A reconfig sets the vote without an election, and a server answers even before its first.
        self.unaccountable = any(
            term.role and term.opening != "unseen" and term not in elections.epochs for term in terms
        )
        self.unaccountable |= bool(run.members.reconfigs) or any(
            notice.kind is ev.Kind.RECONFIG for term in terms for notice in term.all(ev.Notice)
        )
        self.stands_unseen = any(term.opening == "start" and term not in elections.epochs for term in terms)
        self._passes_on = cache(self._passes_on_uncached)

    def may_have_cast(self, vote: Vote) -> bool:
        if (vote.leader, pair(vote.zxid), vote.peer_epoch) in self.cast:
            return True
        if max(vote.peer_epoch, epoch_of(vote.zxid)) <= self.ceiling and (
            self.unaccountable or (self.stands_unseen and vote.leader == self.server)
        ):
            return True
        epochs = self._passes_on(vote.leader, vote.zxid)
        known = bool(epochs) or (vote.leader, pair(vote.zxid)) in self.candidates
        updated = vote.peer_epoch in self.epochs or (self.any_epoch and vote.peer_epoch <= self.ceiling + 1)
        return vote.peer_epoch in epochs or (known and updated)

    def _passes_on_uncached(self, leader: int, zxid: int) -> set[int]:
        """The epochs with which the spec lets it adopt this candidacy, from a notification that it logged."""
        epochs: set[int] = set()
        for term, vote in self.heard.get((leader, zxid), ()):
            if vote.peer_epoch not in epochs and any(self._adopts(each, vote) for each in (term, term.next) if each):
                epochs.add(vote.peer_epoch)
        return epochs

    def _adopts(self, term: Term, vote: ev.VoteReceived) -> bool:
        if vote.sender_role != "looking" or term not in self.elections.epochs or term.current_epoch is None:
            return True
        try:
            walk = next(self.elections.walks(term))
        except Refused:
            return True  # Reported with the election.
        walk.hear(vote.but(round=max(vote.round, walk.peer["round"])))
        return vote_of(vote) in walk.cast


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

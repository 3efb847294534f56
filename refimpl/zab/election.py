"""Fast Leader Election (FastLeaderElection).

Servers pass on the best vote that they know of, until a quorum holds the same one and a short wait brings nothing
better. That does not make a leader unique, and need not: discovery does. It only makes it likely that the winner has
the most recent history, without which discovery would fail.

Notifications may be lost, repeated or stale.
"""

from enum import Enum

from refimpl.value import Value
from refimpl.zab.effects import Look, StartServing
from refimpl.zab.ensemble import Ensemble, Sid
from refimpl.zab.inputs import Elected
from refimpl.zab.zxid import LONG_MIN


class State(Enum):
    LOOKING = 0
    FOLLOWING = 1
    LEADING = 2
    OBSERVING = 3


class Vote(Value):
    """A candidate, with the currentEpoch and the last zxid that it stood with."""

    epoch: int
    zxid: int
    leader: Sid


NO_VOTE = Vote(LONG_MIN, LONG_MIN, LONG_MIN)  # an observer's


class Notification(Value):
    state: State
    round: int
    vote: Vote


class Ballot(Value):
    """A notification, with who sent it. As an input, one that has just arrived."""

    sender: Sid
    notification: Notification


class Silence(Value):
    """The last `Wait` has run out."""


class Notify(Value):
    receiver: Sid
    notification: Notification


class Wait(Value):
    """Replace the timer: by finalizeWait if `final`, else by the interval between resends."""

    final: bool


class Elector(Value):
    """A server's part in election. All of it is lost in a crash, the round too."""

    state: State = State.FOLLOWING
    round: int = 0
    vote: Vote = NO_VOTE
    # While LOOKING
    own: Vote = NO_VOTE
    received: frozenset[Ballot] = frozenset()  # each other voter's last in this round (recvset)
    outside: frozenset[Ballot] = frozenset()  # each one's last since it ceased LOOKING (outofelection)
    finalizing: bool = False

    @property
    def notification(self) -> Notification:
        return Notification(self.state, self.round, self.vote)


ElectionInput = Look | Ballot | Silence | StartServing
ElectionEffect = Notify | Wait | Elected
Out = list[ElectionEffect]


def cast(box: frozenset[Ballot], ballot: Ballot) -> frozenset[Ballot]:
    return frozenset(other for other in box if other.sender != ballot.sender) | {ballot}


class Election:
    def __init__(self, sid: Sid, ensemble: Ensemble) -> None:
        self.sid = sid
        self.ensemble = ensemble

    def step(self, e: Elector, input: ElectionInput) -> tuple[Elector, Out]:
        out: Out = []
        match input:
            case Look(epoch, zxid):
                e = self.look(e, epoch, zxid, out)
            case Ballot():
                e = self.receive(e, input, out)
            case Silence() if e.finalizing:
                e = self.settle(e.round, e.vote, out)  # the candidate is not asked
            case Silence() if e.state is State.LOOKING:
                self.announce(e, out)
                out.append(Wait(final=False))
            case StartServing(epoch):
                # Members may have settled on different votes. This makes their answers to a newcomer agree.
                e = e.but(vote=e.vote.but(epoch=epoch))
        return e, out

    def beats(self, new: Vote, old: Vote) -> bool:
        """The later epoch wins, then the later zxid, then the larger id (totalOrderPredicate)."""
        return (new.epoch, new.zxid, new.leader) > (old.epoch, old.zxid, old.leader)

    def own_vote(self, epoch: int, zxid: int) -> Vote:
        return Vote(epoch, zxid, self.sid) if self.sid in self.ensemble.voters else NO_VOTE

    def look(self, e: Elector, epoch: int, zxid: int, out: Out) -> Elector:
        own = self.own_vote(epoch, zxid)
        e = Elector(State.LOOKING, e.round + 1, own, own)
        self.announce(e, out)
        return self.tally(e, out)

    def announce(self, e: Elector, out: Out) -> None:
        out += (Notify(voter, e.notification) for voter in sorted(self.ensemble.voters - {self.sid}))

    def receive(self, e: Elector, ballot: Ballot, out: Out) -> Elector:
        n = ballot.notification
        if self.must_answer(e, ballot):
            out.append(Notify(ballot.sender, e.notification))
        if e.state is not State.LOOKING or not {ballot.sender, n.vote.leader} <= self.ensemble.voters:
            return e
        if e.finalizing and not self.beats(n.vote, e.vote):
            return e
        if n.state is State.LOOKING and n.round >= e.round:
            return self.tally(self.count(e, ballot, out), out)
        e = e.but(finalizing=False)
        if n.state in (State.FOLLOWING, State.LEADING):
            e = self.hear_settled(e, ballot, out)
        if e.state is State.LOOKING:
            out.append(Wait(final=False))
        return e

    def must_answer(self, e: Elector, ballot: Ballot) -> bool:
        """Observers, servers in an earlier round, and all who ask a settled server, are told how things stand."""
        n = ballot.notification
        uninformed = ballot.sender not in self.ensemble.voters or e.state is not State.LOOKING or n.round < e.round
        return n.state is State.LOOKING and uninformed and self.sid in self.ensemble.voters

    def count(self, e: Elector, ballot: Ballot, out: Out) -> Elector:
        n, before = ballot.notification, e.notification
        if n.round > e.round:
            # It falls back on its own vote, not on the one that it had adopted.
            e = e.but(round=n.round, vote=e.own, received=frozenset())
        if self.beats(n.vote, e.vote):
            e = e.but(vote=n.vote)
        if e.notification != before:
            self.announce(e, out)
        return e.but(received=cast(e.received, ballot))

    def ballots(self, e: Elector) -> frozenset[Ballot]:
        return e.received | {Ballot(self.sid, e.notification)}

    def tally(self, e: Elector, out: Out) -> Elector:
        finalizing = self.has_quorum(self.ballots(e), e.notification)
        out.append(Wait(final=finalizing))
        return e.but(finalizing=finalizing)

    def has_quorum(self, box: frozenset[Ballot], n: Notification) -> bool:
        return self.ensemble.is_quorum(ballot.sender for ballot in box if self.agree(ballot.notification, n))

    def agree(self, m: Notification, n: Notification) -> bool:
        """Settled servers need only name the same leader and epoch (Vote.equals)."""
        if State.LOOKING in (m.state, n.state):
            return (m.vote, m.round) == (n.vote, n.round)
        return (m.vote.leader, m.vote.epoch) == (n.vote.leader, n.vote.epoch)

    def hear_settled(self, e: Elector, ballot: Ballot, out: Out) -> Elector:
        """Join a running ensemble, even with a better vote: an established leader is not unseated."""
        n = ballot.notification
        e = e.but(outside=cast(e.outside, ballot))
        if n.round == e.round:
            e = e.but(received=cast(e.received, ballot))
        if (n.round == e.round and self.shows_leader(e, self.ballots(e), n)) or self.shows_leader(e, e.outside, n):
            return self.settle(n.round, n.vote, out)
        return e

    def shows_leader(self, e: Elector, box: frozenset[Ballot], n: Notification) -> bool:
        """Followers alone could keep naming a leader that has died, so it must speak for itself (checkLeader)."""
        leader = n.vote.leader
        if leader == self.sid:
            confirmed = n.round == e.round
        else:
            confirmed = any(ballot.sender == leader and ballot.notification.state is State.LEADING for ballot in box)
        return confirmed and self.has_quorum(box, n)

    def settle(self, round: int, vote: Vote, out: Out) -> Elector:
        out.append(Elected(vote.leader))
        if vote.leader == self.sid:
            return Elector(State.LEADING, round, vote)
        return Elector(State.FOLLOWING if self.sid in self.ensemble.voters else State.OBSERVING, round, vote)

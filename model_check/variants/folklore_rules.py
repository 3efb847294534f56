"""Folklore about election and ZAB that describes a rule: each variant does as the claim says."""

from collections.abc import Sequence

from model_check.models.entry import Variant
from model_check.variants.bounds import within
from refimpl.zab import election
from refimpl.zab.effects import Look, SaveCurrentEpoch, ToTheLeader
from refimpl.zab.election import Ballot, Election, Elector
from refimpl.zab.ensemble import Sid
from refimpl.zab.leader import lead_with, leading
from refimpl.zab.messages import Ack, AckEpoch, Txn
from refimpl.zab.peer import Peer
from refimpl.zab.replica import Out
from refimpl.zab.state import Learning, Phase, Server


class ComparesOnlyZxids(Peer):
    def look(self, s: Server, out: Out) -> Server:
        out.append(Look(0, s.last_zxid))
        return s

    def is_ahead(self, s: Server, ack: AckEpoch) -> bool:
        return ack.zxid > s.last_zxid


class NoFinalWait(Election):
    def receive(self, e: Elector, ballot: Ballot, out: election.Out) -> Elector:
        return e if e.finalizing else super().receive(e, ballot, out)


class HearsOnlyLooking(Election):
    def hear_settled(self, e: Elector, ballot: Ballot, out: election.Out) -> Elector:
        return e


class KeepsOnlyMatchingBallots(Election):
    def count(self, e: Elector, ballot: Ballot, out: election.Out) -> Elector:
        e = super().count(e, ballot, out)
        return e.but(received=frozenset(kept for kept in e.received if kept.notification.vote == e.vote))


class HalfIsEnough(Peer):
    def has_quorum(self, s: Server, phase: Phase) -> bool:
        return leading(s).phase is phase and 2 * len(leading(s).supporters) >= len(self.ensemble.voters)


class AsksNobodyForTheEpoch(Peer):
    def on_follower_info(self, s: Server, learner: Sid, accepted_epoch: int) -> Server:
        return super().on_follower_info(s, learner, 0)


class PreviousEpochPlusOne(AsksNobodyForTheEpoch):
    def lead(self, s: Server, out: Out) -> Server:
        return lead_with(super().lead(s, out), epoch=s.current_epoch + 1)


class OneStoredEpoch(Peer):
    def on_leader_info(self, s: Server, epoch: int, out: Out) -> Server:
        s = super().on_leader_info(s, epoch, out)
        out.append(SaveCurrentEpoch(s.accepted_epoch))
        return s.but(current_epoch=s.accepted_epoch)


class DiscardsUnannounced(Peer):
    def leave(self, s: Server, out: Out) -> Server:
        if isinstance(s.role, Learning) and s.pending:
            s = self.truncate(s.but(pending=()), s.last_zxid, out)
        return super().leave(s, out)


class StandsWithLastCommit(Peer):
    """The log is kept, and the winner commits all of its own. Only what is compared differs."""

    def fast_forward(self, s: Server, out: Out) -> Server:
        return s

    def start_sync(self, s: Server, out: Out) -> Server:
        return super().start_sync(super().fast_forward(s, out), out)

    def save_history(self, s: Server, out: Out) -> Server:
        return super().save_history(self.truncate(s.but(pending=()), s.last_zxid, out), out)


class AcksBeforeLogging(Peer):
    def log(self, s: Server, txns: Sequence[Txn], out: Out) -> Server:
        if isinstance(s.role, Learning) and s.role.phase is Phase.BROADCAST:
            out += (ToTheLeader(Ack(txn.zxid)) for txn in txns)
        return super().log(s, txns, out)

    def on_logged(self, s: Server, zxid: int, out: Out) -> Server:
        return s


VARIANTS = [
    Variant(
        "broadcast",
        "folklore-E1",
        "Election and discovery compare zxids, and ignore currentEpoch",
        ComparesOnlyZxids,
        "primary-integrity-broken",
        within(txns=2, epochs=3, faults=2),
    ),
    Variant(
        "election",
        "folklore-E5",
        "A quorum of equal votes ends the election at once",
        NoFinalWait,
        None,
        {"rounds": 1},
    ),
    Variant(
        "election",
        "folklore-E7",
        "Only the votes of LOOKING servers count",
        HearsOnlyLooking,
        "deadlock",
        {"rounds": 1},
    ),
    Variant(
        "election",
        "folklore-E8",
        "A server keeps only the ballots that match its vote",
        KeepsOnlyMatchingBallots,
        None,
        {"rounds": 1},
    ),
    Variant(
        "broadcast",
        "folklore-E12",
        "Half the servers are enough to establish a leader",
        HalfIsEnough,
        "two-leaders-in-epoch",
        within(servers=4, txns=0),
    ),
    Variant(
        "broadcast",
        "folklore-Z1",
        "The new epoch is the leader's currentEpoch plus one",
        PreviousEpochPlusOne,
        "two-leaders-in-epoch",
        within(txns=0, faults=2),
    ),
    Variant(
        "broadcast",
        "folklore-Z1-accepted",
        "The new epoch is the leader's own acceptedEpoch plus one",
        AsksNobodyForTheEpoch,
        None,
        within(epochs=2, faults=1),
    ),
    Variant(
        "broadcast",
        "folklore-Z7",
        "A learner stores one epoch, so a promise counts as having that epoch's history",
        OneStoredEpoch,
        "committed-lost",
        within(epochs=3, faults=2),
    ),
    Variant(
        "broadcast",
        "folklore-B1",
        "A follower that loses its leader discards the proposals for which it has had no COMMIT",
        DiscardsUnannounced,
        "committed-lost",
        within(epochs=2, faults=1),
    ),
    Variant(
        "broadcast",
        "folklore-B3",
        "Servers are ranked by the last COMMIT that they have had, not by their logs",
        StandsWithLastCommit,
        "committed-lost",
        within(epochs=2, faults=1),
    ),
    Variant(
        "broadcast",
        "folklore-B6",
        "A follower acknowledges a proposal before it is on disk, as with forceSync=no",
        AcksBeforeLogging,
        "committed-lost",
        within(epochs=2, faults=1, writes="fine"),
    ),
]

"""Bugs that ZooKeeper has had and has fixed. Each class puts back the rule that the fix replaced."""

from collections.abc import Sequence

from model_check.models.cluster.host import Node
from model_check.models.entry import Variant
from model_check.variants.bounds import within
from model_check.variants.java_disk import TolerantTree
from model_check.variants.java_rules import forget_unlogged
from refimpl.zab.effects import Flush, SaveCurrentEpoch
from refimpl.zab.election import Election, Vote
from refimpl.zab.ensemble import Sid
from refimpl.zab.inputs import Input, LeaderLost
from refimpl.zab.leader import lead_with, leading
from refimpl.zab.learner import learn_with, learning
from refimpl.zab.messages import AckEpoch, Commit, Diff, Snap, ToLearner, Trunc, Txn
from refimpl.zab.peer import Peer
from refimpl.zab.replica import Out
from refimpl.zab.state import Learning, Phase, Server
from refimpl.zab.zxid import epoch_of


class NoStoredEpoch(Peer):
    """335. All that a restart knows of epochs is its last zxid. A leader adds one to its own, and asks nobody."""

    def recover(self, accepted_epoch: int, current_epoch: int, snapshot_zxid: int, log: Sequence[Txn]) -> Server:
        epoch = epoch_of(log[-1].zxid if log else snapshot_zxid)
        return super().recover(epoch, epoch, snapshot_zxid, log)

    def on_follower_info(self, s: Server, learner: Sid, accepted_epoch: int) -> Server:
        return super().on_follower_info(s, learner, 0)

    def is_promise(self, ack: AckEpoch) -> bool:
        return True


class DiffWithinRange(Peer):
    """1154. A zxid between the ends of committedLog is taken to be in it."""

    def choose_sync(self, s: Server, zxid: int) -> Diff | Trunc | None:
        if s.window and s.window[0].zxid <= zxid <= s.window[-1].zxid:
            return Diff(s.last_zxid)
        return super().choose_sync(s, zxid)


class NoRollover(Peer):
    """1277. The counter spills into the epoch, and acks of a zxid whose counter is 0 are ignored."""

    def must_roll_over(self, zxid: int) -> bool:
        return False


class MisplacedBracket(Election):
    """1419. The ids break a tie between zxids even when the epochs differ."""

    def beats(self, new: Vote, old: Vote) -> bool:
        return super().beats(new, old) | ((new.zxid == old.zxid) & (new.leader > old.leader))


class ZxidBeforeDiff(Peer):
    """2355. The last zxid is set from the DIFF packet, before the transactions have come."""

    def begin_sync(self, s: Server, start: Diff | Trunc | Snap, out: Out) -> Server:
        return super().begin_sync(s.but(last_zxid=start.zxid) if isinstance(start, Diff) else s, start, out)


class NoFastForward(Peer):
    """2845. The tree is kept across an election, without what was logged and not yet applied."""

    def fast_forward(self, s: Server, out: Out) -> Server:
        out.append(Flush())
        return s.but(pending=())


class ObserversPromise(Peer):
    """2959. Observers count towards both quorums of discovery."""

    def support(self, s: Server, learner: Sid) -> Server:
        if leading(s).phase is Phase.SYNC:
            return super().support(s, learner)
        return lead_with(s, supporters=leading(s).supporters | {learner})

    def has_quorum(self, s: Server, phase: Phase) -> bool:
        return leading(s).phase is phase and 2 * len(leading(s).supporters) > len(self.ensemble.voters)


class DiffLoggedAtUpToDate(Peer):
    """3911. NEWLEADER is acknowledged with the DIFF in memory only."""

    def save_history(self, s: Server, out: Out) -> Server:
        return learn_with(s, start=None) if isinstance(learning(s).start, Diff) else super().save_history(s, out)


class ForgetsOpenProposals(Peer):
    """4394. NEWLEADER empties the list of proposals, in which a COMMIT before UPTODATE then looks."""

    def on_new_leader(self, s: Server, epoch: int, out: Out) -> Server:
        s = super().on_new_leader(s, epoch, out)
        return self.log(learn_with(s, proposed=()), learning(s).proposed, out)

    def from_leader(self, s: Server, message: ToLearner, out: Out) -> Server:
        role = learning(s)
        if role.phase is Phase.SYNCED and isinstance(message, Commit) and role.proposed[0].zxid != message.zxid:
            return s
        return super().from_leader(s, message, out)


class EpochBeforeHistory(Peer):
    """4643. currentEpoch is written before the DIFF is on disk."""

    def on_new_leader(self, s: Server, epoch: int, out: Out) -> Server:
        after = super().on_new_leader(s, epoch, out)
        if isinstance(learning(s).start, Diff):
            out.sort(key=lambda effect: effect != SaveCurrentEpoch(epoch))
        return after


class DiffOnlyQueued(Peer):
    """4646. The DIFF is handed to the logging thread, and NEWLEADER is acknowledged without waiting for it."""

    def save_history(self, s: Server, out: Out) -> Server:
        s = super().save_history(s, out)
        out[:] = (effect for effect in out if effect != Flush())
        return s


class QueueOutlivesRole(Peer):
    """4712. A follower that leaves brings its tree up to the log while its logging thread is still writing."""

    class host(TolerantTree):
        def give(self, node: Node, input: Input) -> Node:
            return super().give(forget_unlogged(node) if input == LeaderLost() else node, input)

    def leave(self, s: Server, out: Out) -> Server:
        after = super().leave(s, out)
        if isinstance(s.role, Learning):
            out.remove(Flush())
        return after


class SyncSkipsCommittedLog(Peer):
    """4925. What a DIFF brings goes into the tree, but not into committedLog."""

    def save_history(self, s: Server, out: Out) -> Server:
        after = super().save_history(s, out)
        return after.but(window=s.window) if isinstance(learning(s).start, Diff) else after


VARIANTS = [
    Variant(
        "broadcast",
        "ZOOKEEPER-335",
        "No epoch is stored: a leader takes that of its last zxid, plus one",
        NoStoredEpoch,
        "two-leaders-in-epoch",
        within(txns=0, faults=1),
    ),
    Variant(
        "broadcast",
        "ZOOKEEPER-1154",
        "A learner whose last zxid is within the leader's range, but not in its history, gets a DIFF",
        DiffWithinRange,
        "histories-diverge",
        within(history=1, txns=2, epochs=2, faults=1),
    ),
    Variant(
        "broadcast",
        "ZOOKEEPER-1277",
        "The zxid's counter overflows into its epoch",
        NoRollover,
        "commit-never-arrives",
        within(servers=2, txns=3, first_counter=0xFFFF_FFFE),
    ),
    Variant(
        "election",
        "ZOOKEEPER-1419",
        "Server ids break a tie between zxids even across epochs",
        MisplacedBracket,
        "vote-for-stale-candidate",
        {"rounds": 1},
    ),
    Variant(
        "broadcast",
        "ZOOKEEPER-2355",
        "A learner takes the zxid of a DIFF before it has the transactions",
        ZxidBeforeDiff,
        "histories-diverge",
        within(history=1, txns=2, faults=1),
    ),
    Variant(
        "broadcast",
        "ZOOKEEPER-2845",
        "A server stands for election without what it has logged but not applied",
        NoFastForward,
        "committed-lost",
        within(epochs=2, faults=1),
    ),
    Variant(
        "broadcast",
        "ZOOKEEPER-2959",
        "Observers count towards the quorums of discovery",
        ObserversPromise,
        "two-leaders-in-epoch",
        within(observers=1, txns=0, faults=1),
    ),
    Variant(
        "broadcast",
        "ZOOKEEPER-3911",
        "A follower acknowledges NEWLEADER with the DIFF in memory only",
        DiffLoggedAtUpToDate,
        "committed-lost",
        within(history=1, epochs=3, faults=2),
    ),
    Variant(
        "broadcast",
        "ZOOKEEPER-4394",
        "A follower forgets the open proposals at NEWLEADER, and a COMMIT comes before UPTODATE",
        ForgetsOpenProposals,
        "step-raised",
        within(),
    ),
    Variant(
        "broadcast",
        "ZOOKEEPER-4643",
        "A follower writes currentEpoch before the DIFF",
        EpochBeforeHistory,
        "committed-lost",
        within(history=1, epochs=3, faults=2, writes="sync"),
    ),
    Variant(
        "broadcast",
        "ZOOKEEPER-4646",
        "A follower acknowledges NEWLEADER with the DIFF only queued for the log",
        DiffOnlyQueued,
        "committed-lost",
        within(history=1, epochs=3, faults=2, writes="sync"),
    ),
    Variant(
        "broadcast",
        "ZOOKEEPER-4712",
        "A follower reports its last zxid while its logging thread is still writing",
        QueueOutlivesRole,
        "histories-diverge",
        within(servers=2, txns=2, epochs=2, faults=2, writes="fine"),
    ),
    Variant(
        "broadcast",
        "ZOOKEEPER-4925",
        "Transactions that come by DIFF are left out of committedLog",
        SyncSkipsCommittedLog,
        "histories-diverge",
        within(history=1, txns=2, epochs=3, faults=2),
    ),
]

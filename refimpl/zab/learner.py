"""The side of a follower or an observer in discovery, synchronization and broadcast (Learner, Follower, Observer).

A learner keeps what a sync brings aside until NEWLEADER, so a sync that breaks off leaves no trace.
"""

from refimpl.zab.effects import (
    Connect,
    Flush,
    HangUp,
    Restore,
    SaveAcceptedEpoch,
    SaveCurrentEpoch,
    SaveSnapshot,
    StartServing,
    ToTheLeader,
    Truncate,
)
from refimpl.zab.ensemble import Sid
from refimpl.zab.messages import (
    NO_PROMISE,
    Ack,
    AckEpoch,
    Commit,
    Diff,
    FollowerInfo,
    Inform,
    LeaderInfo,
    NewLeader,
    Proposal,
    Snap,
    ToLearner,
    Trunc,
    Txn,
    UpToDate,
)
from refimpl.zab.replica import Out, Replica
from refimpl.zab.state import Learning, Phase, Server
from refimpl.zab.zxid import UNKNOWN_ZXID, make_zxid


def learning(s: Server) -> Learning:
    assert isinstance(s.role, Learning)
    return s.role


def learn_with(s: Server, **changes: object) -> Server:
    return s.but(role=learning(s).but(**changes))


class Learner(Replica):
    def follow(self, s: Server, leader: Sid, out: Out) -> Server:
        out += Connect(leader), ToTheLeader(FollowerInfo(s.accepted_epoch))
        return s.but(role=Learning(leader))

    def from_leader(self, s: Server, message: ToLearner, out: Out) -> Server:
        role = learning(s)
        match role.phase, message:
            case Phase.BROADCAST, Proposal(txn):
                return self.log(s, [txn], out)
            case Phase.BROADCAST, Commit(zxid) if s.pending and s.pending[0].zxid == zxid:
                return self.apply_pending(s, 1, out)  # without waiting for its own disk
            case Phase.BROADCAST, Inform(txn):
                return self.apply_pending(self.log(s, [txn], out), 1, out)
            case Phase.GATHER, LeaderInfo(epoch):
                return self.on_leader_info(s, epoch, out)
            case Phase.DISCOVERY, Diff() | Trunc() | Snap() as start:
                return self.begin_sync(s, start, out)
            case Phase.SYNC | Phase.SYNCED, Proposal(txn):
                return learn_with(s, proposed=(*role.proposed, txn))
            case Phase.SYNC | Phase.SYNCED, Commit(zxid) if role.proposed and role.proposed[0].zxid == zxid:
                return self.commit_in_sync(learn_with(s, proposed=role.proposed[1:]), role.proposed[0], out)
            case Phase.SYNC | Phase.SYNCED, Inform(txn):
                return self.commit_in_sync(s, txn, out)
            case Phase.SYNC, NewLeader(epoch) if epoch == s.accepted_epoch:
                return self.on_new_leader(s, epoch, out)
            case Phase.SYNCED, UpToDate():
                return self.on_up_to_date(s, out)
        return self.leave(s, out)

    # Discovery

    def on_leader_info(self, s: Server, epoch: int, out: Out) -> Server:
        if epoch < s.accepted_epoch:
            return self.leave(s, out)
        if epoch > s.accepted_epoch:
            out += SaveAcceptedEpoch(epoch), ToTheLeader(AckEpoch(s.current_epoch, s.last_zxid))
        else:
            # Perhaps it went to another leader: an epoch is never promised twice.
            out.append(ToTheLeader(AckEpoch(NO_PROMISE, UNKNOWN_ZXID if learning(s).wants_snapshot else s.last_zxid)))
        return learn_with(s.but(accepted_epoch=epoch), phase=Phase.DISCOVERY, wants_snapshot=False)

    # Synchronization

    def begin_sync(self, s: Server, start: Diff | Trunc | Snap, out: Out) -> Server:
        if isinstance(start, Trunc) and not self.can_truncate(s, start.zxid):
            out.append(HangUp())
            return learn_with(self.follow(s, learning(s).leader, out), wants_snapshot=True)
        return learn_with(s, phase=Phase.SYNC, start=start)

    def can_truncate(self, s: Server, zxid: int) -> bool:
        """What is in a snapshot cannot be cut out of it. The learner then comes back without a zxid, and gets SNAP."""
        return zxid >= s.snapshot_zxid

    def commit_in_sync(self, s: Server, txn: Txn, out: Out) -> Server:
        return learn_with(s, committed=(*learning(s).committed, txn))

    def on_new_leader(self, s: Server, epoch: int, out: Out) -> Server:
        """History, then epoch, then ack. In any other order a crash can lose what is committed."""
        s = self.save_history(s, out)
        out += SaveCurrentEpoch(epoch), ToTheLeader(Ack(make_zxid(epoch, 0)))
        return learn_with(s.but(current_epoch=epoch), phase=Phase.SYNCED)

    def save_history(self, s: Server, out: Out) -> Server:
        start, txns = learning(s).start, learning(s).committed
        s = learn_with(s, start=None, committed=())
        if isinstance(start, Snap):
            return self.save_snapshot(s, start, txns, out)
        if isinstance(start, Trunc):
            s = self.truncate(s, start.zxid, out)
        s = self.apply_pending(self.log(s, txns, out), len(txns), out)
        out.append(Flush())
        return s

    def truncate(self, s: Server, zxid: int, out: Out) -> Server:
        out.append(Truncate(zxid))
        return s.but(last_zxid=zxid, window=tuple(txn for txn in s.window if txn.zxid <= zxid))

    def save_snapshot(self, s: Server, snap: Snap, txns: tuple[Txn, ...], out: Out) -> Server:
        """The image may be fuzzy: only with the transactions sent after it is it the tree at some zxid."""
        out.append(Restore(snap.zxid, snap.image))
        s = self.apply(s.but(last_zxid=snap.zxid, window=()), txns, out)
        out.append(SaveSnapshot(s.last_zxid))
        return s.but(snapshot_zxid=s.last_zxid)

    def on_up_to_date(self, s: Server, out: Out) -> Server:
        role = learning(s)
        out.append(StartServing(s.current_epoch, role.leader))
        s = self.log(s.but(role=Learning(role.leader, Phase.BROADCAST)), role.committed + role.proposed, out)
        return self.apply_pending(s, len(role.committed), out)

    # Broadcast

    def on_logged(self, s: Server, zxid: int, out: Out) -> Server:
        if learning(s).phase is Phase.BROADCAST and self.sid in self.ensemble.voters:
            out.append(ToTheLeader(Ack(zxid)))
        return s

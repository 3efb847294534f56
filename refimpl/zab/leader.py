"""The leader's side of discovery, synchronization and broadcast (Leader, LearnerHandler).

Three times it waits for a quorum: of FOLLOWERINFO, to choose an epoch; of ACKEPOCH, to know that no earlier leader
can commit any more; of acks of NEWLEADER, to know that its history is safe. Then it is established. A learner that
comes late goes through the same stages without the waiting.
"""

from refimpl.zab.effects import (
    Prepare,
    SaveAcceptedEpoch,
    SaveCurrentEpoch,
    Send,
    SendSnapshot,
    StartServing,
    StartTimer,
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
    Request,
    ToLeader,
    Trunc,
    Txn,
    UpToDate,
)
from refimpl.zab.replica import Out, Replica
from refimpl.zab.state import Acked, Handler, Leading, Phase, Server, Stage
from refimpl.zab.zxid import counter_of, epoch_of, make_zxid, rolls_over, successor

LISTENING = (Stage.SYNCING, Stage.SYNCED, Stage.SERVING)


def leading(s: Server) -> Leading:
    assert isinstance(s.role, Leading)
    return s.role


def lead_with(s: Server, **changes: object) -> Server:
    return s.but(role=leading(s).but(**changes))


def at(s: Server, *stages: Stage) -> list[Handler]:
    return sorted((handler for handler in leading(s).handlers if handler.stage in stages), key=lambda h: h.sid)


def forget(s: Server, learner: Sid) -> Server:
    """What the learner has said so far still counts."""
    return lead_with(s, handlers=frozenset(handler for handler in leading(s).handlers if handler.sid != learner))


def put(s: Server, handler: Handler) -> Server:
    return lead_with(s, handlers=leading(forget(s, handler.sid)).handlers | {handler})


class Leader(Replica):
    def lead(self, s: Server, out: Out) -> Server:
        out.append(StartTimer(established=False))
        role = Leading(Phase.GATHER, self.epoch_to_propose(0, s.accepted_epoch), frozenset({self.sid}))
        return self.advance(s.but(role=role), out)

    def from_learner(self, s: Server, learner: Sid, message: ToLeader, out: Out) -> Server:
        stage = next((handler.stage for handler in leading(s).handlers if handler.sid == learner), None)
        match stage, message:
            case Stage.SERVING, Ack(zxid):
                return self.on_ack(s, learner, zxid, out)
            case Stage.SERVING, Request(request):
                out.append(Prepare(learner, request))
                return s
            case _, FollowerInfo(accepted_epoch):
                return self.advance(self.on_follower_info(s, learner, accepted_epoch), out)
            case Stage.OFFERED, AckEpoch() as ack:
                return self.advance(self.on_ack_epoch(s, learner, ack, out), out)
            case Stage.SYNCING | Stage.SYNCED, Ack(zxid):
                return self.advance(self.on_ack_new_leader(s, learner, zxid), out)
        self.drop([learner], f"it sent {type(message).__name__} out of turn", out)
        return forget(s, learner)

    def advance(self, s: Server, out: Out) -> Server:
        """Take each step that need wait no longer."""
        if self.has_quorum(s, Phase.GATHER):
            s = self.choose_epoch(s, out)
        if leading(s).phase is not Phase.GATHER:
            for handler in at(s, Stage.CONNECTED):
                out.append(Send(handler.sid, LeaderInfo(leading(s).epoch)))
                s = put(s, Handler(handler.sid, Stage.OFFERED))
        if self.has_quorum(s, Phase.DISCOVERY):
            s = self.start_sync(s, out)
        if leading(s).phase in (Phase.SYNC, Phase.BROADCAST):
            for handler in at(s, Stage.ANSWERED):
                s = self.sync(s, handler, out)
        if self.has_quorum(s, Phase.SYNC):
            s = self.establish(s, out)
        if leading(s).phase is Phase.BROADCAST:
            for handler in at(s, Stage.SYNCED):
                out.append(Send(handler.sid, UpToDate()))
                s = put(s, Handler(handler.sid, Stage.SERVING))
        return s

    def has_quorum(self, s: Server, phase: Phase) -> bool:
        return leading(s).phase is phase and self.ensemble.is_quorum(leading(s).supporters)

    def support(self, s: Server, learner: Sid) -> Server:
        return lead_with(s, supporters=leading(s).supporters | ({learner} & self.ensemble.voters))

    def on_timeout(self, s: Server, out: Out) -> Server:
        """A leader steps down if it is not established in time, or is no longer in touch with a quorum."""
        if not self.ensemble.is_quorum([self.sid, *(handler.sid for handler in at(s, Stage.SERVING))]):
            return self.leave(s, out)
        out.append(StartTimer(established=True))
        return s

    # Discovery

    def epoch_to_propose(self, so_far: int, accepted_epoch: int) -> int:
        return max(so_far, accepted_epoch + 1)

    def on_follower_info(self, s: Server, learner: Sid, accepted_epoch: int) -> Server:
        s = put(s, Handler(learner, Stage.CONNECTED))
        if leading(s).phase is not Phase.GATHER:
            return s
        return self.support(lead_with(s, epoch=self.epoch_to_propose(leading(s).epoch, accepted_epoch)), learner)

    def choose_epoch(self, s: Server, out: Out) -> Server:
        epoch = leading(s).epoch
        out.append(SaveAcceptedEpoch(epoch))
        return lead_with(s.but(accepted_epoch=epoch), phase=Phase.DISCOVERY, supporters=frozenset({self.sid}))

    def on_ack_epoch(self, s: Server, learner: Sid, ack: AckEpoch, out: Out) -> Server:
        if leading(s).phase is Phase.DISCOVERY and self.is_promise(ack):
            if self.is_ahead(s, ack):
                # The leader never fetches history. It can only hope for a quorum without this learner.
                self.drop([learner], "it is ahead of the leader", out)
                return forget(s, learner)
            s = self.support(s, learner)
        return put(s, Handler(learner, Stage.ANSWERED, ack.zxid))

    def is_promise(self, ack: AckEpoch) -> bool:
        return ack.current_epoch != NO_PROMISE

    def is_ahead(self, s: Server, ack: AckEpoch) -> bool:
        return (ack.current_epoch, ack.zxid) > (s.current_epoch, s.last_zxid)

    # Synchronization

    def start_sync(self, s: Server, out: Out) -> Server:
        epoch = leading(s).epoch
        out.append(SaveCurrentEpoch(epoch))
        return lead_with(s.but(current_epoch=epoch), phase=Phase.SYNC, supporters=frozenset({self.sid}))

    def sync(self, s: Server, handler: Handler, out: Out) -> Server:
        learner, zxid = handler.sid, handler.zxid
        assert zxid is not None
        start = self.choose_sync(s, zxid)
        if start is None:
            out.append(SendSnapshot(learner, s.last_zxid))
        else:
            out.append(Send(learner, start))
            for txn in s.window:
                if txn.zxid > zxid:
                    out += Send(learner, Proposal(txn)), Send(learner, Commit(txn.zxid))
        if learner in self.ensemble.voters:
            out += (Send(learner, Proposal(txn)) for txn in s.pending)
        out.append(Send(learner, NewLeader(leading(s).epoch)))
        return self.void_acks(put(s, Handler(learner, Stage.SYNCING)), learner)

    def choose_sync(self, s: Server, zxid: int) -> Diff | Trunc | None:
        """How to start with a learner whose last zxid this is; None for SNAP (LearnerHandler.syncFollower)."""
        recent = [txn.zxid for txn in s.window] or [s.last_zxid]
        if zxid == s.last_zxid:
            return Diff(zxid)
        if zxid > recent[-1] and counter_of(zxid) != 0:
            return Trunc(recent[-1])
        if zxid in recent or (recent[0] < zxid < recent[-1] and counter_of(zxid) == 0):
            return Diff(recent[-1])
        # Too far behind, or on a branch that this history has left: since 3.5 no TRUNC crosses an epoch.
        return None

    def void_acks(self, s: Server, learner: Sid) -> Server:
        """A sync takes the open proposals out of the learner's log, so its acks of them are no longer true."""
        return lead_with(s, acks=frozenset(ack for ack in leading(s).acks if ack.sid != learner))

    def on_ack_new_leader(self, s: Server, learner: Sid, zxid: int) -> Server:
        if zxid != make_zxid(leading(s).epoch, 0):
            return s
        s = put(s, Handler(learner, Stage.SYNCED))
        return self.support(s, learner) if leading(s).phase is Phase.SYNC else s

    def establish(self, s: Server, out: Out) -> Server:
        """All that the leader began with is hereby committed, whether or not it was before."""
        out += StartServing(leading(s).epoch, self.sid), StartTimer(established=True)
        return lead_with(s, phase=Phase.BROADCAST, supporters=frozenset())

    # Broadcast

    def next_zxid(self, s: Server) -> int:
        last = s.pending[-1].zxid if s.pending else s.last_zxid
        epoch = leading(s).epoch
        return make_zxid(epoch, self.first_counter) if epoch_of(last) < epoch else successor(last)

    def must_roll_over(self, zxid: int) -> bool:
        return rolls_over(zxid)

    def propose(self, s: Server, payload: object, out: Out) -> Server:
        txn = Txn(self.next_zxid(s), payload)
        if self.must_roll_over(txn.zxid):
            return self.leave(s, out)  # the next leader has a new epoch, and with it a new counter
        proposal = Proposal(txn)
        out += (Send(handler.sid, proposal) for handler in at(s, *LISTENING) if handler.sid in self.ensemble.voters)
        return self.log(s, [txn], out)

    def on_ack(self, s: Server, sid: Sid, zxid: int, out: Out) -> Server:
        """Count an ack, the leader's own too. Links and logs keep order, so it stands for all earlier ones."""
        if counter_of(zxid) == 0 or not s.pending or zxid < s.pending[0].zxid or sid not in self.ensemble.voters:
            return s
        acks = [*(ack for ack in leading(s).acks if ack.sid != sid), Acked(sid, zxid)]
        while s.pending and self.may_commit([ack.sid for ack in acks if ack.zxid >= s.pending[0].zxid]):
            s = self.commit(s, out)
        return lead_with(s, acks=frozenset(ack for ack in acks if ack.zxid > s.last_zxid))

    def may_commit(self, acked: list[Sid]) -> bool:
        """Any quorum will do: the leader need not be in it."""
        return self.ensemble.is_quorum(acked)

    def commit(self, s: Server, out: Out) -> Server:
        txn = s.pending[0]
        for handler in at(s, *LISTENING):
            out.append(Send(handler.sid, Commit(txn.zxid) if handler.sid in self.ensemble.voters else Inform(txn)))
        return self.apply_pending(s, 1, out)

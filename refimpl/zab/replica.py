"""What leaders and learners share: a history, and the way back to election.

A rule takes the server's state, adds its effects to `out`, and returns the new state.
"""

from collections.abc import Iterable, Sequence

from refimpl.zab.effects import Append, Apply, Drop, Effect, Flush, HangUp, Look, StopServing
from refimpl.zab.ensemble import Ensemble, Sid
from refimpl.zab.messages import Txn
from refimpl.zab.state import Leading, Learning, Looking, Phase, Server

Out = list[Effect]


class Replica:
    def __init__(self, sid: Sid, ensemble: Ensemble, window: int = 500, first_counter: int = 1) -> None:
        self.sid = sid
        self.ensemble = ensemble
        self.window = window
        self.first_counter = first_counter  # as zookeeper.testingonly.initialZxid: brings rollover within reach

    def recover(self, accepted_epoch: int, current_epoch: int, snapshot_zxid: int, log: Sequence[Txn]) -> Server:
        """The state after a start. Nothing on disk says what was committed, so the host has applied all of `log`."""
        return self.remember(Server(accepted_epoch, current_epoch, snapshot_zxid, snapshot_zxid), log)

    def remember(self, s: Server, txns: Sequence[Txn]) -> Server:
        if not txns:
            return s
        return s.but(last_zxid=txns[-1].zxid, window=(s.window + tuple(txns))[-self.window :])

    def log(self, s: Server, txns: Sequence[Txn], out: Out) -> Server:
        out += map(Append, txns)
        return s.but(pending=s.pending + tuple(txns))

    def apply(self, s: Server, txns: Sequence[Txn], out: Out) -> Server:
        out += map(Apply, txns)
        return self.remember(s, txns)

    def apply_pending(self, s: Server, count: int, out: Out) -> Server:
        return self.apply(s.but(pending=s.pending[count:]), s.pending[:count], out)

    def leave(self, s: Server, out: Out) -> Server:
        """Give up the role, and stand for election with the same history that a restart would find."""
        role = s.role
        if isinstance(role, Leading):
            self.drop((handler.sid for handler in role.handlers), "the leader steps down", out)
        if isinstance(role, Learning):
            out.append(HangUp())
        if not isinstance(role, Looking) and role.phase is Phase.BROADCAST:
            out.append(StopServing())
        return self.look(self.fast_forward(s.but(role=Looking()), out), out)

    def fast_forward(self, s: Server, out: Out) -> Server:
        out.append(Flush())
        return self.apply_pending(s, len(s.pending), out)

    def look(self, s: Server, out: Out) -> Server:
        out.append(Look(s.current_epoch, s.last_zxid))
        return s

    def drop(self, learners: Iterable[Sid], reason: str, out: Out) -> None:
        out += (Drop(sid, reason) for sid in sorted(learners))

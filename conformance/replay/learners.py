"""A follower's or observer's term, followed through zab.tla."""

from collections.abc import Callable

from conformance.evidence import events as ev
from conformance.replay.lineage import ORIGIN, Point
from conformance.replay.roles import RoleWalk, message
from conformance.replay.rules import Refused, Tla, pair
from conformance.replay.run import Run
from conformance.replay.terms import SYNC_STEPS, Term
from refimpl.zab.zxid import counter_of, epoch_of


class LearnerWalk(RoleWalk):
    def __init__(self, run: Run, term: Term, accepted: int, current: int) -> None:
        reign, roster = run.reigns.joined.get(term), run.members.of(term)
        known = reign.leader if reign else None
        self.leader = run.rules.stranger if known in (None, term.server) else known or 0
        voters = roster.voters | {self.leader, term.server}
        observes = term.role is not None and term.role.role == "observing"
        super().__init__(run, term, voters - {term.server} if observes else voters)
        self.sync = term.first(ev.SyncReceived)
        adopted = term.next.current_epoch if term.next else None
        least = max(accepted, adopted or 1, epoch_of(self.sync.zxid or 0) if self.sync else 0)
        self.epoch = reign.epoch if reign else least
        self.exit = run.reigns.point(term.next.zxid, term.server, term) if term.next else None
        self.given = self._leaders_history()
        """What the sync gives it, if that is known."""
        self.early = self._adopted_early()
        self.steps: list[Callable[[], None]] = [
            self._begin_sync,
            lambda: self.receive("ReceiveNewLeader", self.leader, message("NEWLEADER", epoch=self.epoch)),
            self._adopt_epoch,
            lambda: self.must("AckNewLeader", self.me),
            lambda: self.receive("ReceiveUpToDate", self.leader, message("UPTODATE")),
        ]
        """One for each of SYNC_STEPS."""
        self.done = 0
        self.hold(self.entry or ORIGIN)
        self.begin(accepted, current, roster)

    def follow(self) -> None:
        self.must("Follow", self.me, self.leader)
        for index, event in enumerate(self.term.events):
            if type(event) in SYNC_STEPS:
                self._step(event, SYNC_STEPS.index(type(event)))
            elif index == self.term.serves_from:
                self._step(event, len(SYNC_STEPS) - 1)
        if self.early and self.done < 3:
            self._step(self.event, 2)
        if self.done == len(SYNC_STEPS) and self.reign and self.given:
            end = self.exit.meet(self.reign.end) if self.exit else self.reign.delivered
            self.broadcast(self.given, end.meet(self.reign.delivered), end)
        self.must("Leave", self.me)

    def take(self, txn: Tla, committed: bool) -> None:
        if self.me not in self.voters:
            self.receive("ReceiveInform", self.leader, message("INFORM", txn=txn))
            return
        self.receive("ReceiveProposal", self.leader, message("PROPOSAL", txn=txn))
        self.persist()
        self.must("Acknowledge", self.me, txn["zxid"])
        if committed:
            self.receive("ReceiveCommit", self.leader, message("COMMIT", zxid=txn["zxid"]))

    def _step(self, event: ev.Event, number: int) -> None:
        self.event = event
        self.run.notes.events += 1
        for step in self.steps[min(self.done, number) : number + 1]:
            step()
        self.done = number + 1

    def _leaders_history(self) -> Point | None:
        """As far as the leader had committed when the sync began."""
        named = self.run.reigns.point(self.sync.zxid, self.me, self.term) if self.sync else None
        if named and self.reign and not self.reign.guessed and not named.includes(self.reign.base):
            return self.reign.base
        return named

    def _adopted_early(self) -> bool:
        """Whether it came back with the new epoch, but without what the DIFF had given it."""
        after = self.term.next
        if not (self.sync and self.entry and self.given and self.exit and after and after.opening == "start"):
            return False
        return (
            self.sync.mode == "diff"
            and ev.CurrentEpochSet not in self.term.kinds
            and after.current_epoch == self.epoch != self.term.current_epoch
            and self.exit.includes(self.entry)
            and self.exit != self.given
            and self.given.includes(self.exit)
        )

    def _begin_sync(self) -> None:
        if not self.done:
            self.receive("AcceptEpoch", self.leader, message("LEADERINFO", epoch=self.epoch))
            self.must("AckEpoch", self.me)
        mode = self.sync.mode.upper() if self.sync else "SNAP"
        given = self.given or ORIGIN
        own = self.entry if self.entry and self._comparable() else given
        shared = own.meet(given)
        self.hold(own, [given])
        history, operator = self.shown[given], self.module.operator
        if mode == "DIFF" and not operator("Fits")(mode, history, pair(own.zxid)) and own.zxid != given.zxid:
            raise Refused(f"SyncLearner sends a DIFF only if the learner's {own.zxid:#x} is in the leader's history.")
        first, *rest = operator("SyncPackets")(mode, history, pair(shared.zxid))
        self.receive("BeginSync", self.leader, first, mode)
        for packet in rest:
            self.receive("ReceiveProposal" if packet["type"] == "PROPOSAL" else "ReceiveCommit", self.leader, packet)

    def _comparable(self) -> bool:
        """Whether it is known how its history and the leader's are related, and they use each zxid in one sense."""
        if not (self.entry and self.given) or (counter_of(self.term.zxid or 1) == 0):
            return False
        crossed = [*self.entry.spans(self.given), *self.given.spans(self.entry)]
        reigns = [self.run.reigns.of(span) for span in crossed]
        return not any(reign.guessed or len(self.run.reigns.by_epoch[reign.epoch]) > 1 for reign in reigns)

    def _adopt_epoch(self) -> None:
        if self.early:
            self.must("AdoptEpochEarly", self.me)
        else:
            self.persist()
            self.must("AdoptEpoch", self.me)

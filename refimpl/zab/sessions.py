"""The session machine of one server, above ZAB: `Sessions().step(state, input) -> (state, effects)`.

Which sessions exist is replicated: createSession and closeSession are transactions, and every server keeps the `table`
that they build. The tree removes a session's ephemerals when it applies that same closeSession.

Whether a session is alive is known to the leader alone, and only in memory. It runs one timer a session, restarts it
when the client is heard from (learners report that in their replies to pings), and proposes closeSession when it fires.
A new leader starts every timer afresh. The leader also remembers the server through which each session last connected,
its owner, and denies requests that come through another: an abandoned connection must not reorder a client's writes.

Time stays outside: timers are effects. The maps are persistent, so no step on one session copies the others.
"""

from enum import Enum, auto
from typing import assert_never

from immutables import Map

from refimpl.value import Value
from refimpl.zab import sessions_events as ev
from refimpl.zab.sessions_arithmetic import first_session_id, negotiate_timeout, next_session_id, password


class Duty(Enum):
    IDLE = auto()
    LEARNER = auto()
    LEADER = auto()


class Stage(Enum):
    OPENING = auto()
    REVALIDATING = auto()
    ACCEPTED = auto()


class Attachment(Value):
    """A session's connection to this server."""

    connection: int
    timeout: int
    stage: Stage


class SessionState(Value):
    server: int
    table: Map[int, int] = Map()  # each open session's timeout, as of the last applied transaction
    duty: Duty = Duty.IDLE
    next_id: int = 0
    attached: Map[int, Attachment] = Map()
    touched: Map[int, int] = Map()  # a learner's news for the leader
    asked: Map[int, int] = Map()  # how many of its REVALIDATEs for each session are unanswered
    owners: Map[int, int | None] = Map()  # the leader's live sessions; None until a server claims one


Outcome = tuple[SessionState, tuple[ev.Effect, ...]]


class Sessions(Value):
    """The rules. The defaults are ZooKeeper's 2 and 20 ticks, at a tickTime of 2000 ms."""

    min_timeout: int = 4_000
    max_timeout: int = 40_000

    def step(self, state: SessionState, input: ev.Input) -> Outcome:
        match input:
            case ev.Touch(session):
                return self.touch(state, session)
            case ev.Check(session, via):
                return self.check(state, session, via)
            case ev.Connect():
                return self.connect(state, input)
            case ev.Revalidate():
                return self.revalidate(state, input)
            case ev.Revalidated(_, session, valid):
                return self.revalidated(state, session, valid)
            case ev.Disconnected(connection, session):
                return self.detach(state, connection, session), ()
            case ev.Moved(connection, session):
                return self.detach(state, connection, session), (ev.Drop(connection),)
            case ev.Pinged():
                return self.report(state)
            case ev.Report(touches):
                return state, self.renew(state, touches)
            case ev.TimedOut(session):
                return self.expire(state, session)
            case ev.Opening(session, timeout, via):
                return self.track(state, session, timeout, via)
            case ev.Closing(session):
                return self.untrack(state, session)
            case ev.Opened(session, timeout):
                return self.opened(state, session, timeout)
            case ev.Closed(session):
                return self.closed(state, session)
            case ev.Loaded(table):
                return state.but(table=Map(table)), ()
            case ev.Serve(leading, clock):
                return self.serve(state, leading, clock)
            case ev.Stop():
                return self.stop(state)
        assert_never(input)

    # Roles

    def serve(self, state: SessionState, leading: bool, clock: int) -> Outcome:
        state = state.but(duty=Duty.LEADER if leading else Duty.LEARNER, next_id=first_session_id(state.server, clock))
        return self.adopt(state) if leading else (state, ())

    def adopt(self, state: SessionState) -> Outcome:
        """A new leader cannot know who was heard from when, so every session gets its full timeout."""
        timers = tuple(ev.StartTimer(*entry) for entry in sorted(state.table.items()))
        return state.but(owners=Map(dict.fromkeys(state.table))), timers

    def stop(self, state: SessionState) -> Outcome:
        drops = (ev.Drop(attachment.connection) for _, attachment in sorted(state.attached.items()))
        return SessionState(state.server, state.table), (*drops, *map(ev.StopTimer, sorted(state.owners)))

    # Connecting

    def connect(self, state: SessionState, request: ev.Connect) -> Outcome:
        if state.duty is Duty.IDLE or self.is_behind(request):
            return state, (ev.Drop(request.connection),)
        timeout = negotiate_timeout(request.timeout, self.min_timeout, self.max_timeout)
        if request.session == ev.NEW_SESSION:
            return self.create(state, Attachment(request.connection, timeout, Stage.OPENING))
        if request.password != password(request.session):
            return state, (ev.Reject(request.connection),)
        return self.resume(state, request.session, Attachment(request.connection, timeout, Stage.REVALIDATING))

    def is_behind(self, request: ev.Connect) -> bool:
        """A server need not be current, only not behind this client."""
        return request.seen > request.applied

    def create(self, state: SessionState, attachment: Attachment) -> Outcome:
        session = state.next_id
        state = state.but(next_id=next_session_id(session), attached=state.attached.set(session, attachment))
        return state, (ev.SubmitOpen(session, attachment.timeout),)

    def resume(self, state: SessionState, session: int, attachment: Attachment) -> Outcome:
        state, dropped = self.hang_up(state, session)
        state, effects = self.ask_leader(state.but(attached=state.attached.set(session, attachment)), session)
        return state, dropped + effects

    def ask_leader(self, state: SessionState, session: int) -> Outcome:
        """The table cannot say whether a session lives: it may lag, and closeSession may be on its way."""
        timeout = state.attached[session].timeout
        if state.duty is Duty.LEARNER:
            asked = state.asked.set(session, state.asked.get(session, 0) + 1)
            return state.but(asked=asked), (ev.Revalidate(state.server, session, timeout),)
        state, timers = self.claim(state, session, timeout, state.server)
        state, answer = self.answer(state, session, Stage.REVALIDATING, session in state.owners)
        return state, timers + answer

    def revalidate(self, state: SessionState, request: ev.Revalidate) -> Outcome:
        state, timers = self.claim(state, request.session, request.timeout, request.learner)
        return state, (*timers, ev.Revalidated(request.learner, request.session, request.session in state.owners))

    def revalidated(self, state: SessionState, session: int, valid: bool) -> Outcome:
        """Only the answer to the last question counts, whereas ZooKeeper 3.9.5 takes the first.

        A write sent behind an unanswered REVALIDATE would be admitted even after the client had moved on.
        """
        if session not in state.asked:
            return state, ()
        if state.asked[session] > 1:
            return state.but(asked=state.asked.set(session, state.asked[session] - 1)), ()
        return self.answer(state.but(asked=state.asked.delete(session)), session, Stage.REVALIDATING, valid)

    def claim(self, state: SessionState, session: int, timeout: int, via: int) -> Outcome:
        """A reconnect touches a live session and moves it."""
        return self.track(state, session, timeout, via) if session in state.owners else (state, ())

    def answer(self, state: SessionState, session: int, stage: Stage, valid: bool) -> Outcome:
        waiting = state.attached.get(session)
        if waiting is None or waiting.stage is not stage:
            return state, ()
        if not valid:
            return state.but(attached=state.attached.delete(session)), (ev.Reject(waiting.connection),)
        attached = state.attached.set(session, waiting.but(stage=Stage.ACCEPTED))
        return state.but(attached=attached), (ev.Accept(waiting.connection, session, waiting.timeout),)

    def detach(self, state: SessionState, connection: int, session: int) -> SessionState:
        """A session outlives its connection."""
        attachment = state.attached.get(session)
        if attachment is None or attachment.connection != connection:
            return state
        return state.but(attached=state.attached.delete(session))

    def hang_up(self, state: SessionState, session: int) -> Outcome:
        if session not in state.attached:
            return state, ()
        return state.but(attached=state.attached.delete(session)), (ev.Drop(state.attached[session].connection),)

    # Staying alive

    def touch(self, state: SessionState, session: int) -> Outcome:
        attachment = state.attached.get(session)
        if attachment is None or attachment.stage is not Stage.ACCEPTED:
            return state, ()
        if state.duty is Duty.LEADER:
            return state, self.renew(state, ((session, attachment.timeout),))
        return state.but(touched=state.touched.set(session, attachment.timeout)), ()

    def report(self, state: SessionState) -> Outcome:
        return state.but(touched=Map()), (ev.Report(tuple(sorted(state.touched.items()))),)

    def renew(self, state: SessionState, touches: tuple[tuple[int, int], ...]) -> tuple[ev.Effect, ...]:
        return tuple(ev.StartTimer(session, timeout) for session, timeout in touches if session in state.owners)

    def expire(self, state: SessionState, session: int) -> Outcome:
        if session not in state.owners:
            return state, ()
        return state.but(owners=state.owners.delete(session)), (ev.SubmitClose(session),)

    # The leader prepares transactions

    def track(self, state: SessionState, session: int, timeout: int, via: int) -> Outcome:
        return state.but(owners=state.owners.set(session, via)), (ev.StartTimer(session, timeout),)

    def untrack(self, state: SessionState, session: int) -> Outcome:
        """From here on the session's requests are denied, so no ephemeral can follow its closeSession."""
        if session not in state.owners:
            return state, ()
        return state.but(owners=state.owners.delete(session)), (ev.StopTimer(session),)

    def check(self, state: SessionState, session: int, via: int) -> Outcome:
        if session not in state.owners:
            return state, (ev.Deny(ev.Denial.EXPIRED),)
        if state.owners[session] is None:
            return state.but(owners=state.owners.set(session, via)), ()
        return state, (ev.Deny(ev.Denial.MOVED),) if self.has_moved(state, session, via) else ()

    def has_moved(self, state: SessionState, session: int, via: int) -> bool:
        return state.owners[session] != via

    # Every server applies them

    def opened(self, state: SessionState, session: int, timeout: int) -> Outcome:
        return self.answer(state.but(table=state.table.set(session, timeout)), session, Stage.OPENING, valid=True)

    def closed(self, state: SessionState, session: int) -> Outcome:
        if session in state.table:  # an expiry and the client's own close can both commit
            state = state.but(table=state.table.delete(session))
        return self.hang_up(state, session)

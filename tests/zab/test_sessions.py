"""The session machine's rules, one by one."""

import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from refimpl.zab import sessions_events as ev
from refimpl.zab.sessions import Sessions, SessionState
from refimpl.zab.sessions_arithmetic import (
    expiry_deadline,
    first_session_id,
    negotiate_timeout,
    next_session_id,
    password,
)

S, T = 77, 6_000


class Server:
    """Call it with an input to get the effects."""

    def __init__(self, sid, leading=None, table=((S, T),)):
        self.state = SessionState(sid)
        self(ev.Loaded(table))
        if leading is not None:
            self(ev.Serve(leading, clock=5))

    def __call__(self, input):
        self.state, effects = Sessions().step(self.state, input)
        return list(effects)


def resume(connection, session=S, timeout=T, seen=0, applied=0):
    return ev.Connect(connection, session, password(session), timeout, seen, applied)


@pytest.fixture
def leader():
    return Server(1, leading=True)


@pytest.fixture
def learner():
    return Server(2, leading=False)


def test_a_new_session_is_accepted_when_its_transaction_is_applied(leader, learner):
    session = first_session_id(2, 5)
    assert learner(ev.Connect(1, ev.NEW_SESSION, b"", 1, 0, 0)) == [ev.SubmitOpen(session, 4_000)]
    assert learner(ev.Connect(2, ev.NEW_SESSION, b"", 10**6, 0, 0)) == [ev.SubmitOpen(session + 1, 40_000)]
    assert leader(ev.Opening(session, 4_000, via=2)) == [ev.StartTimer(session, 4_000)]
    assert leader(ev.Opened(session, 4_000)) == []
    assert learner(ev.Opened(session, 4_000)) == [ev.Accept(1, session, 4_000)]


def test_a_server_that_is_idle_or_behind_the_client_drops_it_before_any_other_check(learner):
    assert Server(3)(resume(1)) == [ev.Drop(1)]
    assert learner(resume(1, seen=8, applied=7).but(password=b"wrong")) == [ev.Drop(1)]
    assert learner(resume(1, seen=7, applied=7)) == [ev.Revalidate(2, S, T)]


def test_a_wrong_password_is_rejected_and_leaves_the_rightful_connection_alone(leader):
    leader(resume(1))
    assert leader(resume(2).but(password=bytes(16))) == [ev.Reject(2)]
    assert leader(ev.Touch(S)) == [ev.StartTimer(S, T)]


def test_a_reconnect_negotiates_again_and_moves_the_session(leader, learner):
    assert leader(ev.Check(S, via=1)) == []
    (question,) = learner(resume(1, timeout=9_000))
    timer, answer = leader(question)
    assert timer == ev.StartTimer(S, 9_000)
    assert learner(answer) == [ev.Accept(1, S, 9_000)]
    assert leader(ev.Check(S, via=2)) == []
    assert leader(ev.Check(S, via=1)) == [ev.Deny(ev.Denial.MOVED)]


def test_only_the_leaders_last_answer_accepts_a_reconnect(leader, learner):
    (first,) = learner(resume(1))
    dropped, second = learner(resume(2))
    assert dropped == ev.Drop(1)
    assert learner(ev.Opened(S, T)) == []
    assert learner(leader(first)[-1]) == []
    assert learner(leader(second)[-1]) == [ev.Accept(2, S, T)]
    assert learner(ev.Revalidated(2, S, False)) == []


def test_a_late_word_on_an_old_connection_spares_the_new_one(leader):
    leader(resume(1))
    leader(resume(2))
    assert leader(ev.Disconnected(1, S)) == []
    assert leader(ev.Moved(1, S)) == [ev.Drop(1)]
    assert leader(ev.Touch(S)) == [ev.StartTimer(S, T)]
    assert leader(ev.Moved(2, S)) == [ev.Drop(2)]
    assert leader(ev.Touch(S)) == []


def test_a_session_outlives_its_connection(leader):
    leader(resume(1))
    assert leader(ev.Disconnected(1, S)) == []
    assert leader(resume(2)) == [ev.StartTimer(S, T), ev.Accept(2, S, T)]


def test_a_learner_reports_each_touch_once(leader, learner):
    learner(resume(1))
    learner(ev.Touch(S))
    assert learner(ev.Pinged()) == [ev.Report(())]
    learner(ev.Revalidated(2, S, True))
    assert learner(ev.Touch(S)) == []
    assert learner(ev.Pinged()) == [ev.Report(((S, T),))]
    assert learner(ev.Pinged()) == [ev.Report(())]
    assert leader(ev.Report(((S, T), (404, T)))) == [ev.StartTimer(S, T)]


def test_only_the_leader_expires_and_only_once(leader, learner):
    assert learner(ev.TimedOut(S)) == []
    assert leader(ev.TimedOut(S)) == [ev.SubmitClose(S)]
    assert leader(ev.TimedOut(S)) == []


@pytest.mark.parametrize("end", [ev.TimedOut(S), ev.Closing(S)])
def test_a_closing_session_is_dead_before_its_close_commits(leader, learner, end):
    leader(end)
    assert leader(ev.Closing(S)) == []
    assert leader(ev.Check(S, via=1)) == [ev.Deny(ev.Denial.EXPIRED)]
    assert leader(ev.Report(((S, T),))) == []
    assert leader(resume(1)) == [ev.Reject(1)]
    (answer,) = leader(*learner(resume(2)))
    assert learner(answer) == [ev.Reject(2)]


def test_a_close_hangs_up_and_may_come_twice(leader):
    leader(resume(1))
    assert leader(ev.Closing(S)) == [ev.StopTimer(S)]
    assert leader(ev.Closed(S)) == [ev.Drop(1)]
    assert leader(ev.Closed(S)) == []
    assert not leader.state.table


def test_a_new_leader_times_every_session_afresh_with_those_learnt_in_sync(leader):
    leader(resume(1))
    assert leader(ev.Stop()) == [ev.Drop(1), ev.StopTimer(S)]
    leader(ev.Opened(78, 5_000))
    assert leader(ev.Serve(leading=True, clock=9)) == [ev.StartTimer(S, T), ev.StartTimer(78, 5_000)]
    assert leader(ev.Check(S, via=3)) == []


def test_an_effect_is_no_input(leader):
    with pytest.raises(AssertionError):
        leader(ev.Drop(1))


@pytest.mark.parametrize("input", [ev.Touch(S), ev.Check(S, 1), resume(2), ev.Opened(10**6, T), ev.Closed(S)])
@pytest.mark.parametrize("leading", [True, False])
def test_a_step_on_one_session_does_not_copy_the_others(leading, input):
    server = Server(1, leading, tuple((session, T) for session in range(1, 10_001)))
    server(resume(1))
    tracemalloc.start()
    server(input)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 10_000


def test_passwords_are_those_of_javas_generator():
    assert password(0x100000ABCD0001).hex() == "3ce2a199a29138d5a4a928c4efc3a49a"
    assert password(-5).hex() == "d47144b5e45e45c49c3b7fdcd66257ba"


@given(st.integers(1, 255), st.integers(0, 2**63 - 1))
def test_an_id_is_a_signed_long_that_begins_with_its_server(server, clock):
    assert first_session_id(server, clock).to_bytes(8, signed=True)[:6] == bytes([server]) + clock.to_bytes(8)[3:]


def test_ids_avoid_the_containers_mark_and_wrap_as_in_java():
    assert first_session_id(128, 0) == -(2**63) + 1
    assert next_session_id(2**63 - 1) == -(2**63)


@pytest.mark.parametrize(("asked", "given"), [(-1, 4), (4, 4), (9, 9), (40, 40), (41, 40)])
def test_a_timeout_is_clamped(asked, given):
    assert negotiate_timeout(asked, 4, 40) == given


@given(st.integers(0, 2**50), st.integers(0, 2**31), st.integers(1, 10_000))
def test_the_deadline_is_the_next_tick(now, timeout, tick):
    assert expiry_deadline(now, timeout, tick) == ((now + timeout) // tick + 1) * tick

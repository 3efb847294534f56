"""Client histories that no recording has, made by editing one that is healthy."""

import pytest

from conformance.replay.judge import replay
from tests.replay.recorded import evidence, properties

NAME = "zk3104-3.5.10"


def judged(change):
    given = evidence(NAME)
    return replay(given.but(history=tuple(change(list(given.history)))))


def sets(history):
    return [operation for operation in history if operation.f == "set"]


def after_everything(history, operation, **fields):
    line, time = max(each.line for each in history) + 1, max(each.completed_ns or 0 for each in history) + 1
    return operation.but(invoke_line=line, line=line + 1, invoked_ns=time, completed_ns=time + 1, **fields)


@pytest.mark.parametrize("header", [True, False])
def test_a_session_that_reads_behind_its_own_write_reads_backwards(header):
    def change(history):
        old = sets(history)[-2]
        return [*history, after_everything(history, old, f="get", mzxid=old.zxid if header else None)]

    assert properties(judged(change)) == {"client-reads-backwards"}


def test_another_session_may_read_an_old_value():
    def change(history):
        return [*history, after_everything(history, sets(history)[-2], f="sync_get", process=99, session=99)]

    assert judged(change).verdict == "conforms"


def test_a_read_of_a_value_that_the_znode_never_had_diverges():
    def change(history):
        return [each.but(value="never") if each.f == "sync_get" and each.value else each for each in history]

    assert properties(judged(change)) == {"state-diverges"}


def test_a_write_ordered_before_one_that_had_finished_is_not_linearizable():
    def change(history):
        early = sets(history)[0]
        return [*(each for each in history if each is not early), after_everything(history, early, process=99)]

    assert properties(judged(change)) == {"writes-not-linearizable"}


def test_a_conditional_write_on_another_version_is_not_linearizable():
    def change(history):
        return [each.but(f="cas", expected_version=7) if each.f == "set" else each for each in history]

    assert properties(judged(change)) == {"writes-not-linearizable"}


@pytest.mark.parametrize(("value", "found"), [(None, set()), ("never", {"committed-lost"})])
def test_a_write_without_a_zxid_is_looked_for_by_its_value(value, found):
    def change(history):
        first = sets(history)[0]
        return [first.but(zxid=None, value=value or first.value) if each is first else each for each in history]

    assert properties(judged(change)) == found


def test_a_write_past_the_end_of_the_logs_is_lost_if_its_session_had_closed():
    def change(history):
        return [*history, after_everything(history, sets(history)[-1], zxid=0x100000099)]

    assert properties(judged(change)) == {"session-comes-back"}


def test_an_answer_from_an_epoch_that_no_file_reaches_is_inconclusive():
    def change(history):
        return [*history, after_everything(history, sets(history)[-1], zxid=0x900000001, session=99)]

    assert judged(change).verdict == "inconclusive"


def test_reads_under_a_chroot_that_no_write_shows_are_not_accused():
    given = evidence("cold-start-3.8.0")
    reads = tuple(each for each in given.history if each.reads and "/r/" in each.path)
    assert replay(given.but(history=reads)).verdict == "conforms"
    inside = tuple(each.but(path=each.path.removeprefix("/r")) for each in reads)
    assert replay(given.but(history=inside)).verdict == "inconclusive"


def test_paths_recorded_under_a_chroot_are_given_their_prefix():
    given = evidence("cold-start-3.8.0")
    inside = tuple(each.but(path=each.path.removeprefix("/r")) for each in given.history if "/r/" in each.path)
    assert replay(given.but(history=inside)).verdict == "conforms"
    misread = tuple(each.but(value="never") if each.f == "get" and each.value else each for each in inside)
    assert properties(replay(given.but(history=misread))) == {"state-diverges"}

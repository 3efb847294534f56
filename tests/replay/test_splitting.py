"""The signs that a log has lost lines."""

import pytest

from conformance.evidence import events as ev
from conformance.replay.judge import replay
from conformance.replay.splitting import split
from tests.replay.recorded import evidence
from tests.replay.story import Story
from tests.support.recordings import names


def is_patchy(story, server, release="3.8.0"):
    return split(story.evidence().servers[server - 1].but(releases=(release,)))[0].patchy


def after_elections(number):
    story = Story(3)
    for _ in range(number):
        story.elect(3, 1, 2)
        story.write(1, 2)
    return story, story.members[3].events


def where(log, kind):
    return [index for index, event in enumerate(log) if isinstance(event, kind)]


@pytest.mark.parametrize("name", names())
def test_a_whole_log_shows_no_sign(name):
    assert not any(split(server)[0].patchy for server in evidence(name).servers)


def test_two_elections_that_run_into_one_accuse_no_leader_of_a_loss():
    story, log = after_elections(2)
    first, second = where(log, ev.ElectionStarted)
    del log[first + 1 : second + 1]
    log[:] = [event for event in log if not isinstance(event, ev.SyncStarted)]
    assert is_patchy(story, 3)
    assert not replay(story.evidence()).findings


def test_an_election_that_is_missing_shows_in_the_next_round():
    story, log = after_elections(3)
    _, _, second, _, third, _ = where(log, ev.RoleTaken)
    del log[second:third]
    assert is_patchy(story, 3)


@pytest.mark.parametrize(
    ("millis", "release", "patchy"), [(5000, "3.8.0", False), (9, "3.8.0", True), (9, "3.5.9", False)]
)
def test_an_election_must_have_taken_as_long_as_its_log(millis, release, patchy):
    story, log = after_elections(1)
    [at] = where(log, ev.ElectionStarted)
    log[at] = log[at].but(at=log[at].at.but(time=10.0))
    log.append(ev.ElectionTook(log[at].at.but(time=15.0), "leading", millis))
    assert is_patchy(story, 3, release) == patchy


@pytest.mark.parametrize(("server", "times", "patchy"), [(1, 1, False), (1, 2, True), (3, 1, True)])
def test_only_a_learner_connects_to_a_leader_and_only_once(server, times, patchy):
    story, _ = after_elections(1)
    for _ in range(times):
        story.members[server].log(ev.LeaderConnected, "zk3:2888")
    assert is_patchy(story, server) == patchy


@pytest.mark.parametrize(("heard", "patchy"), [(True, False), (False, True)])
def test_a_wiped_server_may_pass_on_a_vote_for_what_it_once_had(heard, patchy):
    story, _ = after_elections(1)
    story.wipe(3)
    member = story.members[3]
    member.log(ev.RoleTaken, "looking")
    member.log(ev.ElectionStarted, 3, 0)
    for sender in (1, 3) if heard else (3,):
        member.log(ev.VoteReceived, sender, "looking", 3, 0x100000001, 1, 1, "looking")
    assert is_patchy(story, 3) == patchy


@pytest.mark.parametrize(("receivers", "verdict"), [((1,), "violates"), ((1, 2), "inconclusive")])
def test_a_vote_that_two_servers_heard_was_cast_whatever_its_senders_log_lacks(receivers, verdict):
    story, _ = after_elections(1)
    story.write(1, 2)
    for receiver in receivers:
        story.members[receiver].log(ev.VoteReceived, 3, "looking", 3, 0x100000001, 2, 1, "following")
    story.elect(3, 1, 2)
    story.write(1, 2)
    assert replay(story.evidence()).verdict == verdict

import pytest

from refimpl.zab.effects import Look, StartServing
from refimpl.zab.election import NO_VOTE, Ballot, Elector, Notification, Notify, Silence, State, Vote, Wait
from refimpl.zab.ensemble import Ensemble
from refimpl.zab.inputs import Elected
from refimpl.zab.peer import Peer

ENSEMBLE = Ensemble(frozenset({1, 2, 3}), frozenset({9}))


def run(*inputs, sid=1):
    """The state of a server that stands with epoch 2 and zxid 20, and its effects on the last input."""
    state = Elector()
    for input in Look(2, 20), *inputs:
        state, effects = Peer(sid, ENSEMBLE).election.step(state, input)
    return state, effects


def ballot(sender, vote, round=1, state=State.LOOKING):
    return Ballot(sender, Notification(state, round, vote))


@pytest.mark.parametrize(
    ("vote", "wins"), [(Vote(3, 10, 2), True), (Vote(1, 30, 2), False), (Vote(2, 19, 2), False), (Vote(2, 20, 2), True)]
)
def test_votes_are_ordered_by_epoch_then_zxid_then_id(vote, wins):
    assert run(ballot(2, vote))[0].vote == (vote if wins else Vote(2, 20, 1))


def test_a_quorum_ends_the_election_only_after_a_wait_in_which_no_better_vote_comes():
    second, third = ballot(2, Vote(2, 20, 2)), ballot(3, Vote(2, 20, 3))
    assert run(second)[1][-1] == Wait(final=True)
    assert run(second, Silence())[1] == [Elected(2)]
    assert run(second, ballot(3, Vote(1, 0, 3), round=7), Silence())[1] == [Elected(2)]
    assert run(second, third, Silence())[1] == [Elected(3)]
    assert run(ballot(2, Vote(2, 20, 1)), Silence())[0].state is State.LEADING


def test_silence_without_a_quorum_sends_the_vote_again():
    state, effects = run(Silence())
    assert effects == [Notify(2, state.notification), Notify(3, state.notification), Wait(final=False)]


def test_a_later_round_starts_from_the_servers_own_vote_and_an_earlier_one_is_answered():
    state, effects = run(ballot(2, Vote(1, 0, 2), round=4), ballot(3, Vote(9, 0, 3)))
    assert (state.round, state.vote) == (4, Vote(2, 20, 1))
    assert effects[0] == Notify(3, state.notification)


def test_a_server_joins_a_running_ensemble_once_its_leader_speaks():
    worse = Vote(1, 0, 3)
    follower, leader = ballot(2, worse, 5, State.FOLLOWING), ballot(3, worse.but(zxid=1), 5, State.LEADING)
    assert run(follower, ballot(3, worse, 5, State.FOLLOWING))[0].state is State.LOOKING
    assert run(follower, leader)[1] == [Elected(3)]
    assert run(follower, leader, sid=9)[0].state is State.OBSERVING


def test_a_server_that_others_follow_leads_only_in_that_round():
    own = Vote(2, 20, 1)
    assert run(ballot(2, own, 1, State.FOLLOWING))[1] == [Elected(1)]
    assert run(ballot(2, own, 5, State.FOLLOWING), ballot(3, own, 5, State.FOLLOWING))[0].state is State.LOOKING


def test_a_settled_server_answers_with_the_epoch_that_it_serves():
    _, effects = run(ballot(2, Vote(2, 20, 2)), Silence(), StartServing(3, 2), Silence(), ballot(3, Vote(0, 0, 3)))
    assert effects == [Notify(3, Notification(State.FOLLOWING, 1, Vote(3, 20, 2)))]


def test_observers_are_answered_and_neither_stand_nor_count():
    state, effects = run(ballot(9, Vote(2, 20, 1)))
    assert (state.received, effects) == (frozenset(), [Notify(9, state.notification)])
    assert run(sid=9)[0].vote == NO_VOTE

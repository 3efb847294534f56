"""One rule of the core a test, as a server would meet it."""

import pytest

from refimpl.zab import effects as do
from refimpl.zab import messages as say
from refimpl.zab.core import Zab
from refimpl.zab.ensemble import Ensemble
from refimpl.zab.inputs import (
    Elected,
    FromLeader,
    FromLearner,
    LeaderLost,
    LearnerLost,
    LogFailed,
    Logged,
    Propose,
    Submit,
    Timeout,
)
from refimpl.zab.state import Looking
from refimpl.zab.zxid import LAST_COUNTER, UNKNOWN_ZXID, pretty
from refimpl.zab.zxid import make_zxid as z


def txn(epoch, counter):
    return say.Txn(z(epoch, counter), "w")


class Driven:
    """Server 1 of `voters`, with server 9 as an observer."""

    def __init__(self, voters=3, sid=1, epoch=0, snapshot=0, log=(), **options):
        self.zab = Zab(sid, Ensemble(frozenset(range(1, voters + 1)), frozenset({9})), **options)
        self.state = self.zab.recover(epoch, epoch, snapshot, log)

    def __call__(self, *inputs):
        """The effects of the last input."""
        for input in inputs:
            self.state, effects = self.zab.step(self.state, input)
        return effects

    def admit(self, *learners, zxid=None):
        """Take learners through discovery and sync."""
        self(*(FromLearner(sid, say.FollowerInfo(0)) for sid in learners))
        self(*(FromLearner(sid, say.AckEpoch(0, self.state.last_zxid if zxid is None else zxid)) for sid in learners))
        return self(*(FromLearner(sid, say.Ack(z(self.state.accepted_epoch, 0))) for sid in learners))

    def hear(self, *messages):
        return self(*map(FromLeader, messages))


def leader(*followers, **options):
    server = Driven(**options)
    server(Elected(1))
    if followers:
        server.admit(*followers)
    return server


def learner(*messages, **options):
    server = Driven(**options)
    server(Elected(2))
    server.hear(say.LeaderInfo(5), *messages)
    return server


SERVING = say.Diff(0), say.NewLeader(5), say.UpToDate()


def test_the_new_epoch_exceeds_what_a_quorum_accepted_and_is_stored_before_it_is_offered():
    server = leader(epoch=2)
    assert server(FromLearner(9, say.FollowerInfo(7))) == []  # an observer raises it, but does not count
    assert server(FromLearner(2, say.FollowerInfo(4))) == [
        do.SaveAcceptedEpoch(8),
        do.Send(2, say.LeaderInfo(8)),
        do.Send(9, say.LeaderInfo(8)),
    ]
    assert server(FromLearner(3, say.FollowerInfo(20))) == [do.Send(3, say.LeaderInfo(8))]


@pytest.mark.parametrize(
    ("offered", "effects"),
    [
        (4, [do.SaveAcceptedEpoch(4), do.ToTheLeader(say.AckEpoch(3, 0))]),
        (3, [do.ToTheLeader(say.AckEpoch(say.NO_PROMISE, 0))]),
        (2, [do.HangUp(), do.Flush(), do.Look(3, 0)]),
    ],
)
def test_an_epoch_is_promised_once(offered, effects):
    assert Driven(epoch=3)(Elected(2), FromLeader(say.LeaderInfo(offered))) == effects


def test_a_learner_that_is_ahead_or_makes_no_promise_does_not_count():
    server = leader(epoch=1, log=[txn(1, 1)])
    server(FromLearner(2, say.FollowerInfo(1)), FromLearner(3, say.FollowerInfo(2)))
    assert server(FromLearner(2, say.AckEpoch(1, z(1, 2)))) == [do.Drop(2, "it is ahead of the leader")]
    assert server(FromLearner(3, say.AckEpoch(say.NO_PROMISE, 0))) == []


@pytest.mark.parametrize(
    ("last", "first_packet", "sent"),
    [
        (z(6, 2), say.Diff(z(6, 2)), 0),
        (z(5, 2), say.Diff(z(6, 2)), 2),
        (z(6, 0), say.Diff(z(6, 2)), 2),  # a Java server that led epoch 6
        (z(6, 3), say.Trunc(z(6, 2)), 0),
        (z(5, 3), None, 0),  # the textbook's TRUNC and DIFF
        (z(5, 1), None, 0),  # older than the window
        (z(7, 0), None, 0),
        (UNKNOWN_ZXID, None, 0),
    ],
)
def test_the_leader_syncs_as_zookeeper_3_9_does(last, first_packet, sent):
    server = leader(2, epoch=6, log=[txn(5, 1), txn(5, 2), txn(6, 1), txn(6, 2)], window=3)
    effects = server(FromLearner(3, say.FollowerInfo(6)), FromLearner(3, say.AckEpoch(6, last)))
    assert effects[0] == (do.Send(3, first_packet) if first_packet else do.SendSnapshot(3, z(6, 2)))
    assert effects[1 + 2 * sent :] == [do.Send(3, say.NewLeader(7))]


def test_only_the_ack_of_newleader_establishes_the_leader():
    server = leader()
    server(FromLearner(2, say.FollowerInfo(0)), FromLearner(2, say.AckEpoch(0, 0)))
    assert server(FromLearner(2, say.Ack(z(1, 1)))) == []
    assert server(FromLearner(2, say.Ack(z(1, 0))))[0] == do.StartServing(1, 1)


def test_followers_alone_can_commit_and_observers_are_informed():
    server = leader(2, 3)
    server.admit(9)
    first = txn(1, 1)
    assert server(Propose("w")) == [do.Send(2, say.Proposal(first)), do.Send(3, say.Proposal(first)), do.Append(first)]
    assert server(FromLearner(9, say.Ack(first.zxid)), FromLearner(2, say.Ack(first.zxid))) == []
    assert server(FromLearner(3, say.Ack(first.zxid))) == [
        do.Send(2, say.Commit(first.zxid)),
        do.Send(3, say.Commit(first.zxid)),
        do.Send(9, say.Inform(first)),
        do.Apply(first),
    ]


def test_an_ack_does_not_outlive_a_sync_that_cuts_the_proposal():
    server = leader(2)
    server(Propose("w"), FromLearner(2, say.Ack(z(1, 1))), LearnerLost(2))
    server.admit(2, zxid=z(1, 1))
    assert server(Logged(z(1, 1))) == []
    assert do.Apply(txn(1, 1)) in server(FromLearner(2, say.Ack(z(1, 1))))


def test_the_leader_steps_down_rather_than_let_the_counter_roll_over():
    server = leader(2, first_counter=LAST_COUNTER - 1)
    assert server(Propose("w"))[-1] == do.Append(txn(1, LAST_COUNTER - 1))
    assert server(Propose("w"))[-1] == do.Look(1, z(1, LAST_COUNTER - 1))


def test_the_leader_steps_down_without_a_quorum():
    server = leader(2)
    assert server(Timeout()) == [do.StartTimer(established=True)]
    assert server(LearnerLost(2), Timeout()) == [do.StopServing(), do.Flush(), do.Look(1, 0)]


def test_one_voter_serves_alone():
    server = Driven(voters=1)
    assert do.StartServing(1, 1) in server(Elected(1))
    assert server(Submit("w")) == [do.Prepare(1, "w")]
    assert server(Propose("w"), Logged(z(1, 1))) == [do.Apply(txn(1, 1))]


def test_writes_are_forwarded_to_the_leader():
    assert learner(*SERVING)(Submit("w")) == [do.ToTheLeader(say.Request("w"))]
    assert leader(2)(FromLearner(2, say.Request("w"))) == [do.Prepare(2, "w")]
    assert learner()(Submit("w")) == []


@pytest.mark.parametrize(
    ("start", "saved"),
    [
        (say.Diff(z(2, 1)), [do.Append(txn(2, 1)), do.Apply(txn(2, 1)), do.Flush()]),
        (say.Trunc(0), [do.Truncate(0), do.Append(txn(2, 1)), do.Apply(txn(2, 1)), do.Flush()]),
        (say.Snap(0, "image"), [do.Restore(0, "image"), do.Apply(txn(2, 1)), do.SaveSnapshot(z(2, 1))]),
    ],
)
def test_a_learner_stores_the_history_then_the_epoch_and_then_acks(start, saved):
    server = learner(start, say.Proposal(txn(2, 1)), say.Commit(z(2, 1)), say.Proposal(txn(5, 1)), log=[txn(1, 1)])
    assert server.hear(say.NewLeader(5)) == [*saved, do.SaveCurrentEpoch(5), do.ToTheLeader(say.Ack(z(5, 0)))]
    assert server.hear(say.Commit(z(5, 1))) == []
    assert server.hear(say.UpToDate()) == [do.StartServing(5, 2), do.Append(txn(5, 1)), do.Apply(txn(5, 1))]


def test_a_learner_asks_for_a_snapshot_rather_than_truncate_below_its_own():
    server = learner(snapshot=z(1, 2))
    assert server.hear(say.Trunc(z(1, 1))) == [do.HangUp(), do.Connect(2), do.ToTheLeader(say.FollowerInfo(5))]
    assert server.hear(say.LeaderInfo(5)) == [do.ToTheLeader(say.AckEpoch(say.NO_PROMISE, UNKNOWN_ZXID))]


def test_a_follower_acks_what_is_logged_and_applies_what_is_committed():
    server = learner(*SERVING)
    assert server.hear(say.Proposal(txn(5, 1))) == [do.Append(txn(5, 1))]
    assert server.hear(say.Commit(z(5, 1))) == [do.Apply(txn(5, 1))]
    assert server(Logged(z(5, 1))) == [do.ToTheLeader(say.Ack(z(5, 1)))]


def test_an_observer_logs_and_never_acks():
    server = learner(say.Diff(0), say.Inform(txn(5, 1)), say.NewLeader(5), say.UpToDate(), sid=9)
    assert server.hear(say.Inform(txn(5, 2))) == [do.Append(txn(5, 2)), do.Apply(txn(5, 2))]
    assert server(Logged(z(5, 2))) == []


def test_on_leaving_a_server_stands_with_its_whole_log():
    effects = learner(*SERVING, say.Proposal(txn(5, 1)))(LeaderLost())
    assert effects == [do.HangUp(), do.StopServing(), do.Flush(), do.Apply(txn(5, 1)), do.Look(5, z(5, 1))]


def test_a_message_out_of_turn_ends_the_connection():
    assert learner(*SERVING, say.Proposal(txn(5, 1)), say.Commit(z(5, 2))).state.role == Looking()
    assert leader()(FromLearner(2, say.Ack(0))) == [do.Drop(2, "it sent Ack out of turn")]
    assert Driven()(FromLearner(2, say.FollowerInfo(0))) == [do.Drop(2, "this server does not lead")]


def test_a_zxid_reads_as_its_epoch_and_counter():
    assert [pretty(zxid) for zxid in (0x5_0000_000A, UNKNOWN_ZXID)] == ["(5,10)", "unknown"]


def test_a_server_that_cannot_log_halts():
    assert learner(*SERVING)(LogFailed()) == [do.Halt()]

"""`zab conform`, on smaller models than it explores by default."""

import pytest

from conformance.conform import election
from conformance.conform import zab as broadcast
from conformance.conform.check import conform
from refimpl.zab import effects as do
from refimpl.zab.core import Zab
from refimpl.zab.election import Election
from tests.support.command import refusal, zab
from tests.support.specs import edited


@pytest.fixture
def small(monkeypatch):
    monkeypatch.setattr(broadcast, "EXPLORED", [{**broadcast.COMMON, "servers": 2}])
    monkeypatch.setattr(election, "ALONE", [{"servers": 3, "observers": 0, "rounds": 1, "faults": 0}])
    monkeypatch.setattr(election, "WITH_ZAB", {**election.WITH_ZAB, "servers": 2})


def test_the_code_conforms_and_takes_every_action():
    ran = zab("conform", "--json")
    assert (ran.code, ran.json["verdict"], ran.json["actions_never_taken"]) == (0, "conforms", [])
    assert ran.json["steps_checked"] > 10_000
    assert "LoseDisk" in ran.json["replay_only"]


class EpochFirst(Zab):
    """The same writes and the same state afterwards, in another order."""

    def on_new_leader(self, s, epoch, out):
        s = super().on_new_leader(s, epoch, out)
        out.sort(key=lambda effect: not isinstance(effect, do.SaveCurrentEpoch))
        return s


class PromisesBeforeWriting(Zab):
    def on_leader_info(self, s, epoch, out):
        s = super().on_leader_info(s, epoch, out)
        out.sort(key=lambda effect: isinstance(effect, do.SaveAcceptedEpoch))
        return s


class SmallerIdWins(Election):
    def beats(self, new, old):
        return (new.epoch, new.zxid, -new.leader) > (old.epoch, old.zxid, -old.leader)

    def own_vote(self, epoch, zxid):
        return super().own_vote(0, 0)


@pytest.mark.parametrize(
    ("rules", "input"), [(EpochFirst, "NewLeader"), (PromisesBeforeWriting, "LeaderInfo"), (SmallerIdWins, "Look")]
)
def test_a_change_to_the_code_is_rejected(small, rules, input):
    result = conform(rules=rules)
    assert result.verdict == "violates"
    assert input in result.mismatch.input


def test_a_change_to_the_spec_is_rejected_with_what_each_side_does(small, tmp_path):
    ran = zab("conform", "--spec", edited(tmp_path, "zab", r"server\[i\].acceptedEpoch \+ 1", "7"))
    assert ran.code == 1
    assert "Elected(leader=" in ran.out
    assert ".epoch' = 1" in ran.out  # the code
    assert ".epoch' = 7" in ran.out  # the spec


def test_an_action_that_the_code_never_takes_is_named(small):
    result = conform(rules=Zab)
    assert (result.verdict, result.mismatch) == ("violates", None)
    assert "zab!ReceiveInform" in result.actions_never_taken


def test_a_spec_that_does_not_parse_is_refused(small, tmp_path):
    assert "fle.tla" in refusal("conform", "--spec", edited(tmp_path, "fle", r"Down == ", "Down == ) "))

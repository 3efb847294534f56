"""`zab conform`, on smaller models than it explores by default."""

import signal

import pytest

from conformance.conform import election
from conformance.conform import zab as broadcast
from conformance.conform.check import conform
from model_check.catalogue import BadRequest
from model_check.variants.fixed_bugs import DiffWithinRange
from refimpl.zab import effects as do
from refimpl.zab.core import Zab
from refimpl.zab.election import Election
from refimpl.zab.inputs import Elected
from refimpl.zab.peer import Peer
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
    assert ran.json["steps_checked"] > 100_000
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


class WithThatElection(Peer):
    election_rules = SmallerIdWins


class TellsZabItWon(Election):
    def settle(self, round, vote, out):
        out.append(Elected(self.sid))
        return super().settle(round, vote, [])


class TellsZabNothing(Election):
    def settle(self, round, vote, out):
        return super().settle(round, vote, [])


@pytest.mark.parametrize(
    ("rules", "input"),
    [
        (EpochFirst, "NewLeader"),
        (PromisesBeforeWriting, "LeaderInfo"),
        (SmallerIdWins, "Look"),
        (WithThatElection, "Look"),
        (TellsZabItWon, "Silence"),
        (TellsZabNothing, "Silence"),
    ],
)
def test_a_change_to_the_code_is_rejected(small, rules, input):
    result = conform(rules=rules, workers=1)
    assert result.verdict == "violates"
    assert input in result.mismatch.input


class CutsIntoASnapshot(Zab):
    def can_truncate(self, s, zxid):
        return True


@pytest.mark.parametrize(("rules", "input"), [(DiffWithinRange, "AckEpoch"), (CutsIntoASnapshot, "NewLeader")])
def test_the_rare_cases_of_sync_are_reached(monkeypatch, rules, input):
    monkeypatch.setattr(broadcast, "EXPLORED", [bounds for bounds in broadcast.EXPLORED if bounds["faults"] != "any"])
    assert input in conform(rules=rules, workers=1).mismatch.input


def test_a_misspelt_rule_gets_no_verdict():
    class Misspelt(Zab):
        def is_ahaed(self, s, ack): ...

    with pytest.raises(BadRequest, match="did you mean is_ahead"):
        conform(rules=Misspelt)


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


@pytest.mark.parametrize("rules", [Zab, EpochFirst])
def test_the_result_does_not_depend_on_the_number_of_workers(monkeypatch, rules):
    monkeypatch.setattr(broadcast, "EXPLORED", [{**broadcast.COMMON, "servers": n, "epochs": 1} for n in (2, 1, 2)])
    alone, shared = (conform(rules=rules, workers=workers).as_json() | {"seconds": 0} for workers in (1, 3))
    assert alone == shared
    assert alone["steps_checked"] > 100 and alone["spec_hash"]


def test_a_step_is_judged_anew_under_other_members(monkeypatch, tmp_path):
    voters, observer = {"servers": 2}, {"servers": 1, "observers": 1}
    spec_dir = edited(
        tmp_path, "zab", r'server\[i\].phase # "election"', r'server[i].phase # "election" /\ i \in Voter'
    )
    monkeypatch.setattr(broadcast, "EXPLORED", [{**broadcast.COMMON, **each} for each in (voters, observer)])
    mismatch = conform(str(spec_dir), Zab, workers=1).mismatch
    assert (mismatch.input, "GATHER" in mismatch.state) == ("LeaderLost()", True)  # as voter 2 did in the first model


def test_ctrl_c_in_a_search_ends_the_whole_check(small):
    class Interrupted(Zab):
        def on_leader_info(self, s, epoch, out):
            if not pressed:
                pressed.append(signal.raise_signal(signal.SIGINT))
            return super().on_leader_info(s, epoch, out)

    pressed = []
    with pytest.raises(KeyboardInterrupt):
        conform(rules=Interrupted, workers=1)


def test_a_variant_is_taken_from_a_file(small, tmp_path):
    file = tmp_path / "mine.py"
    file.write_text(
        """
from model_check.api import Variant
from refimpl.zab.core import Zab

class Hasty(Zab):
    def may_commit(self, acked):
        return len(acked) >= 1

VARIANTS = [Variant("broadcast", "hasty", "One ack commits.", Hasty, breaks=None)]
"""
    )
    ran = zab("conform", file, "--json")
    assert (ran.code, ran.json["mismatch"]["module"]) == (1, "zab")
    assert "no such file" in refusal("conform", tmp_path / "absent.py")
    assert "--variant" in refusal("conform", "hasty")

"""A bug's counterexample shows that bug, and not just some violation."""

import re

import pytest

from model_check import catalogue
from model_check.models.cluster.host import Node
from model_check.variants.fixed_bugs import MisplacedBracket
from refimpl.zab.election import Vote
from refimpl.zab.ensemble import Ensemble
from refimpl.zab.state import Leading, Learning, Looking, Phase
from refimpl.zab.zxid import make_zxid
from tests.support.searches import searched
from zabkit.checking import check

BUGS = {
    variant.name: variant
    for variant in catalogue.variants()
    if variant.model in ("election", "broadcast") and re.match(r"ZOOKEEPER-|3\.9\.5-", variant.name) and variant.breaks
}
MECHANISMS = {}


class Run:
    def __init__(self, checked):
        self.states = [step.state for step in checked.trace.steps]
        self.lines = [scene.text.replace("server ", "") for scene in checked.story.scenes]
        self.error = checked.story.error

    def tells(self, *patterns):
        """Whether steps like these occur in this order. A, B and C stand for the same servers throughout."""
        pattern = r"(?:.*\n)*?".join(rf"^{pattern}.*\n" for pattern in patterns)
        for name in "ABC":
            first, *rest = re.split(rf"\b{name}\b", pattern)
            pattern = first + (rf"(?P<{name}>\d)" + f"(?P={name})".join(rest) if rest else "")
        return re.search(pattern, "\n".join(self.lines) + "\n", re.MULTILINE)

    def nodes(self, at=None):
        """Every server in every state, or in the states after the steps that match."""
        states = [state for state, line in zip(self.states, self.lines, strict=True) if re.search(at or "", line)]
        return [value for state in states for value in state.values() if isinstance(value, Node)]

    @property
    def in_the_end(self):
        return [value for value in self.states[-1].values() if isinstance(value, Node)]


def mechanism(name):
    return lambda test: MECHANISMS.setdefault(name, test)


def writes(txns):
    return [txn.payload for txn in txns]


def serves(run, *payloads):
    return any(node.serving and writes(node.tree) == list(payloads) for node in run.in_the_end)


def is_in(node, kind, phase):
    return isinstance(node.server.role, kind) and node.server.role.phase is phase


def remembers_more_than_its_disk(node):
    return node.server.role == Looking() and not node.todo and len(node.tree) > len(node.disk.history)


@mechanism("ZOOKEEPER-335")
def an_epoch_is_chosen_again(run):
    first = run.tells("A receives ACK of NEWLEADER 1 from B")
    both = f"[{first['A']}{first['B']}]"
    assert run.tells(first[0].strip(), f"{both} receives LEADERINFO epoch 1 from C", "C receives ACK of NEWLEADER 1")


@mechanism("ZOOKEEPER-1154")
def a_stale_tail_gets_a_diff(run):
    assert run.tells(r"A receives ACKEPOCH .*zxid \(2,1\) from B", r"B receives DIFF \(3,1\) from A")
    assert serves(run, "w1", "w2", "w3") and serves(run, "w1", "w3")


@mechanism("ZOOKEEPER-1277")
def a_proposal_of_the_next_epoch_stays_open(run):
    leader = next(node for node in run.in_the_end if is_in(node, Leading, Phase.BROADCAST))
    assert (leader.serving, [txn.zxid for txn in leader.server.pending]) == (1, [make_zxid(2, 0)])
    assert all(writes(node.disk.log) == ["w1", "w2", "w3"] for node in run.in_the_end)


@mechanism("ZOOKEEPER-1419")
def two_votes_beat_each_other(run):
    elector = run.states[-1]["server 1's election"]
    assert (elector.own, elector.vote) == (Vote(2, make_zxid(1, 1), 1), Vote(1, make_zxid(1, 1), 3))
    rules = MisplacedBracket(1, Ensemble(frozenset({1, 2, 3})))
    assert rules.beats(elector.own, elector.vote) and rules.beats(elector.vote, elector.own)


@mechanism("ZOOKEEPER-1549")
def trunc_reloads_the_snapshot(run):
    assert run.tells("a client sends write w2 to A", "A takes itself for the leader", r"A receives TRUNC \(1,1\)")
    assert any(node.serving and writes(node.disk.snapshot) == writes(node.tree) == ["w1", "w2"] for node in run.nodes())


@mechanism("ZOOKEEPER-1653")
def the_snapshot_is_ahead_of_the_epoch(run):
    assert run.tells("A receives SNAP", "A writes a snapshot")
    assert "CRASH" in run.error and "currentEpoch 0 is older than the last zxid, (1,1)" in run.error


@mechanism("ZOOKEEPER-2355")
def a_zxid_is_reported_that_was_never_received(run):
    assert run.tells(r"A receives DIFF \(2,1\) from B", "A's link to B breaks", r"B .*ACKEPOCH .*zxid \(2,1\) from A")
    assert serves(run, "w1", "w3")


@mechanism("ZOOKEEPER-2845")
def a_server_stands_without_its_logged_tail(run):
    assert any(n.server.role == Looking() and n.disk.log and n.server.last_zxid == 0 for n in run.nodes())
    assert any(node.serving == 2 and node.tree == () for node in run.in_the_end)


@mechanism("ZOOKEEPER-2959")
def only_an_observer_has_promised(run):
    leader = run.tells("A receives ACKEPOCH currentEpoch 0.* from 4", "A receives ACK of NEWLEADER 1")["A"]
    assert not run.tells(f"{leader} receives ACKEPOCH currentEpoch .* from [123]")


@mechanism("ZOOKEEPER-3911")
def a_leader_is_established_on_a_diff_in_memory(run):
    followers = [node for node in run.nodes(at="ACK of NEWLEADER 3") if is_in(node, Learning, Phase.SYNCED)]
    assert any(writes(n.server.role.committed) == ["w2"] and writes(n.disk.log) == ["w1"] for n in followers)


@mechanism("ZOOKEEPER-4394")
def commit_falls_between_newleader_and_uptodate(run):
    late = run.tells("A receives DIFF", "A receives PROPOSAL", "A receives NEWLEADER")["A"]
    assert not run.tells(f"{late} receives UPTODATE")
    assert re.match(f"server {late}, given .*Commit.* raises IndexError", run.error)


@mechanism("ZOOKEEPER-4643")
def a_server_wins_on_an_epoch_whose_history_it_lacks(run):
    winner = run.tells(
        r". receives ACK \(2,1\)",
        r"A receives DIFF \(2,1\)",
        "A writes currentEpoch 3",
        "A crashes",
        r"B receives TRUNC \(1,1\) from A",
    )["A"]
    assert not run.tells(f"{winner} logs w2") and not run.tells(". receives ACK of NEWLEADER 3")


@mechanism("ZOOKEEPER-4646")
def a_leader_is_established_on_a_queued_diff(run):
    followers = [node for node in run.nodes(at="ACK of NEWLEADER 3") if is_in(node, Learning, Phase.SYNCED)]
    assert any(writes(node.unlogged) == ["w2"] for node in followers)
    assert run.tells(". receives ACK of NEWLEADER 3 from A", "A crashes")


@mechanism("ZOOKEEPER-4712")
def a_write_reaches_the_log_after_the_role_has_ended(run):
    assert any(node.server.role == Looking() and not node.todo and node.unlogged for node in run.nodes())
    assert run.tells(r". receives ACKEPOCH currentEpoch 1, zxid \(0,0\) from A", "A crashes")
    assert serves(run, "w1", "w2") and serves(run, "w2")


@mechanism("ZOOKEEPER-4882")
def a_write_is_applied_and_never_logged(run):
    assert run.tells(r"A receives COMMIT \(2,1\)", "A fails to log w2", r"A receives DIFF \(2,1\)", "A crashes")
    assert any(map(remembers_more_than_its_disk, run.nodes())) and serves(run, "w1", "w3")


@mechanism("ZOOKEEPER-4925")
def a_diff_is_made_from_a_window_with_a_hole(run):
    assert run.tells(r"A receives DIFF \(2,1\)", r"B receives DIFF \(1,1\) from A")
    leader = next(node for node in run.in_the_end if is_in(node, Leading, Phase.BROADCAST))
    assert writes(leader.server.window) == ["w1", "w3"]
    assert serves(run, "w1", "w2", "w3") and serves(run, "w1", "w3")


@mechanism("ZOOKEEPER-5094")
def a_sync_by_trunc_breaks_off(run):
    assert run.tells("A receives TRUNC", r"A receives COMMIT \(2,1\)", r"A receives DIFF \(2,1\)", "A crashes")
    assert any(map(remembers_more_than_its_disk, run.nodes())) and serves(run, "w1", "w3")


@mechanism("3.9.5-stale-ack")
def the_one_follower_that_acked_is_truncated(run):
    assert run.tells(r"A receives ACK \(2,1\) from B", r"B receives TRUNC \(1,1\) from A", "B cuts its log")
    assert sum(bool(re.search(r"ACK \(2,1\)", line)) for line in run.lines) == 1
    assert sum("w2" in writes(node.disk.history) for node in run.in_the_end) == 1


@mechanism("3.9.5-trunc-keeps-one")
def the_truncated_record_is_still_in_the_log(run):
    assert run.tells("a client sends write w1 to A", r"A receives TRUNC \(0,0\)", "A receives UPTODATE")
    assert any(node.serving == 2 and writes(node.disk.log) == writes(node.tree) == ["w1"] for node in run.in_the_end)


@mechanism("3.9.5-unsynced-snapshot")
def a_snapshot_alone_held_the_write(run):
    assert run.tells("A receives TRUNC", r"A receives COMMIT \(2,1\)", "A receives NEWLEADER", "A crashes")
    assert any("w2" in writes(node.disk.snapshot) and node.disk.synced for node in run.nodes())
    assert serves(run, "w1", "w3")


@mechanism("3.9.5-diff-restart")
def the_log_is_ahead_of_the_epoch(run):
    assert run.tells("A receives DIFF", "A receives NEWLEADER", "A logs w2")
    assert "CRASH" in run.error and "currentEpoch 1 is older than the last zxid, (2,1)" in run.error


@pytest.mark.parametrize("name", BUGS)
def test_the_trace_shows_the_mechanism(name):
    MECHANISMS[name](Run(searched(BUGS[name].model, name)))


def test_a_mechanism_does_not_fit_another_bugs_trace():
    for name, other in ("ZOOKEEPER-4643", "ZOOKEEPER-4646"), ("ZOOKEEPER-4646", "ZOOKEEPER-3911"):
        with pytest.raises((AssertionError, TypeError)):
            MECHANISMS[name](Run(searched("broadcast", other)))


@pytest.mark.parametrize("number", [335, 1277, 1419, 1653, 2355, 2845, 4394, 4712])
def test_the_core_holds_at_a_bugs_bounds(number):
    """The larger searches are in benchmarks/bug_times.py."""
    bug = BUGS[f"ZOOKEEPER-{number}"]
    assert check(bug.model, bounds=bug.bounds, liveness=bug.breaks == "commit-never-arrives")

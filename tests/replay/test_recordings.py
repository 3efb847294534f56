import json
import re

import msgspec
import pytest

from conformance.evidence.model import Evidence
from conformance.replay.judge import replay
from tests.replay.recorded import ends, evidence, properties, result, without
from tests.support.recordings import label, names


def labelled(name):
    return {label(name).get("property"), *label(name).get("also", ())} - {None}


@pytest.mark.parametrize("name", names())
def test_verdict_epochs_and_property_match_the_label(name):
    judged, truth = result(name), label(name)
    assert judged.verdict == truth["verdict"]
    assert [(e.epoch, e.leader) for e in judged.epochs] == [(e["epoch"], e["leader"]) for e in truth["epochs"]]
    assert truth.get("property") in properties(judged) or truth["verdict"] == "conforms"
    assert "step-not-allowed" not in properties(judged)
    assert properties(judged) & {"two-leaders-in-epoch", "zxid-reused"} <= labelled(name)
    assert judged.events_checked > 0 and judged.txns_checked > 0


@pytest.mark.parametrize("name", names("violates"))
def test_servers_files_alone_show_the_fault(name):
    judged, facts = replay(without(evidence(name), "history")), label(name)["evidence"]
    if isinstance(facts, dict) and facts.get("needs_client_history"):
        assert any(open_point.zxids for open_point in judged.not_checked)
    else:
        assert properties(judged) & labelled(name)
    for finding in judged.findings:
        assert finding.allowed and (finding.evidence[0].line or finding.evidence[0].zxid)


@pytest.mark.parametrize("name", names("violates"))
def test_no_result_shows_what_clients_wrote(name):
    words = set(re.findall(r"\w+", json.dumps(msgspec.to_builtins(result(name)))))
    values = {operation.value for operation in evidence(name).history if operation.value}
    assert not {value for value in values if re.fullmatch(r"c\d+v\d+|[av]\d", value)} & words


def test_a_loss_names_its_zxids_paths_cause_and_last_copy():
    judged = result("wipe-quorum-3.8.0")
    lost = next(finding for finding in judged.findings if finding.property == "committed-lost")
    assert ends(lost.zxids) == [(0x100000018, 0x10000001E)]
    assert lost.paths == (*(f"/n/lost{n}" for n in range(5)), "/r/k0")
    assert (lost.evidence[0].file.endswith("zk1/zookeeper.log"), lost.evidence[0].line) == (True, 302)
    assert [(each.action, each.server) for each in judged.departures] == [("LoseDisk", 2)]
    assert {copy.server: ends(copy.only_copy_of) for copy in judged.copies} == {1: [], 2: [], 3: ends(lost.zxids)}
    [fork] = judged.forks
    assert (fork.after, fork.left.servers, fork.left.committed) == (0x100000017, (3,), True)
    assert (fork.kept.spans[0].first, fork.kept.servers) == (0x200000001, (1, 2, 3))


def test_a_hole_is_laid_at_one_directory():
    copies = result("zk4925-3.9.3").copies
    assert {copy.server: ends(copy.lacks) for copy in copies if not copy.sound} == {3: [(0x100000008, 0x10000000A)]}
    assert not any(copy.lacks or copy.strays for copy in copies if copy.sound)


def test_a_kept_proposal_is_a_stray():
    strays = {copy.server: ends(copy.strays) for copy in result("zk2845-3.4.10").copies}
    assert strays == {1: [], 2: [], 3: [(0x100000005, 0x100000005)]}


def test_a_dropped_proposal_is_listed_and_harmless():
    judged = result("orphan-snap-3.8.0")
    assert [ends(each.zxids) for each in judged.not_checked] == [[(0x100000020, 0x100000021)]]
    assert [(fork.left.servers, fork.left.committed) for fork in judged.forks] == [((3,), False)]
    assert all(copy.sound and not copy.lacks for copy in judged.copies)


@pytest.mark.parametrize(
    ("name", "action", "server"),
    [
        ("zk3911-3.6.2", "AdoptEpochEarly", 1),
        ("zk4643-3.9.1", "AdoptEpochEarly", 1),
        ("restore-epoch-reuse-3.8.0", "RestoreDisk", 3),
        ("wipe-follower-3.8.0", "LoseDisk", 1),
    ],
)
def test_a_departure_from_the_protocol_is_named(name, action, server):
    assert [(each.action, each.server) for each in result(name).departures] == [(action, server)]


def test_healthy_runs_depart_from_the_protocol_only_where_a_disk_was_wiped():
    assert [name for name in names("conforms") if result(name).departures] == ["wipe-follower-3.8.0"]


def test_a_quorum_that_logged_a_transaction_committed_it():
    first = replay(without(evidence("zk4643-3.9.1"), "history")).epochs[0]
    assert (first.committed.zxid, {cite.server for cite in first.committed.evidence}) == (0x100000007, {2, 3})


def test_nothing_to_check_is_inconclusive():
    assert replay(Evidence()).verdict == "inconclusive"
    only_configs = replay(without(evidence("cold-start-3.8.0"), "events", "data", "history"))
    assert only_configs.verdict == "inconclusive"
    assert only_configs.not_checked[0].fetch


def test_a_server_that_took_part_must_be_fetched():
    given = evidence("leader-kill-3.8.0")
    judged = replay(given.but(servers=given.servers[:2]))
    assert (judged.verdict, judged.not_checked[0].fetch) == ("inconclusive", "the log and data directory of server 3")


def test_progress_reaches_the_end_of_each_stage():
    told = {}
    replay(evidence("snap-sync-3.8.0"), progress=lambda what, done, total: told.update({what: done == total}))
    assert len(told) == 3 and all(told.values())


def test_one_of_a_thing_is_counted_in_the_singular():
    assert "1 epoch against the guarantees of zab.tla" in result("cold-start-3.8.0").checked

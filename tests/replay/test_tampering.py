from random import Random

import pytest

from conformance.evidence.collect import collect
from conformance.replay.judge import replay
from refimpl.formats.snapshot import read_snapshot, snapshot_chunks
from refimpl.formats.znode import Node
from refimpl.tree.tree import parent_of
from tests.replay import tampering
from tests.replay.recorded import properties
from tests.support.recordings import names, unpack

RECORDINGS_EACH = 10
CAUGHT_BY = {
    tampering.change_one_copy: {"zxid-reused", "state-diverges"},
    tampering.change_every_copy: {"committed-lost"},
    tampering.remove_one_copy: {"histories-diverge"},
    tampering.remove_every_copy: {"histories-diverge"},
    tampering.establish_by_minority: {"step-not-allowed"},
    tampering.reorder_sync: {"step-not-allowed"},
    tampering.forge_vote: {"step-not-allowed"},
    tampering.invent_write: {"committed-lost", "writes-not-linearizable"},
}


@pytest.mark.parametrize("tamper", CAUGHT_BY, ids=lambda tamper: tamper.__name__)
def test_tampering_with_a_healthy_run_is_caught(tamper, tmp_path):
    random, tried = Random(tamper.__name__), 0
    for name in random.sample(names("conforms"), len(names("conforms"))):
        run = unpack(name, tmp_path)
        if not (change := tamper(run, random)):
            continue  # Its logs have no such line.
        assert properties(replay(collect([run]))) & CAUGHT_BY[tamper], (name, change)
        if (tried := tried + 1) == RECORDINGS_EACH:
            break
    assert tried == RECORDINGS_EACH


def judged_after(name, folder, tamper, *remove):
    run = unpack(name, folder)
    tamper(run, Random(0))
    for path in (path for pattern in remove for path in run.glob(pattern)):
        path.unlink()
    return replay(collect([run]))


def test_digests_catch_a_transaction_changed_everywhere_with_no_client_history(tmp_path):
    judged = judged_after("cold-start-3.8.0", tmp_path, tampering.change_every_copy, "history.jsonl")
    assert properties(judged) == {"state-diverges"}


def test_the_odd_copy_is_the_one_blamed(tmp_path):
    def change_first_server(run, _):
        tampering.rewrite(run.glob("zk1/data/version-2/log.*"), 0x100000002, tampering.altered)

    judged = judged_after("cold-start-3.8.0", tmp_path, change_first_server)
    assert [copy.server for copy in judged.copies if not copy.sound] == [1]


@pytest.mark.parametrize("name", ["fuzzy-snapshot-3.8.0", "purged-gz-3.8.0", "healthy-3.4.14"])
@pytest.mark.parametrize("change", ["remove", "alter", "add"])
def test_a_falsified_snapshot_diverges_at_that_znode(name, change, tmp_path):
    run = unpack(name, tmp_path)
    path = max(run.glob("zk2/data/version-2/snapshot.*"))
    with path.open("rb") as stream:
        snapshot = read_snapshot(stream, path.name)
    parents = {parent_of(znode) for znode in snapshot.nodes}
    znode = min((z for z in snapshot.nodes if z not in parents and snapshot.nodes[z].czxid), key=len)
    node = snapshot.nodes.pop(znode)
    if change == "alter":
        snapshot.nodes[znode] = node.but(data=b"forged", mzxid=node.czxid)
    elif change == "add":
        snapshot.nodes[znode] = node
        snapshot.nodes[znode := "/added"] = node
    path.write_bytes(b"".join(snapshot_chunks(snapshot, path.name)))
    [finding] = replay(collect([run])).findings
    assert (finding.property, finding.servers, finding.paths) == ("state-diverges", (2,), (znode,))


def test_a_stale_ephemeral_is_found_when_all_that_led_to_it_is_purged(tmp_path):
    run = unpack("purged-gz-3.8.0", tmp_path)
    for path in run.glob("zk1/data/version-2/snapshot.*"):
        with path.open("rb") as stream:
            snapshot = read_snapshot(stream, path.name)
        snapshot.nodes["/lock"] = Node(czxid=0x100000005, mzxid=0x100000005, owner=77)
        path.write_bytes(b"".join(snapshot_chunks(snapshot, path.name)))
    judged = replay(collect([run]))
    assert {(each.property, each.servers) for each in judged.findings} == {
        ("state-diverges", (1,)),
        ("ephemeral-outlives-session", (1,)),
    }


def test_copies_without_digests_are_the_same_transactions(tmp_path):
    def strip(run, _):
        for path in run.glob("zk1/data/version-2/log.*"):
            tampering.write_txns(path, [txn.but(digest=None) for txn in tampering.read_txns(path)])

    assert judged_after("sessions-3.8.0", tmp_path, strip).verdict == "conforms"


def test_a_plausible_vote_is_caught_only_while_its_senders_log_covers_it(tmp_path):
    def forge(run, _):
        log = run / "zk1/zookeeper.log"
        before, vote, after = log.read_text().partition("n.sid:3, n.state:LOOKING, n.leader:3, n.round:0x1, ")
        log.write_text(before + vote + after.replace("n.zxid:0x0", "n.zxid:0x100000003", 1))

    assert properties(judged_after("leader-kill-3.8.0", tmp_path / "a", forge)) == {"step-not-allowed"}
    assert not judged_after("leader-kill-3.8.0", tmp_path / "b", forge, "zk3/zookeeper.log").findings


def test_a_leader_whose_log_lacks_the_votes_is_inconclusive(tmp_path):
    def lose_votes(run, _):
        log = run / "zk3/zookeeper.log"
        lines = log.read_text().splitlines(keepends=True)
        log.write_text("".join(line for line in lines if "n.sid:" not in line or "n.sid:3" in line))

    judged = judged_after("cold-start-3.8.0", tmp_path, lose_votes)
    assert (judged.verdict, judged.not_checked[0].fetch) == ("inconclusive", "the whole log of server 3")


@pytest.mark.parametrize("pattern", ["zk2/data/version-2/log.*", "zk2/data/version-2/snapshot.*"])
def test_a_bad_checksum_is_inconclusive_and_the_rest_is_judged(pattern, tmp_path):
    def flip(run, _):
        path = min(run.glob(pattern))
        data = bytearray(path.read_bytes())
        data[45 if "log." in pattern else 75] ^= 1
        path.write_bytes(data)

    judged = judged_after("cold-start-3.8.0", tmp_path, flip)
    assert (judged.verdict, len(judged.epochs)) == ("inconclusive", 1)
    assert "zk2" in judged.not_checked[0].fetch


def test_a_damaged_snapshot_that_its_server_passed_over_makes_up_for_nothing(tmp_path):
    def damage(run, _):
        (run / "zk1/data/version-2/snapshot.10000000f").write_bytes(b"garbage")
        log = run / "zk1/zookeeper.log"
        lines = log.read_text().splitlines(keepends=True)
        at = max(index for index, line in enumerate(lines) if "Reading snapshot" in line)
        lines.insert(at, lines[at].rpartition(".")[0] + ".10000000f\n")
        log.write_text("".join(lines))

    judged = judged_after("deleted-snapshot-3.8.0", tmp_path, damage)
    assert "histories-diverge" in properties(judged)
    assert not any(each.decisive for each in judged.not_checked)

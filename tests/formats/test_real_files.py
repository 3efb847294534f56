"""Files that ZooKeeper itself wrote."""

import pytest

from refimpl.formats.datadir import zxid_in_name
from refimpl.formats.snapshot import read_snapshot
from refimpl.formats.txn import decode_txn, encode_txn
from refimpl.formats.txnlog import LogReader
from refimpl.tree.tree import Tree
from tests.support.recordings import unpack


def payloads(folder):
    for path in sorted(folder.glob("log.*"), key=lambda path: zxid_in_name(path.name, "log")):
        with path.open("rb") as stream:
            yield from (payload for _, block in LogReader(stream).blocks() for payload in block)


@pytest.mark.parametrize(
    "name", ["sessions-3.8.0", "fuzzy-snapshot-3.8.0", "purged-gz-3.8.0", "purged-snappy-3.8.0", "standalone-3.8.0"]
)
def test_each_snapshot_and_the_log_after_it_give_the_recorded_digests(name, tmp_path):
    folder = min(unpack(name, tmp_path).glob("*/data/version-2"))
    logged = list(payloads(folder))
    txns = list(map(decode_txn, logged))
    assert list(map(encode_txn, txns)) == logged
    compared = 0
    for path in folder.glob("snapshot.*"):
        with path.open("rb") as stream:
            snapshot = read_snapshot(stream, path.name)
        tree = Tree(snapshot.nodes, snapshot.sessions, zxid_in_name(path.name, "snapshot"))
        for txn in (txn for txn in txns if txn.zxid > tree.zxid):
            tree.apply(txn)
            if txn.digest is not None and txn.zxid >= (snapshot.digest_zxid or 0):
                assert tree.digest == txn.digest
                compared += 1
    assert compared > 10

"""An invented data directory with real trees and digests, and the history of its clients."""

import json

from refimpl.formats import requests
from refimpl.formats.codes import Op
from refimpl.formats.snapshot import Snapshot, snapshot_chunks
from refimpl.tree.prepare import prepare
from refimpl.tree.tree import Tree
from tests.replay.tampering import write_txns


class Directory:
    """A standalone server's, until it joins an epoch. Without `digests`, as releases before 3.6 write it."""

    def __init__(self, folder, digests=True):
        self.folder, self.digests, self.tree = folder, digests, Tree()
        self._txns, self._lines = [], []
        self.roll()

    def join(self, epoch):
        self.roll()
        self.tree.zxid = epoch << 32
        for name, number in ("myid", 1), ("acceptedEpoch", epoch), ("currentEpoch", epoch):
            (self.folder / name).write_text(str(number))

    def open(self, session=1):
        self._write(Op.CREATE_SESSION, requests.SessionRequest(30_000), session)

    def create(self, path, data=b"", ephemeral=False, session=1):
        self._write(Op.CREATE, requests.CreateRequest(path, data, flags=int(ephemeral)), session)

    def set(self, path, data=b"", session=1):
        self._write(Op.SET_DATA, requests.SetDataRequest(path, data), session)

    def answer(self, f, path, session=1):
        """A call that has just been answered with the znode as it is."""
        node, call = self.tree.nodes[path], {"process": session, "session": session, "f": f, "path": path}
        outcome = {"value": node.data.decode(), "version": node.version, "zxid": self.tree.zxid, "mzxid": node.mzxid}
        for line in call | {"type": "invoke"}, call | outcome | {"type": "ok"}:
            self._lines.append(json.dumps(line | {"time_ns": len(self._lines) + 1}) + "\n")

    def flush(self):
        """End the transaction log."""
        if self._txns:
            write_txns(self.folder / f"log.{self._txns[0].zxid:x}", self._txns)
            self._txns = []
        if self._lines:
            (self.folder / "history.jsonl").write_text("".join(self._lines))

    def roll(self):
        """End the transaction log and take a snapshot, whose path is returned."""
        self.flush()
        path, tree = self.folder / f"snapshot.{self.tree.zxid:x}", self.tree
        snapshot = Snapshot(tree.sessions, tree.nodes, *((tree.zxid, tree.digest) if self.digests else ()))
        path.write_bytes(b"".join(snapshot_chunks(snapshot, path.name)))
        return path

    def remove(self, *names):
        for name in names:
            (self.folder / name).unlink()

    def _write(self, op, request, session):
        txn = prepare(self.tree, op, request, session, self.tree.zxid + 1)
        self._txns.append(txn if self.digests else txn.but(digest=None))

"""The data directory, in ZooKeeper's own formats. Whatever a method here has written is on disk when it returns.

The exception is `append`, which only buffers: `sync` writes all that has gathered with one fsync.
Unlike ZooKeeper's, our snapshots are never fuzzy, and appear under their name only once they are whole.
"""

import fcntl
import os
import time
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple, cast

from refimpl.formats.datadir import VERSION_DIR, read_number, zxid_in_name
from refimpl.formats.errors import FormatError, Truncated
from refimpl.formats.snapshot import Snapshot, read_snapshot, snapshot_chunks
from refimpl.formats.txn import decode_txn
from refimpl.formats.txnlog import FILE_HEADER, LogReader, frame, scan_log
from refimpl.server.journal import Journal, hexed
from refimpl.server.settings import Fatal, Settings, opened
from refimpl.tree.tree import Tree
from refimpl.zab.messages import Txn
from refimpl.zab.zxid import counter_of, epoch_of


class Recovered(NamedTuple):
    tree: Tree
    snapshot_zxid: int
    recent: list[Txn]


class Storage:
    def __init__(self, settings: Settings, journal: Journal) -> None:
        self._settings = settings
        self._journal = journal
        self._snapshots = settings.data_dir / VERSION_DIR
        self._logs = settings.log_dir / VERSION_DIR
        self._locks = [_lock(folder) for folder in {self._snapshots.resolve(), self._logs.resolve()}]
        self._log: int | None = None
        self._unsynced: list[Txn] = []
        if not self._logs.samefile(self._snapshots) and _files(self._snapshots, "log"):
            raise Fatal(f"{self._snapshots} holds transaction logs, but dataLogDir names another folder")

    def close(self) -> None:
        self.roll()
        for lock in self._locks:
            os.close(lock)

    # Starting

    def load(self) -> Recovered:
        """The newest sound snapshot, with all of the log after it applied, committed or not."""
        started = time.monotonic()
        tree, unreadable = self._newest_snapshot()
        snapshot_zxid, count, digest = tree.zxid, 0, None
        recent: deque[Txn] = deque(maxlen=self._settings.window)
        for path, payload in self._payloads_from(snapshot_zxid):
            txn = decode_txn(payload)
            if txn.zxid <= snapshot_zxid:
                continue
            if not _follows(txn.zxid, tree.zxid):
                raise Fatal(f"{path}: {hexed(txn.zxid)} follows {hexed(tree.zxid)}, so transactions are missing")
            tree.apply(txn)
            recent.append(Txn(txn.zxid, payload))
            count, digest = count + 1, txn.digest
        digests_differ = digest not in (None, tree.digest)
        for zxid, error in unreadable:
            # A crash of a Java server may leave part of a snapshot that is ahead of its log. Nothing is lost then.
            if digests_differ or (tree.zxid < zxid and not isinstance(error, Truncated)):
                raise Fatal(f"{self._snapshots}: snapshot.{zxid:x} is damaged, and the logs lack some of what it held")
        took = f"{(time.monotonic() - started) * 1000:.0f} ms"
        self._journal.info("FileTxnSnapLog", f"{count} txns loaded in {took}")
        self._journal.info(
            "ZKDatabase", f"Snapshot loaded in {took}, highest zxid is {hexed(tree.zxid)}, digest is {tree.digest}"
        )
        if digests_differ:
            self._journal.warn("DataTree", f"Digests are not matching. Value is Zxid. Value:{tree.zxid}")
        return Recovered(tree, snapshot_zxid, list(recent))

    def _newest_snapshot(self) -> tuple[Tree, list[tuple[int, FormatError]]]:
        """Also the zxids of the newer ones that cannot be read, and why not."""
        unreadable: list[tuple[int, FormatError]] = []
        for zxid, path in reversed(_files(self._snapshots, "snapshot")):
            self._journal.info("FileSnap", f"Reading snapshot {path}")
            try:
                with path.open("rb") as stream:
                    snapshot = read_snapshot(stream, path.name, bounded=False)
                return Tree(snapshot.nodes, snapshot.sessions, zxid), unreadable
            except FormatError as error:
                self._journal.warn("FileSnap", f"problem reading snap file {path}\njava.io.IOException: {error}")
                unreadable.append((zxid, error))
        if unreadable:
            raise Fatal(f"{self._snapshots}: no snapshot can be read")
        if _files(self._logs, "log") and not self._settings.trust_empty:
            raise Fatal(f"{self._snapshots}: no snapshot found, but there are log entries (see snapshot.trust.empty)")
        self.save_snapshot(Tree(), 0)
        return Tree(), []

    def _payloads_from(self, zxid: int) -> Iterator[tuple[Path, bytes]]:
        logs = _files(self._logs, "log")
        start = max((first for first, _ in logs if first <= zxid + 1), default=0)
        for path in (path for first, path in logs if first >= start):
            with opened(path) as stream:
                os.fsync(stream)  # The last run may have been killed between a write and its fsync.
                log = LogReader(stream)
                yield from ((path, payload) for _, payloads in log.blocks() for payload in payloads)
            if log.ending.kind not in ("clean", "torn"):
                raise Fatal(f"{path} {log.ending.describe()}")
            if log.ending.offset <= len(FILE_HEADER):
                path.unlink()

    def epochs(self, zxid: int) -> tuple[int, int]:
        """acceptedEpoch and currentEpoch, for a server whose last zxid this is."""
        current, accepted = self._epoch("currentEpoch", zxid), self._epoch("acceptedEpoch", zxid)
        if accepted < current:
            raise Fatal(f"The accepted epoch, {accepted:x} is less than the current epoch, {current:x}")
        # A crash between a sync's history and its epoch leaves the last zxid ahead of currentEpoch, but promised.
        if accepted < epoch_of(zxid):
            raise Fatal(f"The current epoch, {current:x}, is older than the last zxid, {zxid}")
        return accepted, current

    def _epoch(self, name: str, zxid: int) -> int:
        if not (self._snapshots / name).exists():
            self._journal.info(
                "QuorumPeer",
                f"{name} not found! Creating with a reasonable default of {epoch_of(zxid)}. "
                "This should only happen when you are upgrading your installation",
            )
            self.save_epoch(name, epoch_of(zxid))
        with opened(self._snapshots / name) as stream:
            return read_number(stream)

    # Writing

    def save_epoch(self, name: str, epoch: int) -> None:
        _finish(_write_atomically(self._snapshots / name, f"{name}.tmp", [b"%d" % epoch]))

    def append(self, txn: Txn) -> None:
        self._unsynced.append(txn)

    def sync(self) -> list[Txn]:
        """Returns what has become durable."""
        txns, self._unsynced = self._unsynced, []
        if not txns:
            return txns
        data, new = b"".join([frame(cast(bytes, txn.payload)) for txn in txns]), self._log is None
        if self._log is None:
            name = f"log.{txns[0].zxid:x}"
            self._journal.info("FileTxnLog", f"Creating new log file: {name}", f"SyncThread:{self._settings.sid}")
            self._log = os.open(self._logs / name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
            data = FILE_HEADER + data
        while data:
            data = data[os.write(self._log, data) :]
        os.fsync(self._log)
        if new:
            _sync_folder(self._logs)
        return txns

    def roll(self) -> None:
        """The next `sync` starts a new file."""
        if self._log is not None:
            os.close(self._log)
            self._log = None

    def truncate(self, zxid: int) -> None:
        self._forget_snapshots_after(zxid)
        self._cut_logs_after(zxid)

    def save_snapshot(self, tree: Tree, zxid: int) -> None:
        """Make this tree all that a restart will find. After a crash part way, it finds this or its own past."""
        self._cut_logs_after(zxid)
        _finish(self.write_snapshot(tree, zxid))
        self._forget_snapshots_after(zxid)

    def write_snapshot(self, tree: Tree, zxid: int) -> Iterator[None]:
        """Takes the tree as it is now, and writes a little of it each time that the iterator is advanced."""
        path = self._snapshots / f"snapshot.{zxid:x}{self._settings.snapshot_suffix}"
        self._journal.info("FileTxnSnapLog", f"Snapshotting: {hexed(zxid)} to {path}")
        snapshot = Snapshot(tree.sessions.copy(), tree.nodes.copy(), zxid, tree.digest, zxid)
        return _write_atomically(path, "unfinished-snapshot.tmp", snapshot_chunks(snapshot, path.name))

    def _cut_logs_after(self, zxid: int) -> None:
        self.sync()
        self.roll()
        for first, path in reversed(_files(self._logs, "log")):  # Newest first, so that a crash leaves no hole.
            if first > zxid:
                path.unlink()
                _sync_folder(self._logs)
                continue
            with path.open("r+b") as stream:
                index = scan_log(stream)
                if len(later := index.offset[index.zxid > zxid]):
                    stream.truncate(later[0])
                    os.fsync(stream)
            return

    def _forget_snapshots_after(self, zxid: int) -> None:
        for _, path in takewhile(lambda file: file[0] > zxid, reversed(_files(self._snapshots, "snapshot"))):
            path.unlink()
            _sync_folder(self._snapshots)


def _follows(zxid: int, last: int) -> bool:
    return zxid == last + 1 or (epoch_of(zxid) > epoch_of(last) and counter_of(zxid) == 1)


def _files(folder: Path, prefix: str) -> list[tuple[int, Path]]:
    return sorted((zxid, path) for path in folder.iterdir() if (zxid := zxid_in_name(path.name, prefix)) is not None)


def _lock(folder: Path) -> int:
    try:
        new = list(takewhile(lambda each: not each.exists(), folder.parents))
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Fatal(f"cannot keep data in {folder.parent}: {error.strerror}") from error
    for each in (folder, *new):
        _sync_folder(each.parent)
    _sync_folder(folder)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        raise Fatal(f"{folder} is in use by another server") from None
    return descriptor


def _write_atomically(path: Path, temporary: str, chunks: Iterable[bytes]) -> Iterator[None]:
    path.with_name(temporary).unlink(missing_ok=True)  # An abandoned write may still hold the old one open.
    with path.with_name(temporary).open("wb") as stream:
        for chunk in chunks:
            stream.write(chunk)
            yield
        stream.flush()
        os.fsync(stream)
    path.with_name(temporary).replace(path)
    _sync_folder(path.parent)


def _finish(work: Iterator[None]) -> None:
    for _ in work:
        pass


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

"""ZooKeeper 3.9.5's tree and files, where they differ from those of `Host`."""

from collections.abc import Iterable
from itertools import dropwhile

from model_check.models.cluster.host import Disk, History, Host, Node, Out
from refimpl.value import Value
from refimpl.zab import effects as do


class TolerantTree(Host):
    """Transactions are idempotent, so one that the tree already holds changes nothing (DataTree.processTxn)."""

    def boot(self, disk: Disk) -> Node:
        node = super().boot(disk)
        return node.but(tree=tuple(dict.fromkeys(node.tree)))

    def perform(self, node: Node, effect: do.Effect, out: Out) -> Node:
        return node if isinstance(effect, do.Apply) and effect.txn in node.tree else super().perform(node, effect, out)


class UnsyncedSnapshot(do.SaveSnapshot):
    """Written without an fsync."""


class Files(Disk):
    """A snapshot removes nothing from the log. A restart skips the records up to the zxid in the snapshot's name."""

    synced: tuple[int, History] | None = None  # the snapshot that a power failure would leave, if it is another

    @property
    def replayed(self) -> History:
        return tuple(dropwhile(lambda txn: txn.zxid <= self.snapshot_zxid, self.log))

    @property
    def history(self) -> History:
        return self.snapshot + self.replayed


def files(disk: Disk) -> Files:
    return disk if isinstance(disk, Files) else Files(disk.accepted_epoch, disk.current_epoch, log=disk.log)


class KeepsOldFiles(TolerantTree):
    """Nothing deletes a snapshot, and the one with the highest name is loaded (FileTxnSnapLog.restore)."""

    def boot(self, disk: Disk) -> Node:
        disk = files(disk)
        return super().boot(disk.but(log=disk.replayed)).but(disk=disk)

    def write(self, node: Node) -> Node:
        match self.next_write(node):
            case do.Truncate(zxid):
                loaded = self.boot(node.disk.but(log=self.cut(node.disk.log, zxid)))
                node = node.but(server=node.server.but(window=loaded.server.window), disk=loaded.disk, tree=loaded.tree)
            case do.SaveSnapshot(zxid) as write:
                if zxid >= node.disk.snapshot_zxid:
                    node = node.but(disk=self.save(files(node.disk), write, node.tree))
            case _:
                return super().write(node)
        return node.but(todo=node.todo[1:])

    def cut(self, log: History, zxid: int) -> History:
        return tuple(txn for txn in log if txn.zxid <= zxid)

    def save(self, disk: Files, write: do.SaveSnapshot, tree: History) -> Files:
        return disk.but(snapshot_zxid=write.zxid, snapshot=tree)


class CutsAfterARecord(KeepsOldFiles):
    """The log is cut after its first record at or above the target, even if that is above (FileTxnLog.truncate)."""

    def cut(self, log: History, zxid: int) -> History:
        return next((log[:count] for count, txn in enumerate(log, 1) if txn.zxid >= zxid), log)


class WriteBack(Value):
    def __str__(self) -> str:
        return "has its snapshot written back by the operating system"


class LosesPower(KeepsOldFiles):
    """A crash is a power failure: it takes a snapshot that the operating system has not yet written back."""

    def save(self, disk: Files, write: do.SaveSnapshot, tree: History) -> Files:
        synced = disk.synced or (disk.snapshot_zxid, disk.snapshot) if isinstance(write, UnsyncedSnapshot) else None
        return super().save(disk, write, tree).but(synced=synced)

    def chores(self, node: Node) -> Iterable[Value]:
        return [*super().chores(node), *([WriteBack()] if files(node.disk).synced else [])]

    def do_chore(self, node: Node, chore: Value) -> Node:
        return node.but(disk=node.disk.but(synced=None)) if chore == WriteBack() else super().do_chore(node, chore)

    def perform(self, node: Node, effect: do.Effect, out: Out) -> Node:
        if effect == do.Halt() and (synced := files(node.disk).synced):
            node = node.but(disk=node.disk.but(snapshot_zxid=synced[0], snapshot=synced[1], synced=None))
        return super().perform(node, effect, out)

"""A client under a chroot records paths without its prefix. Its writes give the prefix away."""

from conformance.evidence.model import Operation
from conformance.replay.disks import operations
from conformance.replay.lineage import epoch_of
from conformance.replay.reigns import Reigns
from refimpl.formats.errors import FormatError


def with_full_paths(history: tuple[Operation, ...], reigns: Reigns) -> tuple[Operation, ...]:
    """A session that shows no prefix of its own gets the one that all others share."""
    prefixes: dict[int | None, str] = {}
    for operation in history:
        if operation.session not in prefixes and (prefix := _prefix(operation, reigns)) is not None:
            prefixes[operation.session] = prefix
    if not any(prefixes.values()):
        return history
    shared = set(prefixes.values())
    usual = shared.pop() if len(shared) == 1 else ""
    return tuple(each.but(path=_joined(prefixes.get(each.session, usual), each.path)) for each in history)


def _prefix(write: Operation, reigns: Reigns) -> str | None:
    """What its own transaction has in front of its path, if that transaction survives."""
    if write.outcome != "ok" or write.f in ("get", "sync_get") or not write.zxid or write.path == "/":
        return None
    pieces = (p for reign in reigns.by_epoch.get(epoch_of(write.zxid), ()) for p in reign.held(write.zxid, write.zxid))
    try:
        txns = [txn for piece in pieces for txn in piece.txns() if write.session in (None, txn.session)]
    except FormatError:
        return None  # Reported where the tree is rebuilt.
    paths = [getattr(body, "path", "") for txn in txns for body in operations(txn)]
    return min((path.removesuffix(write.path) for path in paths if path.endswith(write.path)), key=len, default=None)


def _joined(prefix: str, path: str) -> str:
    return (prefix + path).removesuffix("/") or "/"

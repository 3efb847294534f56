"""Transactions: the payload of a log record and of a PROPOSAL, from ZooKeeper 3.4 to 3.9.

A payload is a header, a body that depends on the header's type, and from 3.6 the digest of the tree after it.
"""

import struct
from typing import Annotated, Any

from refimpl.formats.codes import Op
from refimpl.formats.errors import FormatError, Truncated
from refimpl.formats.jute import INT, Buffer, Custom, Int, Long, Reader, encode, pack_buffer, reader
from refimpl.formats.znode import DIGEST_VERSION, Acl
from refimpl.value import Value


class Create(Value, gc=False):
    path: str
    data: Buffer
    acl: Acl
    ephemeral: bool
    parent_cversion: Int


class CreateContainer(Value):
    path: str
    data: Buffer
    acl: Acl
    parent_cversion: Int


class CreateTtl(Value):
    path: str
    data: Buffer
    acl: Acl
    parent_cversion: Int
    ttl: Long


class Delete(Value):
    path: str


class SetData(Value):
    """Also a reconfig, which sets /zookeeper/config."""

    path: str
    data: Buffer
    version: Int


class SetAcl(Value):
    path: str
    acl: Acl
    version: Int


class Check(Value):
    path: str
    version: Int


class CreateSession(Value):
    timeout: Int


class CloseSession(Value):
    """Before 3.6 the body is empty, and each server finds the session's ephemeral nodes for itself."""

    paths: tuple[str, ...] = ()


class Error(Value):
    """A rejected write, which takes a zxid like any other."""

    code: Int


class Part(Value):
    """One operation of a multi."""

    op: int
    body: "Body"


class _RawPart(Value):
    op: Int
    data: Buffer


def _read_part(data: bytes, at: int) -> tuple[Part, int]:
    raw, at = reader(_RawPart)(data, at)
    if raw.op not in _READERS or raw.op in (Op.MULTI, Op.CREATE_SESSION, Op.CLOSE_SESSION):
        raise FormatError(f"a multi holds an operation of type {raw.op}")
    return Part(raw.op, _READERS[raw.op](raw.data or b"", 0)[0]), at


def _write_part(part: Part) -> bytes:
    return INT.pack(part.op) + pack_buffer(encode(part.body))


class Multi(Value):
    parts: tuple[Annotated[Part, Custom(_read_part, _write_part)], ...]

    @property
    def failed(self) -> bool:
        """If so, none of it takes effect, not even the parts before the error."""
        return any(type(part.body) is Error for part in self.parts)


Body = (
    Create
    | CreateContainer
    | CreateTtl
    | Delete
    | SetData
    | SetAcl
    | Check
    | CreateSession
    | CloseSession
    | Error
    | Multi
)


class Txn(Value, gc=False):
    session: int
    cxid: int
    zxid: int
    time: int
    op: int
    body: Body
    digest: int | None = None

    @property
    def paths(self) -> tuple[str, ...]:
        """The znodes that this transaction says it changes."""
        body = self.body
        if isinstance(body, CloseSession):
            return body.paths
        bodies = (() if body.failed else [part.body for part in body.parts]) if isinstance(body, Multi) else [body]
        return tuple(each.path for each in bodies if hasattr(each, "path") and not isinstance(each, Check))

    def canonical(self) -> "Txn":
        """What all healthy copies of this transaction agree on, though their bytes may differ.

        A server may leave the digest out. And applying a failed multi relabels its parts as errors in place, so a copy
        that was sent or logged after that differs from one that was logged before.
        """
        if isinstance(self.body, Multi) and self.body.failed:
            return self.but(body=Multi((Part(Op.ERROR, Error(0)),) * len(self.body.parts)), digest=None)
        return self.but(digest=None)


HEADER = struct.Struct(">qiqqi")
_DIGEST = struct.Struct(">iq")
_unpack_header, _unpack_digest = HEADER.unpack_from, _DIGEST.unpack_from


def _read_close_session(data: bytes, at: int) -> tuple[CloseSession, int]:
    # Twelve bytes that start with a 2 are a digest: two paths do not fit in them.
    if at == len(data) or (len(data) - at == _DIGEST.size and data.startswith(INT.pack(DIGEST_VERSION), at)):
        return CloseSession(), at
    return reader(CloseSession)(data, at)


_READERS: dict[int, Reader[Any]] = {
    op.value: reader(body)
    for op, body in {
        Op.CREATE: Create,
        Op.CREATE2: Create,
        Op.CREATE_CONTAINER: CreateContainer,
        Op.CREATE_TTL: CreateTtl,
        Op.DELETE: Delete,
        Op.DELETE_CONTAINER: Delete,
        Op.SET_DATA: SetData,
        Op.RECONFIG: SetData,
        Op.SET_ACL: SetAcl,
        Op.CHECK: Check,
        Op.CREATE_SESSION: CreateSession,
        Op.ERROR: Error,
        Op.MULTI: Multi,
    }.items()
} | {Op.CLOSE_SESSION.value: _read_close_session}


def decode_txn(payload: bytes) -> Txn:
    try:
        session, cxid, zxid, time, op = _unpack_header(payload)
        body, at = _READERS[op](payload, 32)
    except struct.error:
        raise Truncated("a transaction is shorter than its header") from None
    except KeyError:
        raise FormatError(f"transaction 0x{zxid:x} has the unknown type {op}") from None
    except Truncated:
        if op != Op.CREATE:
            raise
        # A create from before 3.4 ends without the parent's cversion.
        body, at = _READERS[op](payload + INT.pack(-1), 32)
        if body.parent_cversion != -1 or at != len(payload) + INT.size:
            raise
    if len(payload) - at < 12:
        return Txn(session, cxid, zxid, time, op, body)
    version, digest = _unpack_digest(payload, at)
    return Txn(session, cxid, zxid, time, op, body, digest if version == DIGEST_VERSION else None)


def encode_txn(txn: Txn) -> bytes:
    digest = b"" if txn.digest is None else _DIGEST.pack(DIGEST_VERSION, txn.digest)
    return HEADER.pack(txn.session, txn.cxid, txn.zxid, txn.time, txn.op) + encode(txn.body) + digest

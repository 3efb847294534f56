"""The client protocol: what a client sends, and what it gets back. Each frame is an int32 length and then records."""

from typing import Annotated

from refimpl.formats.codes import Op
from refimpl.formats.errors import FormatError
from refimpl.formats.jute import Buffer, Custom, Int, Long, encode, reader
from refimpl.formats.znode import OPEN_ACL, Acl
from refimpl.value import Value

# The flags of a create. The first two combine.
PERSISTENT, EPHEMERAL, SEQUENTIAL, CONTAINER, WITH_TTL, SEQUENTIAL_WITH_TTL = 0, 1, 2, 4, 5, 6
ANY_VERSION = -1
EVENT_XID = -1


class ConnectRequest(Value):
    """From 3.4 on, a byte follows that says whether a read-only server will do."""

    protocol: Int
    last_zxid_seen: Long
    timeout: Int
    session: Long
    password: Buffer


class ConnectResponse(Value):
    protocol: Int
    timeout: Int
    session: Long
    password: Buffer
    read_only: bool = False


class CreateRequest(Value):
    path: str
    data: Buffer = b""
    acl: Acl = OPEN_ACL
    flags: Int = PERSISTENT


class SetDataRequest(Value):
    path: str
    data: Buffer = b""
    version: Int = ANY_VERSION


class SetAclRequest(Value):
    path: str
    acl: Acl
    version: Int = ANY_VERSION


class VersionRequest(Value):
    """A delete or a check."""

    path: str
    version: Int = ANY_VERSION


class ReadRequest(Value):
    """An exists, getData or getChildren."""

    path: str
    watch: bool = False


class PathRequest(Value):
    path: str


class WatchRequest(Value):
    """An addWatch with its mode, or a checkWatches or removeWatches with its watcher type."""

    path: str
    kind: Int


class SetWatches(Value):
    last_zxid_seen: Long
    data: tuple[str, ...] = ()
    exists: tuple[str, ...] = ()
    children: tuple[str, ...] = ()


class SetWatches2(SetWatches):
    persistent: tuple[str, ...] = ()
    recursive: tuple[str, ...] = ()


class AuthRequest(Value):
    kind: Int
    scheme: str
    secret: Buffer


class SessionRequest(Value):
    """What a server asks of the leader for a client that has no session yet."""

    timeout: Int


class Empty(Value):
    pass


class WatchEvent(Value):
    type: Int
    state: Int
    path: str


class MultiHeader(Value):
    op: Int
    done: bool = False
    error: Int = -1


END_OF_MULTI = encode(MultiHeader(-1, True))
Operations = tuple[tuple[int, Value], ...]


def _read_operations(data: bytes, at: int) -> tuple[Operations, int]:
    operations: list[tuple[int, Value]] = []
    while True:
        header, at = reader(MultiHeader)(data, at)
        if header.done:
            return tuple(operations), at
        if header.op not in _IN_MULTI:
            raise FormatError(f"a multi holds an operation of type {header.op}")
        request, at = reader(REQUESTS[header.op])(data, at)
        operations.append((header.op, request))


def _write_operations(operations: Operations) -> bytes:
    return b"".join(encode(MultiHeader(op)) + encode(request) for op, request in operations) + END_OF_MULTI


class MultiRequest(Value):
    operations: Annotated[Operations, Custom(_read_operations, _write_operations)]


class CreateTtlRequest(CreateRequest):
    ttl: Long = 0


CREATES = frozenset({Op.CREATE, Op.CREATE2, Op.CREATE_CONTAINER, Op.CREATE_TTL})
_IN_MULTI = CREATES | {Op.DELETE, Op.SET_DATA, Op.CHECK, Op.GET_DATA, Op.GET_CHILDREN}

REQUESTS: dict[int, type[Value]] = {
    Op.CREATE: CreateRequest,
    Op.CREATE2: CreateRequest,
    Op.CREATE_CONTAINER: CreateRequest,
    Op.CREATE_TTL: CreateTtlRequest,
    Op.DELETE: VersionRequest,
    Op.DELETE_CONTAINER: PathRequest,
    Op.SET_DATA: SetDataRequest,
    Op.SET_ACL: SetAclRequest,
    Op.CHECK: VersionRequest,
    Op.MULTI: MultiRequest,
    Op.CREATE_SESSION: SessionRequest,
    Op.CLOSE_SESSION: Empty,
    Op.EXISTS: ReadRequest,
    Op.GET_DATA: ReadRequest,
    Op.GET_CHILDREN: ReadRequest,
    Op.GET_CHILDREN2: ReadRequest,
    Op.GET_ACL: PathRequest,
    Op.GET_EPHEMERALS: PathRequest,
    Op.GET_ALL_CHILDREN_NUMBER: PathRequest,
    Op.MULTI_READ: MultiRequest,
    Op.SYNC: PathRequest,
    Op.PING: Empty,
    Op.WHO_AM_I: Empty,
    Op.AUTH: AuthRequest,
    Op.ADD_WATCH: WatchRequest,
    Op.CHECK_WATCHES: WatchRequest,
    Op.REMOVE_WATCHES: WatchRequest,
    Op.SET_WATCHES: SetWatches,
    Op.SET_WATCHES2: SetWatches2,
}

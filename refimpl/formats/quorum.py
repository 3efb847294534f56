"""What servers send each other: packets on the quorum port, and notifications on the election port."""

from enum import IntEnum

from refimpl.formats.jute import Buffer, Int, Long, pack_buffer
from refimpl.formats.znode import Id
from refimpl.value import Value

PROTOCOL_VERSION = 0x10000
END_OF_SNAP = pack_buffer(b"BenWasHere")


class Kind(IntEnum):
    REQUEST = 1
    PROPOSAL = 2
    ACK = 3
    COMMIT = 4
    PING = 5
    REVALIDATE = 6
    SYNC = 7
    INFORM = 8
    COMMIT_AND_ACTIVATE = 9
    NEW_LEADER = 10
    FOLLOWER_INFO = 11
    UP_TO_DATE = 12
    DIFF = 13
    TRUNC = 14
    SNAP = 15
    OBSERVER_INFO = 16
    LEADER_INFO = 17
    ACK_EPOCH = 18
    INFORM_AND_ACTIVATE = 19


class Packet(Value):
    """Packets follow each other with no framing. After SNAP come an image of the tree and `END_OF_SNAP`."""

    kind: Int
    zxid: Long
    data: Buffer = None
    auth: tuple[Id, ...] = ()


class LearnerInfo(Value):
    """From 3.5 on, the version of the learner's configuration follows."""

    sid: Long
    protocol: Int = PROTOCOL_VERSION


class RequestHeader(Value):
    """Comes before the client's own bytes in a REQUEST."""

    session: Long
    cxid: Int
    op: Int


class SessionTimeout(Value):
    """The question in a REVALIDATE, and each entry in the answer to a PING."""

    session: Long
    timeout: Int


class SessionValidity(Value):
    session: Long
    valid: bool


GREETING_VERSIONS = (-65536, -65535)


class Greeting(Value):
    """Opens an election connection. 3.4 sends its id alone."""

    version: Long
    sid: Long
    address: str


class WireVote(Value):
    """A notification, after its length. From 3.5 on, a version and the sender's membership text follow."""

    state: Int
    leader: Long
    zxid: Long
    round: Long
    epoch: Long

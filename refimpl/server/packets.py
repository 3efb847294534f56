"""The core's messages as packets, and back. A transaction's payload is its bytes, just as they go into the log."""

from typing import cast

from refimpl.formats.errors import FormatError
from refimpl.formats.jute import INT, LONG, Int, decode, encode, reader
from refimpl.formats.quorum import PROTOCOL_VERSION, Kind, LearnerInfo, Packet, RequestHeader
from refimpl.formats.znode import Id
from refimpl.server.settings import Settings
from refimpl.value import Value
from refimpl.zab import messages as m
from refimpl.zab.zxid import epoch_of, make_zxid


class Submission(Value):
    """A client's write or sync on its way to the leader. `body` is the client's own bytes."""

    session: int
    cxid: int
    op: int
    body: bytes = b""
    auth: tuple[Id, ...] = ()


def from_leader(message: m.ToLearner) -> Packet:
    match message:
        case m.Proposal():
            return Packet(Kind.PROPOSAL, message.txn.zxid, cast(bytes, message.txn.payload))
        case m.Commit():
            return Packet(Kind.COMMIT, message.zxid)
        case m.Inform(txn):
            return Packet(Kind.INFORM, txn.zxid, cast(bytes, txn.payload))
        case m.LeaderInfo(epoch):
            return Packet(Kind.LEADER_INFO, make_zxid(epoch, 0), INT.pack(PROTOCOL_VERSION))
        case m.Diff(zxid):
            return Packet(Kind.DIFF, zxid)
        case m.Trunc(zxid):
            return Packet(Kind.TRUNC, zxid)
        case m.Snap(zxid):
            return Packet(Kind.SNAP, zxid)
        case m.NewLeader(epoch):
            return Packet(Kind.NEW_LEADER, make_zxid(epoch, 0))
        case m.UpToDate():
            return Packet(Kind.UP_TO_DATE, -1)


def to_learner(packet: Packet) -> m.ToLearner:
    match packet.kind:
        case Kind.PROPOSAL:
            return m.Proposal(m.Txn(packet.zxid, packet.data))
        case Kind.COMMIT:
            return m.Commit(packet.zxid)
        case Kind.INFORM:
            return m.Inform(m.Txn(packet.zxid, packet.data))
        case Kind.LEADER_INFO:
            return m.LeaderInfo(epoch_of(packet.zxid))
        case Kind.DIFF:
            return m.Diff(packet.zxid)
        case Kind.TRUNC:
            return m.Trunc(packet.zxid)
        case Kind.NEW_LEADER:
            return m.NewLeader(epoch_of(packet.zxid))
        case Kind.UP_TO_DATE:
            return m.UpToDate()
    raise FormatError(f"the leader sent a packet of type {packet.kind}")


def from_learner(message: m.ToLeader, settings: Settings) -> Packet:
    match message:
        case m.Ack():
            return Packet(Kind.ACK, message.zxid)
        case m.Request():
            s = cast(Submission, message.request)
            return Packet(Kind.REQUEST, -1, encode(RequestHeader(s.session, s.cxid, s.op)) + s.body, s.auth)
        case m.FollowerInfo(epoch):
            kind = Kind.FOLLOWER_INFO if settings.sid in settings.membership.voters else Kind.OBSERVER_INFO
            info = encode(LearnerInfo(settings.sid)) + LONG.pack(settings.membership.version)
            return Packet(kind, make_zxid(epoch, 0), info)
        case m.AckEpoch(epoch, zxid):
            return Packet(Kind.ACK_EPOCH, zxid, INT.pack(epoch))


def to_leader(packet: Packet) -> m.ToLeader:
    data = packet.data or b""
    match packet.kind:
        case Kind.REQUEST:
            header, at = reader(RequestHeader)(data, 0)
            return m.Request(Submission(header.session, header.cxid, header.op, data[at:], packet.auth))
        case Kind.ACK:
            return m.Ack(packet.zxid)
        case Kind.ACK_EPOCH:
            return m.AckEpoch(decode(Int, data), packet.zxid)
    raise FormatError(f"the learner sent a packet of type {packet.kind}")

"""Carries the election's notifications (QuorumCnxManager).

Two servers share one connection, dialled by the larger id. The smaller one can only knock: it dials, says who it is and
hangs up, and the larger one calls back. Only the last notification for a peer is kept, and a new connection repeats it.
"""

import math
from typing import TYPE_CHECKING

from refimpl.formats.errors import FormatError, Truncated
from refimpl.formats.jute import INT, LONG, decode, encode, pack_buffer, reader
from refimpl.formats.quorum import GREETING_VERSIONS, Greeting, WireVote
from refimpl.server.link import Link
from refimpl.zab.election import Ballot, Notification, State, Vote

if TYPE_CHECKING:
    from refimpl.server.host import Host

_CONNECT_TIMEOUT = 5.0
_MAX_MESSAGE = 512 << 10


class Ballots:
    def __init__(self, host: "Host") -> None:
        self.host = host
        self.sid = host.settings.sid
        self.members = host.settings.members
        self.links: dict[int, ElectionLink] = {}
        self._last: dict[int, bytes] = {}
        self._trailer = INT.pack(2) + pack_buffer(str(host.settings.membership).encode())

    def notify(self, peer: int, n: Notification) -> None:
        vote = WireVote(n.state.value, n.vote.leader, n.vote.zxid, n.round, n.vote.epoch)
        self._last[peer] = pack_buffer(encode(vote) + self._trailer)
        if peer not in self.links:
            self._dial(peer)
        elif peer < self.sid or self.links[peer].accepted:
            self.links[peer].send(self._last[peer])

    def greeted(self, link: "ElectionLink", peer: int) -> None:
        if peer not in self.members or peer == self.sid:
            self.host.journal.warn("QuorumCnxManager", f"Invalid server id: {peer}", "ListenerHandler")
            link.close()
            return
        if peer in self.links:
            self.links.pop(peer).abandon()
        if peer < self.sid:
            link.close()
            self._dial(peer)
        else:
            link.peer, link.patience = peer, math.inf
            self._adopt(link, peer)

    def _adopt(self, link: "ElectionLink", peer: int) -> None:
        self.links[peer] = link
        if peer in self._last and (peer < self.sid or link.accepted):
            link.send(self._last[peer])

    def _dial(self, peer: int) -> None:
        link = ElectionLink(self, peer)
        link.send(encode(Greeting(GREETING_VERSIONS[0], self.sid, str(self.members[self.sid].election))))
        self._adopt(link, peer)
        self.host.spawn(self._connect(link, peer))

    async def _connect(self, link: "ElectionLink", peer: int) -> None:
        address, thread = self.members[peer].election, f"QuorumConnectionThread-[myid={self.sid}]-1"
        assert address
        if cause := await link.dial(address, _CONNECT_TIMEOUT):
            message = f"Cannot open channel to {peer} at election address /{address}\n{cause}"
            self.host.journal.warn("QuorumCnxManager", message, thread)
            link.close()
        elif peer > self.sid:
            message = f"Have smaller server identifier, so dropping the connection: (myId:{self.sid} --> sid:{peer})"
            self.host.journal.info("QuorumCnxManager", message, thread)
            link.close()


class ElectionLink(Link):
    def __init__(self, ballots: Ballots, peer: int | None = None) -> None:
        self.accepted = peer is None
        super().__init__(ballots.host.switchboard, _CONNECT_TIMEOUT if self.accepted else math.inf)
        self.ballots = ballots
        self.peer = peer

    def read(self) -> None:
        if self.peer is None:
            self._read_greeting()
        while self.peer is not None and not self.closed and len(self.input) >= INT.size:
            (size,) = INT.unpack_from(self.input)
            if not 0 < size <= _MAX_MESSAGE:
                raise FormatError(f"Received packet with invalid packet: {size}")
            if len(self.input) < INT.size + size:
                return
            vote, self.input = decode(WireVote, self.input[: INT.size + size], INT.size), self.input[INT.size + size :]
            if not 0 <= vote.state < len(State):
                raise FormatError(f"a notification has the state {vote.state}")
            notification = Notification(State(vote.state), vote.round, Vote(vote.epoch, vote.zxid, vote.leader))
            self.ballots.host.hear(Ballot(self.peer, notification))

    def _read_greeting(self) -> None:
        if len(self.input) < LONG.size:
            return
        (peer,), at = LONG.unpack_from(self.input), LONG.size
        if peer in GREETING_VERSIONS:
            try:
                greeting, at = reader(Greeting)(self.input, 0)
            except Truncated:
                if len(self.input) > _MAX_MESSAGE:
                    raise
                return
            peer = greeting.sid
        self.input = self.input[at:]
        self.ballots.greeted(self, peer)

    def ended(self, cause: str) -> None:
        if self.peer is not None and self.ballots.links.get(self.peer) is self:
            del self.ballots.links[self.peer]
            if cause:
                message = f"Connection broken for id {self.peer}, my id = {self.ballots.sid}\n{cause}"
                self.ballots.host.journal.warn("QuorumCnxManager$RecvWorker", message, f"RecvWorker:{self.peer}")

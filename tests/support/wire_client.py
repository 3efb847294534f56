"""A ZooKeeper client that hides nothing: it shows each reply's bytes, and never retries or reconnects."""

import socket
import struct
from collections import namedtuple

from refimpl.formats import requests as r
from refimpl.formats.codes import Op
from refimpl.formats.jute import INT, decode, encode, pack_buffer

Reply = namedtuple("Reply", "xid zxid code body")


class WireClient:
    def __init__(self, port, session=0, password=bytes(16), seen=0, timeout=30_000):
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=20)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._input = self.socket.makefile("rb")
        self.xid = 0
        self.events = []
        self.socket.sendall(pack_buffer(encode(r.ConnectRequest(0, seen, timeout, session, password)) + b"\0"))
        try:
            self.granted = decode(r.ConnectResponse, self._frame())
        except ConnectionError:
            self.close()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self._input.close()
        self.socket.close()

    def _frame(self):
        if len(head := self._input.read(4)) < 4:
            raise ConnectionError("the server hung up")
        return self._input.read(INT.unpack(head)[0])

    def send(self, *requests):
        """Each is an (op, request) pair."""
        first, self.xid = self.xid + 1, self.xid + len(requests)
        frames = (struct.pack(">ii", xid, op) + encode(request) for xid, (op, request) in enumerate(requests, first))
        self.socket.sendall(b"".join(map(pack_buffer, frames)))

    def receive(self):
        """The next reply. Watch events on the way go to `events`, as (type, path)."""
        while True:
            frame = self._frame()
            reply = Reply(*struct.unpack_from(">iqi", frame), frame[16:])
            if reply.xid != r.EVENT_XID:
                return reply
            event = decode(r.WatchEvent, reply.body)
            self.events.append((event.type, event.path))

    def call(self, op, request):
        self.send((op, request))
        return self.receive()

    def create(self, *paths, **fields):
        self.send(*((Op.CREATE, r.CreateRequest(path, **fields)) for path in paths))
        assert [self.receive().code for _ in paths] == [0] * len(paths)

    def children(self, path="/"):
        """As of now: after a sync."""
        self.call(Op.SYNC, r.PathRequest(path))
        return set(decode(tuple[str, ...], self.call(Op.GET_CHILDREN, r.ReadRequest(path)).body)) - {"zookeeper"}

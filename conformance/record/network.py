"""A proxy for each direction between each two servers, so that they can be partitioned with no privileges.

A cut link holds back what is sent over it and delivers it on healing, as TCP would, and refuses new connections.
"""

import asyncio
import contextlib
import itertools
import struct
import threading
from collections.abc import Callable, Collection, Coroutine, Mapping
from functools import partial
from typing import Any, Literal, NamedTuple, get_args

HOST = "127.0.0.1"
_MAX_ADDRESS = 2048
_Port = Literal["quorum", "election"]


class PeerPorts(NamedTuple):
    quorum: int
    election: int


class Network:
    def __init__(self, servers: Mapping[int, PeerPorts], free_port: Callable[[], int]) -> None:
        self._servers = servers
        pairs = list(itertools.permutations(servers, 2))
        self._proxies = {pair: PeerPorts(free_port(), free_port()) for pair in pairs}
        self._up = {pair: asyncio.Event() for pair in pairs}
        self._listeners: list[asyncio.Server] = []
        self._relays: set[asyncio.Task[None]] = set()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="proxies", daemon=True)
        self._thread.start()
        self._run(self._listen())
        self.partition(())

    def ports(self, viewer: int, server: int) -> PeerPorts:
        """Where `viewer` must believe `server` to be."""
        return self._proxies.get((viewer, server), self._servers[server])

    def partition(self, side: Collection[int]) -> None:
        """Cut the links between `side` and the rest, and heal all others."""
        for (a, b), up in self._up.items():
            self._loop.call_soon_threadsafe(up.set if (a in side) == (b in side) else up.clear)

    def close(self) -> None:
        self._run(self._shut())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _run(self, work: Coroutine[Any, Any, None]) -> None:
        asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _listen(self) -> None:
        for (a, b), ports in self._proxies.items():
            for kind, port in zip(get_args(_Port), ports, strict=True):
                self._listeners.append(await asyncio.start_server(partial(self._accept, a, b, kind), HOST, port))

    async def _shut(self) -> None:
        for listener in self._listeners:
            listener.close()
        for relay in self._relays:
            relay.cancel()
        await asyncio.gather(*self._relays, return_exceptions=True)

    def _accept(self, a: int, b: int, kind: _Port, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._relays.add(relay := asyncio.create_task(self._relay(a, b, kind, reader, writer)))
        relay.add_done_callback(self._relays.discard)

    async def _relay(
        self, a: int, b: int, kind: _Port, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        up = self._up[a, b]
        with contextlib.closing(writer), contextlib.suppress(OSError, EOFError):
            if not up.is_set():
                return
            far_reader, far_writer = await self._connect(b, kind)
            with contextlib.closing(far_writer):
                if kind == "election":
                    far_writer.write(await _handshake(reader, self._proxies[b, a].election))
                await asyncio.gather(_pump(reader, far_writer, up), _pump(far_reader, writer, up))

    async def _connect(self, server: int, kind: _Port) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        # A learner retries while its leader opens the quorum port, but it cannot see a refusal through a proxy.
        port = getattr(self._servers[server], kind)
        for _ in range(20 if kind == "quorum" else 0):
            with contextlib.suppress(ConnectionRefusedError):
                return await asyncio.open_connection(HOST, port)
            await asyncio.sleep(0.05)
        return await asyncio.open_connection(HOST, port)


async def _handshake(reader: asyncio.StreamReader, call_back: int) -> bytes:
    """From 3.5 the caller says where to call it back. That has to be a proxy too, or elections would bypass the cut."""
    opening = await reader.readexactly(8)
    if int.from_bytes(opening, signed=True) >= 0:
        return opening
    sid, length = struct.unpack(">qI", await reader.readexactly(12))
    await reader.readexactly(min(length, _MAX_ADDRESS))
    address = f"{HOST}:{call_back}".encode()
    return opening + struct.pack(">qI", sid, len(address)) + address


async def _pump(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, up: asyncio.Event) -> None:
    with contextlib.suppress(OSError):
        while data := await reader.read(1 << 16):
            await up.wait()
            writer.write(data)
            await writer.drain()
    await up.wait()
    writer.close()

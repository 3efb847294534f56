"""Transaction logs (`log.<first zxid>`).

After a 16-byte header, each record is an Adler-32 checksum, a length, the payload and the byte 0x42. Zeros follow.
Reading streams the file in blocks, verifies every checksum, and stops at the first thing that is not a sound record:
how and where it stopped is the log's `Ending`. Only a file that is no transaction log at all raises.
"""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import IO, Literal
from zlib import adler32, crc32

import numpy as np
from numpy.typing import NDArray

from refimpl.formats.errors import Foreign
from refimpl.formats.jute import INT, MAX_RECORD
from refimpl.formats.txn import HEADER, Txn, decode_txn
from refimpl.value import Value

MAGIC = b"ZKLG"
FILE_HEADER = MAGIC + struct.pack(">iq", 2, 0)
_FRAME = struct.Struct(">qi")
PAYLOAD_AT = _FRAME.size
_END_OF_RECORD = 0x42
_OVERHEAD = _FRAME.size + 1
_BLOCK = 1 << 20
_PADDING_CHECKED = 1 << 30

Column = NDArray[np.int64]


class Ending(Value):
    """Why reading stopped, at `offset`, just after the last sound record.

    clean         the file ends there, or only zeros follow
    torn          a last record was written in part, as a crash or a copy of a live server leaves it
    bad-checksum  a whole record does not match its checksum; ZooKeeper refuses to start on this
    damaged       something else is there, and more records may be hidden behind it
    """

    kind: Literal["clean", "torn", "bad-checksum", "damaged"]
    offset: int

    def describe(self) -> str:
        return {
            "clean": "ends at byte {}",
            "torn": "ends in a partly written record at byte {}",
            "bad-checksum": "has a record with a wrong checksum at byte {}",
            "damaged": "is damaged at byte {}, and what follows cannot be read",
        }[self.kind].format(self.offset)


@dataclass(frozen=True)
class LogIndex:
    """One entry per sound record, in file order. `checksum` is the payload's CRC-32 above its Adler-32."""

    zxid: Column
    checksum: Column
    offset: Column
    ending: Ending


class LogReader:
    """One pass over a log. `ending` is set once the records have run out."""

    ending: Ending

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._offset = len(FILE_HEADER)
        header = stream.read(len(FILE_HEADER))
        if not (MAGIC.startswith(header[:4]) or not any(header)):
            raise Foreign("not a ZooKeeper transaction log: it does not start with ZKLG")
        if not any(header) and not _only_zeros(b"", stream):
            raise Foreign("not a readable transaction log: its header is zeroed")
        if len(header) < len(FILE_HEADER) or not any(header):
            self._offset = 0

    def __iter__(self) -> Iterator[Txn]:
        """Raises FormatError at a record whose checksum is right but which holds no transaction."""
        for _, payloads in self.blocks():
            yield from map(decode_txn, payloads)

    def blocks(self) -> Iterator[tuple["Block", list[bytes]]]:
        data = b""
        while True:
            more = self._stream.read(max(_BLOCK, len(data)))
            data += more
            block, payloads = _sound_records(data, self._offset)
            if payloads:
                yield block, payloads
            data = data[block.size :]
            self._offset += block.size
            if not more or not _may_be_incomplete(data):
                self.ending = Ending(_ending_kind(data, self._stream) if self._offset else "torn", self._offset)
                return


@dataclass(frozen=True)
class Block:
    """The sound records at the start of `data`, which begins at byte `base` of the file."""

    data: bytes
    base: int
    starts: Column
    size: int

    def column(self, at: int) -> Column:
        """The int64 that lies `at` bytes into each record."""
        return unaligned(self.data, ">i8")[self.starts + at].astype(np.int64)


def unaligned(data: bytes | memoryview, kind: str) -> Column:
    """The number of this NumPy type that begins at each byte."""
    return np.ndarray((len(data) - np.dtype(kind).itemsize + 1,), kind, data, strides=(1,))


def scan_log(stream: IO[bytes]) -> LogIndex:
    """Index a log without decoding it."""
    log = LogReader(stream)
    columns = [np.empty((3, 0), np.int64)]
    for block, payloads in log.blocks():
        crcs = np.fromiter(map(crc32, payloads), np.int64, len(payloads))
        zxids = block.column(PAYLOAD_AT + 12)
        columns.append(np.stack([zxids, crcs << 32 | block.column(0), block.starts + block.base]))
    zxid, checksum, offset = np.concatenate(columns, axis=1)
    return LogIndex(zxid, checksum, offset, log.ending)


def frame(payload: bytes) -> bytes:
    """A record, ready to append after `FILE_HEADER`."""
    return _FRAME.pack(adler32(payload), len(payload)) + payload + b"B"


def _sound_records(data: bytes, base: int) -> tuple[Block, list[bytes]]:
    starts, payloads = [], []
    at, unpack, shortest = 0, _FRAME.unpack_from, HEADER.size
    try:
        while True:
            checksum, length = unpack(data, at)
            end = at + 12 + length
            if length < shortest or data[end] != _END_OF_RECORD or adler32(payload := data[at + 12 : end]) != checksum:
                break
            starts.append(at)
            payloads.append(payload)
            at = end + 1
    except (struct.error, IndexError):
        pass  # The block ends inside this record.
    return Block(data, base, np.array(starts, np.int64), at), payloads


def _may_be_incomplete(rest: bytes) -> bool:
    if len(rest) < _FRAME.size:
        return True
    length: int = INT.unpack_from(rest, 8)[0]
    return HEADER.size <= length <= MAX_RECORD and len(rest) < length + _OVERHEAD


def _ending_kind(rest: bytes, stream: IO[bytes]) -> Literal["clean", "torn", "bad-checksum", "damaged"]:
    _, length = _FRAME.unpack(rest[: _FRAME.size].ljust(_FRAME.size, b"\0"))
    if not 0 <= length <= MAX_RECORD:
        return "damaged"
    end = _FRAME.size + length
    if length and rest[end : end + 1] == b"B":
        return "bad-checksum"
    if not _only_zeros(rest[end:], stream) or _hides_a_record(rest[:end]):
        return "damaged"
    return "torn" if any(rest[: _FRAME.size]) else "clean"


def _only_zeros(data: bytes, stream: IO[bytes]) -> bool:
    for _ in range(_PADDING_CHECKED // _BLOCK):
        if data != bytes(len(data)):
            return False
        if not (data := stream.read(_BLOCK)):
            break
    return True


def _hides_a_record(span: bytes) -> bool:
    """A damaged length can swallow the records after it and look like a torn write."""
    ends = islice(re.finditer(b"B(?=\0\0\0\0)", span), 1000)
    return any(_sound_records(span[end.end() : end.end() + _BLOCK], 0)[1] for end in ends)

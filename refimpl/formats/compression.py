"""The compression of snapshots, chosen by the file's suffix as ZooKeeper chooses it: none, .gz or .snappy."""

import gzip
import zlib
from collections.abc import Iterable, Iterator
from typing import IO

import cramjam

from refimpl.formats.errors import Foreign, FormatError, TooLarge, Truncated
from refimpl.formats.jute import INT, pack_buffer

_CHUNK = 1 << 20
_SNAPPY_HEADER = b"\x82SNAPPY\0" + INT.pack(1) * 2
_SNAPPY_BLOCK = 32 << 10
_LARGEST_SNAPPY_BLOCK = 16 << 20

# A file may expand to this many bytes, or by this factor, whichever is more.
FREE_EXPANSION = 256 << 20
MAX_RATIO = 100


def expand(stream: IO[bytes], name: str, bounded: bool = True) -> Iterator[bytes]:
    """The file's plain bytes, in chunks. A server reads its own without the bound, or it could not start on them."""
    source = _Counted(stream)
    read = _gunzip if name.endswith(".gz") else _unsnappy if name.endswith(".snappy") else _plain
    total = 0
    try:
        for chunk in read(source):
            total += len(chunk)
            if bounded and total > max(FREE_EXPANSION, MAX_RATIO * source.count):
                raise TooLarge(f"it expands to over {FREE_EXPANSION >> 20} MiB and over {MAX_RATIO} times its size")
            yield chunk
    except EOFError:
        raise Truncated("its compressed data ends early") from None
    except (gzip.BadGzipFile, zlib.error, cramjam.DecompressionError):
        raise FormatError("its compressed data is damaged") from None


def compress(chunks: Iterable[bytes], name: str) -> Iterator[bytes]:
    if name.endswith(".gz"):
        deflate = zlib.compressobj(wbits=31)
        yield from map(deflate.compress, chunks)
        yield deflate.flush()
    elif name.endswith(".snappy"):
        yield _SNAPPY_HEADER
        for chunk in chunks:
            for at in range(0, len(chunk), _SNAPPY_BLOCK):
                yield pack_buffer(bytes(cramjam.snappy.compress_raw(chunk[at : at + _SNAPPY_BLOCK])))
    else:
        yield from chunks


class _Counted:
    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self.count = 0

    def read(self, size: int, /) -> bytes:
        data = self._stream.read(size)
        self.count += len(data)
        return data

    def exactly(self, size: int) -> bytes:
        if len(data := self.read(size)) < size:
            raise EOFError
        return data


def _plain(source: _Counted) -> Iterator[bytes]:
    return iter(lambda: source.read(_CHUNK), b"")


def _gunzip(source: _Counted) -> Iterator[bytes]:
    with gzip.GzipFile(fileobj=source, mode="rb") as file:  # type: ignore[call-overload]
        yield from iter(lambda: file.read1(_CHUNK), b"")


def _unsnappy(source: _Counted) -> Iterator[bytes]:
    """snappy-java's own framing: a header, then raw snappy blocks, each after its length."""
    if source.exactly(len(_SNAPPY_HEADER))[:8] != _SNAPPY_HEADER[:8]:
        raise Foreign("it is named .snappy but has no snappy header")
    while first := source.read(1):
        (size,) = INT.unpack(first + source.exactly(3))
        if not 0 < size <= _LARGEST_SNAPPY_BLOCK:
            raise FormatError(f"a snappy block has the length {size}")
        block = source.exactly(size)
        if cramjam.snappy.decompress_raw_len(block) > _LARGEST_SNAPPY_BLOCK:
            raise TooLarge(f"a snappy block expands to over {_LARGEST_SNAPPY_BLOCK >> 20} MiB")
        yield bytes(cramjam.snappy.decompress_raw(block))

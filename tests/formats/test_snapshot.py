import io
from itertools import chain, repeat

import pytest
from hypothesis import given
from hypothesis import strategies as st

from refimpl.formats import compression
from refimpl.formats.errors import BadChecksum, Foreign, FormatError, TooLarge, Truncated
from refimpl.formats.jute import INT
from refimpl.formats.snapshot import ImageParser, Snapshot, image_chunks, read_snapshot, snapshot_chunks
from refimpl.formats.znode import Node
from refimpl.tree.tree import INITIAL_NODES
from tests.support.damage import damaged

NODES = {**INITIAL_NODES, "/a": Node(None, czxid=4, owner=7), "/b": Node(b"x" * 99), "/b/é": Node(version=-3)}
SNAPSHOT = Snapshot({7: 4000}, NODES, digest_zxid=9, digest=123, last_zxid=9)
NAMES = ["snapshot.9", "snapshot.9.gz", "snapshot.9.snappy"]


def written(snapshot=SNAPSHOT, name=NAMES[0]):
    return b"".join(snapshot_chunks(snapshot, name))


def read(data, name=NAMES[0]):
    return read_snapshot(io.BytesIO(data), name)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("trailer", [(), (9, 123), (9, 123, 9), (None, None, 9)])
def test_a_snapshot_reads_back_with_each_release_s_trailer(name, trailer):
    snapshot = Snapshot({7: 4000}, NODES | {"/big": Node(bytes(range(256)) * 5000)}, *trailer)
    assert read(written(snapshot, name), name) == snapshot


def test_an_image_may_arrive_a_byte_at_a_time():
    data = b"".join(image_chunks({7: 4000}, NODES))
    parser = ImageParser()
    assert {parser.feed(data[at : at + 1]) for at in range(len(data) - 1)} == {None}
    assert parser.feed(data[-1:] + b"next") == b"next"
    assert parser.snapshot == Snapshot({7: 4000}, NODES)


def test_each_kind_of_fault_has_its_error():
    data = written(Snapshot({}, NODES))
    for cut in range(len(data)):
        with pytest.raises(Truncated):
            read(data[:cut])
    with pytest.raises(BadChecksum):
        read(data.replace(b"xxx", b"xyx"))
    with pytest.raises(BadChecksum, match="digest"):
        read(written().replace((123).to_bytes(8), (124).to_bytes(8)))
    with pytest.raises(Foreign):
        read(b"PK\3\4" + data)
    with pytest.raises(FormatError, match="before its parent"):
        read(written(Snapshot({}, {"/": Node(), "/a/b": Node()})))


@pytest.mark.parametrize("name", NAMES[1:])
def test_endless_zeros_are_refused_at_once(name):
    plain = chain([written()[:16], INT.pack(2**31 - 1)], repeat(bytes(1 << 20), 4))
    with pytest.raises(FormatError, match="twice"):
        read(b"".join(compression.compress(plain, name)), name)


def test_huge_lengths_are_refused_before_their_bytes_are_read():
    no_sessions = INT.pack(0)
    for image in (INT.pack(0) + INT.pack(2**30), INT.pack(1) + bytes(8) + INT.pack(2**30)):
        with pytest.raises(TooLarge):
            ImageParser().feed(no_sessions + image)


def test_expansion_is_limited(monkeypatch):
    monkeypatch.setattr(compression, "FREE_EXPANSION", 1 << 20)
    bomb = Snapshot({}, {"/": Node()} | {f"/{n}": Node(bytes(1 << 20)) for n in range(16)})
    with pytest.raises(TooLarge):
        read(written(bomb, NAMES[1]), NAMES[1])
    assert read_snapshot(io.BytesIO(written(bomb, NAMES[1])), NAMES[1], bounded=False).nodes == bomb.nodes
    with pytest.raises(TooLarge):
        read(written(name=NAMES[2])[:16] + INT.pack(6) + b"\xff\xff\xff\xff\x07\0", NAMES[2])


@pytest.mark.parametrize("name", NAMES)
@given(data=st.data())
def test_a_damaged_snapshot_never_yields_another_tree(name, data):
    try:
        snapshot = read(data.draw(damaged(written(name=name))), name)
    except FormatError:
        return
    assert (snapshot.sessions, snapshot.nodes) == (SNAPSHOT.sessions, NODES)

import io
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from refimpl.formats import txn as t
from refimpl.formats.codes import Op
from refimpl.formats.errors import Foreign, FormatError
from refimpl.formats.jute import INT
from refimpl.formats.txnlog import FILE_HEADER, Ending, LogReader, frame, scan_log
from refimpl.formats.znode import OPEN_ACL, Ace, Id
from tests.support.damage import damaged

ACL = (Ace(3, Id("digest", "a:b")),)
BODIES = [
    (Op.CREATE_SESSION, t.CreateSession(4000)),
    (Op.CREATE, t.Create("/é", None, OPEN_ACL, True, 1)),
    (Op.CREATE2, t.Create("/b", b"", ACL, False, 2)),
    (Op.CREATE_CONTAINER, t.CreateContainer("/c", b"x", ACL, 3)),
    (Op.CREATE_TTL, t.CreateTtl("/d", b"x", ACL, 4, 1000)),
    (Op.SET_DATA, t.SetData("/b", b"y" * 50, 1)),
    (Op.RECONFIG, t.SetData("/zookeeper/config", b"version=1", -1)),
    (Op.SET_ACL, t.SetAcl("/b", OPEN_ACL, 1)),
    (Op.MULTI, t.Multi((t.Part(Op.CHECK, t.Check("/b", 2)), t.Part(Op.DELETE, t.Delete("/b"))))),
    (Op.DELETE_CONTAINER, t.Delete("/c")),
    (Op.ERROR, t.Error(-101)),
    (Op.CLOSE_SESSION, t.CloseSession(("/é",))),
]
TXNS = [t.Txn(7, n, n + 1, 99, op, body, n if n % 2 else None) for n, (op, body) in enumerate(BODIES)]
RECORDS = [frame(t.encode_txn(txn)) for txn in TXNS]
LOG = FILE_HEADER + b"".join(RECORDS)
THIRD = len(FILE_HEADER) + len(RECORDS[0]) + len(RECORDS[1])


def scan(data):
    return scan_log(io.BytesIO(data))


def patched(at, new):
    return LOG[:at] + new + LOG[at + len(new) :]


@pytest.mark.parametrize("padding", [0, 5, 3 << 20])
def test_every_type_of_transaction_reads_back(padding):
    stream = io.BytesIO(LOG + bytes(padding))
    assert list(LogReader(stream)) == TXNS
    index = scan(stream.getvalue())
    assert index.ending == Ending("clean", len(LOG))
    assert index.zxid.tolist() == [txn.zxid for txn in TXNS]
    assert index.offset.tolist() == [LOG.index(record) for record in RECORDS]


def test_records_may_span_blocks_and_exceed_them():
    txns = [TXNS[5].but(zxid=n, body=t.SetData("/b", bytes(n * 700_000), 1)) for n in range(1, 6)]
    assert list(LogReader(io.BytesIO(FILE_HEADER + b"".join(frame(t.encode_txn(txn)) for txn in txns)))) == txns


@pytest.mark.parametrize("padding", [0, 1000])
def test_a_cut_anywhere_keeps_the_whole_records_before_it(padding):
    ends = [*scan(LOG).offset.tolist(), len(LOG)]
    for cut in range(len(FILE_HEADER), len(LOG)):
        index = scan(LOG[:cut] + bytes(padding))
        last = max(end for end in ends if end <= cut)
        assert index.ending == Ending("torn" if any(LOG[last:cut]) else "clean", last)
        assert len(index.zxid) == ends.index(last)


@pytest.mark.parametrize("data", [b"", b"ZK", FILE_HEADER[:9], bytes(100)])
def test_a_log_whose_header_was_never_written_is_torn(data):
    assert scan(data).ending == Ending("torn", 0)


@pytest.mark.parametrize(
    ("data", "kind"),
    [
        (patched(THIRD + 20, b"\xff"), "bad-checksum"),
        (patched(THIRD + 8, INT.pack(2**31 - 1)), "damaged"),
        (patched(THIRD + 8, INT.pack(-5)), "damaged"),
        (patched(THIRD + 8, INT.pack(100 << 20)), "damaged"),
        (patched(THIRD + 8, INT.pack(5000)) + bytes(8000), "damaged"),
        (patched(THIRD, bytes(len(RECORDS[2]))), "damaged"),
    ],
    ids=["flipped", "huge", "negative", "past the end", "into the padding", "zeroed"],
)
def test_damage_in_the_middle_is_not_taken_for_the_end(data, kind):
    tracemalloc.start()
    ending = scan(data).ending
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert ending == Ending(kind, THIRD)
    assert str(THIRD) in ending.describe()
    assert peak < 8 << 20


@pytest.mark.parametrize("data", [b"hello, world, this is text", bytes(16) + LOG])
def test_a_foreign_file_is_refused(data):
    with pytest.raises(Foreign):
        scan(data)


def test_older_layouts():
    close = t.HEADER.pack(7, 0, 1, 0, Op.CLOSE_SESSION)
    assert t.decode_txn(close).body == t.CloseSession()
    assert t.decode_txn(close + INT.pack(2) + (5).to_bytes(8)).digest == 5
    assert t.decode_txn(t.encode_txn(TXNS[2].but(op=Op.CREATE))[:-4]).body.parent_cversion == -1


def test_copies_of_a_failed_multi_agree_once_canonical():
    error = t.Part(Op.ERROR, t.Error(-101))
    logged = TXNS[8].but(body=t.Multi((t.Part(Op.DELETE, t.Delete("/b")), error)))
    relabelled = TXNS[8].but(body=t.Multi((t.Part(Op.ERROR, t.Delete("/b")), error)), digest=3)
    assert t.decode_txn(t.encode_txn(relabelled)).canonical() == logged.canonical() != TXNS[8].canonical()
    assert (logged.paths, TXNS[8].paths) == ((), ("/b",))


@given(damaged(LOG))
def test_a_damaged_log_yields_only_transactions_that_were_written(data):
    try:
        assert set(LogReader(io.BytesIO(data))) <= set(TXNS)
    except Foreign:
        assert not data.startswith(b"ZKLG")


@given(st.sampled_from(TXNS).flatmap(lambda txn: damaged(t.encode_txn(txn))))
def test_a_damaged_payload_decodes_or_raises_a_format_error(payload):
    try:
        txn = t.decode_txn(payload)
    except FormatError:
        return
    assert t.decode_txn(t.encode_txn(txn)) == txn

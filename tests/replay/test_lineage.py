"""Points and spans against the plain lists of transactions that they stand for."""

from hypothesis import given
from hypothesis import strategies as st

from conformance.replay.lineage import ORIGIN, Strand, outline, start_of, without
from conformance.replay.result import Span


def zxids(spans):
    return [zxid for span in spans for zxid in range(span.first, span.last + 1)]


@st.composite
def histories(draw):
    """Points of a random tree, each with its history as a list."""
    known = {ORIGIN: []}
    for epoch in range(1, draw(st.integers(2, 40))):
        base = draw(st.sampled_from(list(known)[-5:]))
        strand = Strand(base, start_of(epoch) + 1)
        for count in range(1, 4):
            known[strand.at(start_of(epoch) + count)] = known[base] + [start_of(epoch) + n + 1 for n in range(count)]
    return {point: known[point] for point in draw(st.lists(st.sampled_from(list(known)), min_size=2, max_size=5))}


@given(histories())
def test_points_relate_as_their_histories_do(lists):
    outlines = outline(lists)
    for a, first in lists.items():
        assert zxids(a.spans()) == first
        for b, second in lists.items():
            shared = [zxid for zxid in first if zxid in second]
            assert zxids(a.meet(b).spans()) == shared
            assert zxids(a.spans(b)) == first[len(shared) :]
            assert a.includes(b) == (shared == second) == (outlines[a][: len(outlines[b])] == outlines[b])


spans = st.builds(
    lambda first, more, variant: Span(first, first + more, variant),
    st.integers(1, 30),
    st.integers(0, 8),
    st.integers(0, 1),
)


def members(some):
    return {(span.variant, zxid) for span in some for zxid in zxids([span])}


@given(st.sets(st.tuples(st.integers(0, 5), st.integers(0, 1))), st.lists(spans))
def test_without_is_set_difference(blocks, removed):
    disjoint = [Span(6 * block + 1, 6 * block + 5, variant) for block, variant in blocks]
    assert members(without(disjoint, removed)) == members(disjoint) - members(removed)

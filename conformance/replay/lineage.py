"""Every history of a run as a point in one tree, and how a few of them are shown to the spec.

Histories share their beginnings, so they are kept as a tree whose edges are strands of consecutive transactions. A
history is a point on a strand, whatever its length. The spec treats a transaction as opaque and only asks which
histories extend which, so it is shown each stretch between two points of interest as one transaction. A step or a
property therefore costs the same after a million transactions or a thousand epochs as after one.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

from conformance.replay.result import Span


class Strand:
    """Consecutive transactions from `first` on, which follow the history `parent`."""

    __slots__ = ("depth", "first", "jump", "parent", "variant")

    def __init__(self, parent: "Point | None", first: int, variant: int = 0) -> None:
        self.parent = parent or Point(self, 0)
        self.first = first
        self.variant = variant
        self.depth: int = parent.strand.depth + 1 if parent else 0
        # Skew-binary jumps reach any ancestor in logarithmic time.
        self.jump: Strand = self.parent.strand
        above = self.jump
        if parent and above.depth - above.jump.depth == above.jump.depth - above.jump.jump.depth:
            self.jump = above.jump.jump

    def at(self, zxid: int) -> "Point":
        return Point(self, zxid) if zxid >= self.first else self.parent


class Point(NamedTuple):
    """The history that ends at `zxid`."""

    strand: Strand
    zxid: int

    def includes(self, other: "Point") -> bool:
        here = self._up_to_depth(other.strand.depth)
        return here.strand is other.strand and here.zxid >= other.zxid

    def meet(self, other: "Point") -> "Point":
        """The longest history that both include."""
        a, b = self._up_to_depth(other.strand.depth), other._up_to_depth(self.strand.depth)
        while a.strand is not b.strand:
            if a.strand.jump is not b.strand.jump:
                a, b = Point(a.strand.jump, 0), Point(b.strand.jump, 0)
            else:
                a, b = a.strand.parent, b.strand.parent
        return a if a.zxid <= b.zxid else b

    def stretches(self, since: "Point | None" = None) -> Iterator[tuple[Strand, Span]]:
        """What this history has and `since` has not, newest first."""
        shared = self.meet(since) if since else ORIGIN
        here = self
        while here != shared:
            strand = here.strand
            last = strand is shared.strand
            yield strand, Span(shared.zxid + 1 if last else strand.first, here.zxid, strand.variant)
            here = shared if last else strand.parent

    def spans(self, since: "Point | None" = None) -> tuple[Span, ...]:
        return tuple(reversed([span for _, span in self.stretches(since)]))

    def _up_to_depth(self, depth: int) -> "Point":
        strand = self.strand
        if strand.depth <= depth:
            return self
        while strand.depth > depth + 1:
            strand = strand.jump if strand.jump.depth > depth else strand.parent.strand
        return strand.parent


ORIGIN = Point(Strand(None, 0), 0)


def outline(points: Iterable[Point]) -> dict[Point, tuple[Point, ...]]:
    """Each history as the ends of its stretches, cut wherever one of these histories ends or two of them part."""
    ends = set(points)
    cuts = ends | {a.meet(b) for a, b in combinations(ends, 2)}
    ordered = sorted(cuts - {ORIGIN}, key=lambda cut: (cut.strand.depth, cut.zxid))
    return {end: tuple(cut for cut in ordered if end.includes(cut)) for end in ends}


def without(spans: Iterable[Span], others: Iterable[Span]) -> tuple[Span, ...]:
    """The transactions of `spans` that are not in `others`, in the order of their zxids."""
    removed = sorted(others, key=lambda span: (span.variant, span.first))
    left, at = [], 0
    for span in sorted(spans, key=lambda span: (span.variant, span.first)):
        first = span.first
        while at < len(removed) and (removed[at].variant, removed[at].first) <= (span.variant, span.last):
            cut = removed[at]
            if cut.variant == span.variant and cut.last >= first:
                if cut.first > first:
                    left.append(span.but(first=first, last=cut.first - 1))
                first = cut.last + 1
                if cut.last > span.last:
                    break
            at += 1
        if first <= span.last:
            left.append(span.but(first=first))
    return tuple(sorted(left, key=lambda span: span.first))


def common(spans: Sequence[Span], others: Iterable[Span]) -> tuple[Span, ...]:
    """The transactions of `spans` that are in `others` too."""
    return without(spans, without(spans, others)) if spans else ()


def held_alone(spans: Sequence[Span], holdings: Iterable[Iterable[Span]]) -> list[tuple[Span, ...]]:
    """For each holding, the transactions of `spans` that it has and no other does."""
    shares = [common(spans, holding) for holding in holdings]
    unseen: Sequence[Span] = spans
    twice: list[Span] = []
    for share in shares:
        twice += without(share, unseen)
        unseen = without(unseen, share)
    once = without(spans, twice)
    return [common(share, once) for share in shares]

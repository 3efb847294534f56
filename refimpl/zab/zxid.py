"""Transaction ids: an epoch in the upper 32 bits and a counter in the lower (ZxidUtils).

The first transaction of epoch e is (e, 1). (e, 0) names none.
"""

LAST_COUNTER = 0xFFFF_FFFF
UNKNOWN_ZXID = -1
LONG_MIN = -(1 << 63)


def as_long(bits: int) -> int:
    """The low 64 bits as Java's signed long, which is what a zxid or a session id is on disk and on the wire."""
    return ((bits - LONG_MIN) & ((1 << 64) - 1)) + LONG_MIN


def make_zxid(epoch: int, counter: int) -> int:
    return (epoch << 32) | (counter & LAST_COUNTER)


def epoch_of(zxid: int) -> int:
    return zxid >> 32


def counter_of(zxid: int) -> int:
    return zxid & LAST_COUNTER


def successor(zxid: int) -> int:
    return zxid + 1


def rolls_over(zxid: int) -> bool:
    """Whether this zxid must not be proposed, because the one after it would spill into the epoch."""
    return counter_of(zxid) == LAST_COUNTER


def pretty(zxid: int) -> str:
    return "unknown" if zxid == UNKNOWN_ZXID else f"({epoch_of(zxid)},{counter_of(zxid)})"

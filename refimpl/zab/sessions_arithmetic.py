"""The numbers behind sessions: ids, timeouts, deadlines and passwords.

All but `password` use operators alone, so that they run unchanged on Z3's 64-bit terms.
"""

from refimpl.zab.logic import choose

_LONG_MIN = -(1 << 63)


def _long(bits: int) -> int:
    """The low 64 bits as Java's signed long."""
    return ((bits - _LONG_MIN) & ((1 << 64) - 1)) + _LONG_MIN


def first_session_id(server: int, clock: int) -> int:
    """8 bits of server id, 40 of a millisecond clock, and 16 in which to count sessions."""
    session = _long((server << 56) | ((clock & ((1 << 40) - 1)) << 16))
    # As an ephemeral's owner, the least long marks a container node.
    return choose(session == _LONG_MIN, session + 1, session)


def next_session_id(session: int) -> int:
    return _long(session + 1)


def negotiate_timeout(asked: int, least: int, most: int) -> int:
    raised = choose(asked < least, least, asked)
    return choose(raised > most, most, raised)


def expiry_deadline(now: int, timeout: int, tick: int) -> int:
    """The first tick after the timeout, so that sessions expire in batches."""
    due = now + timeout
    return due - due % tick + tick


def password(session: int) -> bytes:
    """What java.util.Random yields from ZooKeeper's seed. No server stores it, so all must derive it alike."""
    multiplier, mask = 0x5DEECE66D, (1 << 48) - 1
    seed, words = (session ^ 0xB3415C00 ^ multiplier) & mask, []
    for _ in range(4):
        seed = (seed * multiplier + 0xB) & mask
        words.append((seed >> 16).to_bytes(4, "little"))
    return b"".join(words)

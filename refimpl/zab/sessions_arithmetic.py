"""The numbers behind sessions: ids, timeouts, deadlines and passwords."""

from refimpl.zab.zxid import LONG_MIN, as_long


def first_session_id(server: int, clock: int) -> int:
    """8 bits of server id, 40 of a millisecond clock, and 16 in which to count sessions."""
    session = as_long((server << 56) | ((clock & ((1 << 40) - 1)) << 16))
    # As an ephemeral's owner, the least long marks a container node.
    return session + 1 if session == LONG_MIN else session


def next_session_id(session: int) -> int:
    return as_long(session + 1)


def negotiate_timeout(asked: int, least: int, most: int) -> int:
    return min(max(asked, least), most)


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

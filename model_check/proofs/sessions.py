"""Claims about session ids and timeouts."""

from model_check.proofs.claim import claim
from model_check.proofs.symbolic import assume
from refimpl.zab import sessions_arithmetic as sessions
from refimpl.zab.zxid import LONG_MIN, as_long

NO_CARRY = (
    "Server ids are below 256, and counting up from a server's first id does not carry into the top byte: "
    "there is room for 65,536 sessions for each millisecond left until its clock's low 40 bits wrap, less two."
)


def later_id(server: int, clock: int, opened: int) -> int:
    """The id that follows the first one and `opened` more."""
    assume(0 <= server < 256, 0 <= opened < 2**56, ((clock & (2**40 - 1)) << 16) + opened + 2 < 2**56)
    return sessions.next_session_id(sessions.first_session_id(server, clock) + opened)


@claim("session-ids-count-up", "The id is not the largest long.", "Ids from an earlier run of the same server.")
def session_ids_count_up(session: int) -> bool:
    """Each session id that a server gives out is one more than the last."""
    assume(session < 2**63 - 1)
    return sessions.next_session_id(session) == session + 1


@claim("session-ids-differ", NO_CARRY, "Two runs of one server whose clock has gone back, as after a reboot.")
def session_ids_differ(server1: int, clock1: int, opened1: int, server2: int, clock2: int, opened2: int) -> bool:
    """Two different servers never give out the same session id."""
    assume(server1 != server2)
    ones = sessions.first_session_id(server1, clock1), later_id(server1, clock1, opened1)
    others = sessions.first_session_id(server2, clock2), later_id(server2, clock2, opened2)
    return all(one != other for one in ones for other in others)


@claim("first-id-is-no-container", "Nothing.", "The owners that mark TTL nodes.")
def first_id_is_no_container(server: int, clock: int) -> bool:
    """A server's first session id is never the owner that marks a container node."""
    return sessions.first_session_id(server, clock) != LONG_MIN


@claim(
    "timeout-within-limits",
    "The least timeout is no more than the greatest.",
    "The client's own idea of when it has expired.",
)
def timeout_within_limits(asked: int, least: int, most: int) -> bool:
    """The negotiated timeout is within the server's limits, and is the one asked for if that is."""
    assume(least <= most)
    timeout = sessions.negotiate_timeout(asked, least, most)
    return least <= timeout <= most and (timeout == asked or not least <= asked <= most)


@claim(
    "expiry-within-a-tick",
    "The clock, the timeout and the tick are from 0 to 2^61, so that no long overflows, and the tick is not 0.",
    "The delay before a touch reaches the leader, and a new leader's restart of every timer.",
    unbounded=True,
)
def expiry_within_a_tick(now: int, timeout: int, tick: int) -> bool:
    """A session's deadline falls after its timeout has passed, and at most one tick later."""
    assume(0 <= now < 2**61, 0 <= timeout < 2**61, 0 < tick < 2**61)
    return now + timeout < sessions.expiry_deadline(now, timeout, tick) <= now + timeout + tick


@claim(
    "signed-shift-ids-differ",
    "Server ids are below 256, and the clock is a date before 2039.",
    "ZOOKEEPER-1622.",
    "refuted",
)
def signed_shift_ids_differ(server1: int, server2: int, clock: int) -> bool:
    """With the signed shift of releases before 3.4.6, two servers that start together get different session ids."""
    assume(0 < server1 < server2 < 256, 0 <= clock < 2**41)
    seed = as_long(clock << 24) >> 8
    return as_long(seed | server1 << 56) != as_long(seed | server2 << 56)


CLAIMS = [
    session_ids_count_up,
    session_ids_differ,
    first_id_is_no_container,
    timeout_within_limits,
    expiry_within_a_tick,
    signed_shift_ids_differ,
]

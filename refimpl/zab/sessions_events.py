"""What goes into and comes out of the session machine. A connection is a number that its server never reuses."""

from enum import Enum, auto

from refimpl.value import Value

NEW_SESSION = 0


class Denial(Enum):
    EXPIRED = auto()
    MOVED = auto()


# Messages between a learner and its leader: sent as effects, received as inputs.


class Revalidate(Value):
    """`learner` asks whether a session that reconnected to it is still alive."""

    learner: int
    session: int
    timeout: int


class Revalidated(Value):
    learner: int
    session: int
    valid: bool


class Report(Value):
    """The (session, timeout) pairs that a learner heard from, in its reply to a ping."""

    touches: tuple[tuple[int, int], ...]


# Inputs from ZAB.


class Serve(Value):
    """The server has synced and starts to serve. `clock`, in milliseconds, seeds its session ids."""

    leading: bool
    clock: int


class Stop(Value):
    """The server has left its role."""


class Loaded(Value):
    """A snapshot replaces the table with these (session, timeout) pairs."""

    table: tuple[tuple[int, int], ...]


class Opened(Value):
    """A createSession transaction is applied, whether in service, in sync or at start-up."""

    session: int
    timeout: int


class Closed(Value):
    """A closeSession transaction is applied."""

    session: int


class Pinged(Value):
    """The leader's ping reaches this learner."""


# Inputs from this server's clients.


class Connect(Value):
    """A ConnectRequest. `seen` is the client's lastZxidSeen and `applied` this server's lastProcessedZxid."""

    connection: int
    session: int
    password: bytes
    timeout: int
    seen: int
    applied: int


class Touch(Value):
    """A request or a ping arrives from the session's client."""

    session: int


class Disconnected(Value):
    connection: int
    session: int


class Moved(Value):
    """A request that came in on this connection was denied as MOVED."""

    connection: int
    session: int


# Inputs at the leader. The first three come as it turns a request, forwarded by server `via`, into a transaction.


class Opening(Value):
    session: int
    timeout: int
    via: int


class Closing(Value):
    session: int


class Check(Value):
    """Any other request. It goes ahead unless the answer is Deny."""

    session: int
    via: int


class TimedOut(Value):
    session: int


# Effects.


class Accept(Value):
    """Send the ConnectResponse, with `password(session)`."""

    connection: int
    session: int
    timeout: int


class Reject(Value):
    """Tell the client that its session has expired, and close the connection."""

    connection: int


class Drop(Value):
    """Close the connection without a word. The client tries another server."""

    connection: int


class SubmitOpen(Value):
    """Hand the leader a createSession request."""

    session: int
    timeout: int


class SubmitClose(Value):
    """Propose closeSession for an expired session."""

    session: int


class Deny(Value):
    denial: Denial


class StartTimer(Value):
    """Give TimedOut at `expiry_deadline(now, timeout, tick)`, in place of the session's earlier timer."""

    session: int
    timeout: int


class StopTimer(Value):
    session: int


Message = Revalidate | Revalidated | Report
Input = (
    Message
    | (Serve | Stop | Loaded | Opened | Closed | Pinged)
    | (Connect | Touch | Disconnected | Moved)
    | (Opening | Closing | Check | TimedOut)
)
Effect = Message | Accept | Reject | Drop | SubmitOpen | SubmitClose | Deny | StartTimer | StopTimer

"""All that can happen to a server, election aside."""

from refimpl.value import Value
from refimpl.zab.ensemble import Sid
from refimpl.zab.messages import ToLeader, ToLearner


class Elected(Value, frozen=True):
    """The election has ended here. Other servers may have come to another result."""

    leader: Sid


class FromLeader(Value, frozen=True):
    message: ToLearner


class FromLearner(Value, frozen=True):
    learner: Sid
    message: ToLeader


class LeaderLost(Value, frozen=True):
    """The connection to the leader broke, fell silent or could not be made."""


class LearnerLost(Value, frozen=True):
    learner: Sid


class Timeout(Value, frozen=True):
    """The last `StartTimer` has run out."""


class Logged(Value, frozen=True):
    """The `Append` of this zxid is on disk."""

    zxid: int


class LogFailed(Value, frozen=True):
    """An `Append` could not be written."""


class Submit(Value, frozen=True):
    """A client of this server asks for a write."""

    request: object


class Propose(Value, frozen=True):
    """The answer to `Prepare`: the request, made into the payload of a transaction."""

    payload: object


Input = Elected | FromLeader | FromLearner | LeaderLost | LearnerLost | Timeout | Logged | LogFailed | Submit | Propose

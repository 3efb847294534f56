"""All that can happen to a server, election aside."""

from refimpl.value import Value
from refimpl.zab.ensemble import Sid
from refimpl.zab.messages import ToLeader, ToLearner


class Elected(Value):
    """The election has ended here. Other servers may have come to another result."""

    leader: Sid


class FromLeader(Value):
    message: ToLearner


class FromLearner(Value):
    learner: Sid
    message: ToLeader


class LeaderLost(Value):
    """The connection to the leader broke, fell silent or could not be made."""


class LearnerLost(Value):
    learner: Sid


class Timeout(Value):
    """The last `StartTimer` has run out."""


class Logged(Value):
    """The `Append` of this zxid is on disk."""

    zxid: int


class LogFailed(Value):
    """An `Append` could not be written."""


class Submit(Value):
    """A client of this server asks for a write."""

    request: object


class Propose(Value):
    """The answer to `Prepare`: the request, made into the payload of a transaction."""

    payload: object


Input = Elected | FromLeader | FromLearner | LeaderLost | LearnerLost | Timeout | Logged | LogFailed | Submit | Propose

"""What a leader and its learners say to each other, in the order in which they first say it."""

from refimpl.value import Value


class Txn(Value, frozen=True):
    zxid: int
    payload: object  # ZAB never looks inside


# Discovery


class FollowerInfo(Value, frozen=True):
    """An observer's is called OBSERVERINFO on the wire."""

    accepted_epoch: int


class LeaderInfo(Value, frozen=True):
    epoch: int


NO_PROMISE = -1


class AckEpoch(Value, frozen=True):
    current_epoch: int  # NO_PROMISE if the epoch had been accepted before
    zxid: int


# Synchronization


class Diff(Value, frozen=True):
    """Keep your history; what you lack follows, up to `zxid`."""

    zxid: int


class Trunc(Value, frozen=True):
    """Drop what you have after `zxid`."""

    zxid: int


class Snap(Value, frozen=True):
    """Replace all that you have."""

    zxid: int
    image: object


class NewLeader(Value, frozen=True):
    epoch: int


class UpToDate(Value, frozen=True):
    pass


# Broadcast


class Request(Value, frozen=True):
    """A client's write, forwarded to the leader."""

    request: object


class Proposal(Value, frozen=True):
    txn: Txn


class Ack(Value, frozen=True):
    """Of a proposal, or with zxid (epoch, 0) of NEWLEADER."""

    zxid: int


class Commit(Value, frozen=True):
    zxid: int


class Inform(Value, frozen=True):
    """Proposal and commit in one, for observers."""

    txn: Txn


ToLeader = FollowerInfo | AckEpoch | Ack | Request
ToLearner = LeaderInfo | Diff | Trunc | Snap | NewLeader | UpToDate | Proposal | Commit | Inform

"""What a leader and its learners say to each other, in the order in which they first say it."""

from refimpl.value import Value


class Txn(Value):
    zxid: int
    payload: object  # ZAB never looks inside


# Discovery


class FollowerInfo(Value):
    """An observer's is called OBSERVERINFO on the wire."""

    accepted_epoch: int


class LeaderInfo(Value):
    epoch: int


NO_PROMISE = -1


class AckEpoch(Value):
    current_epoch: int  # NO_PROMISE if the epoch had been accepted before
    zxid: int


# Synchronization


class Diff(Value):
    """Keep your history; what you lack follows, up to `zxid`."""

    zxid: int


class Trunc(Value):
    """Drop what you have after `zxid`."""

    zxid: int


class Snap(Value):
    """Replace all that you have."""

    zxid: int
    image: object


class NewLeader(Value):
    epoch: int


class UpToDate(Value):
    pass


# Broadcast


class Request(Value):
    """A client's write, forwarded to the leader."""

    request: object


class Proposal(Value):
    txn: Txn


class Ack(Value):
    """Of a proposal, or with zxid (epoch, 0) of NEWLEADER."""

    zxid: int


class Commit(Value):
    zxid: int


class Inform(Value):
    """Proposal and commit in one, for observers."""

    txn: Txn


ToLeader = FollowerInfo | AckEpoch | Ack | Request
ToLearner = LeaderInfo | Diff | Trunc | Snap | NewLeader | UpToDate | Proposal | Commit | Inform

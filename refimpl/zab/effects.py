"""All that a server can ask of its host: the real server's shell, or the model checker.

The host carries out a step's effects in order. A `BlockingWrite` holds back the later effects, and all input, until it
is on disk, as it holds ZooKeeper's own thread. A crash can fall between any two, so their order is the protocol.
Only `Append` goes on in the background.
"""

from refimpl.value import Value
from refimpl.zab.ensemble import Sid
from refimpl.zab.messages import ToLeader, ToLearner, Txn

# The disk


class Append(Value):
    """Queue a transaction for the log. `Logged` follows, in order, unless a blocking write has waited for it."""

    txn: Txn


class SaveAcceptedEpoch(Value):
    epoch: int


class SaveCurrentEpoch(Value):
    epoch: int


class Flush(Value):
    """Wait for all appends."""


class Truncate(Value):
    """Flush, cut the log after `zxid`, and rebuild the tree from the disk."""

    zxid: int


class SaveSnapshot(Value):
    """Flush, and make the tree, whose last zxid this is, all that a restart will find."""

    zxid: int


BlockingWrite = SaveAcceptedEpoch | SaveCurrentEpoch | Flush | Truncate | SaveSnapshot

# The tree, or whatever else is replicated


class Apply(Value):
    txn: Txn


class Restore(Value):
    """Replace the tree in memory by the image that came with SNAP."""

    zxid: int
    image: object


class Prepare(Value):
    """Turn a request that came through server `origin` into a payload, and answer with `Propose`."""

    origin: Sid
    request: object


class StartServing(Value):
    """From now on clients see the tree, and what is applied to it is delivered."""

    epoch: int
    leader: Sid


class StopServing(Value):
    pass


# The network


class Connect(Value):
    leader: Sid


class ToTheLeader(Value):
    message: ToLeader


class HangUp(Value):
    """Close the connection to the leader."""


class Send(Value):
    learner: Sid
    message: ToLearner


class SendSnapshot(Value):
    """Send SNAP with an image of the tree as it is now."""

    learner: Sid
    zxid: int


class Drop(Value):
    """Close a learner's connection."""

    learner: Sid
    reason: str


# The rest


class Look(Value):
    """Start an election, standing with this currentEpoch and last zxid."""

    epoch: int
    zxid: int


class StartTimer(Value):
    """Replace the timer: by one of initLimit ticks, or once the leader is established by one of a tick."""

    established: bool


class Halt(Value):
    """Stop the process."""


Effect = (
    (Append | BlockingWrite)
    | (Apply | Restore | Prepare | StartServing | StopServing)
    | (Connect | ToTheLeader | HangUp | Send | SendSnapshot | Drop)
    | (Look | StartTimer | Halt)
)

"""What a server remembers. A field is cleared when its phase ends, since dead values multiply a checker's states."""

from enum import Enum, auto

from refimpl.value import Value
from refimpl.zab.ensemble import Sid
from refimpl.zab.messages import Diff, Snap, Trunc, Txn


class Phase(Enum):
    GATHER = auto()  # waiting for the new epoch: a leader for FOLLOWERINFO, a learner for LEADERINFO
    DISCOVERY = auto()  # a leader waits for ACKEPOCH, a learner for the first packet of the sync
    SYNC = auto()  # a leader waits for acks of NEWLEADER, a learner for NEWLEADER
    SYNCED = auto()  # a learner waits for UPTODATE
    BROADCAST = auto()


class Stage(Enum):
    """How far a leader has come with one learner."""

    CONNECTED = auto()
    OFFERED = auto()  # LEADERINFO is sent
    ANSWERED = auto()  # ACKEPOCH has come
    SYNCING = auto()  # NEWLEADER is sent; from here on it gets live traffic
    SYNCED = auto()  # its ack has come
    SERVING = auto()  # UPTODATE is sent


class Handler(Value):
    """A connected learner (LearnerHandler)."""

    sid: Sid
    stage: Stage
    zxid: int | None = None  # its last, from ACKEPOCH until it is synchronized


class Acked(Value):
    """A voter has logged the open proposals up to `zxid`."""

    sid: Sid
    zxid: int


class Looking(Value):
    pass


class Leading(Value):
    phase: Phase
    epoch: int  # while gathering, the least that would do so far
    supporters: frozenset[Sid] = frozenset()  # the voters that have answered in this phase
    handlers: frozenset[Handler] = frozenset()
    acks: frozenset[Acked] = frozenset()


class Learning(Value):
    """Following or observing."""

    leader: Sid
    phase: Phase = Phase.GATHER
    wants_snapshot: bool = False
    # What the sync has brought. None of it is in the log or the tree yet.
    start: Diff | Trunc | Snap | None = None
    committed: tuple[Txn, ...] = ()
    proposed: tuple[Txn, ...] = ()


class Server(Value):
    accepted_epoch: int = 0  # the highest epoch promised
    current_epoch: int = 0  # the epoch whose leader's history was adopted
    snapshot_zxid: int = 0  # the log cannot be cut below this
    last_zxid: int = 0  # the last one applied to the tree
    window: tuple[Txn, ...] = ()  # the last few applied (committedLog): what a DIFF can be made of
    pending: tuple[Txn, ...] = ()  # handed to the log, and not yet applied
    role: Looking | Leading | Learning = Looking()

"""Reported bugs that ZooKeeper 3.9.5 still has. Their rules are in `java_rules`."""

from model_check.models.entry import Variant
from model_check.variants import java_rules as java
from model_check.variants.bounds import within


class InterruptedTrunc(java.TruncatesAtOnce, java.NewLeaderComesLate):
    pass


VARIANTS = [
    Variant(
        "broadcast",
        "ZOOKEEPER-1549",
        "A leader-elect snapshots an uncommitted transaction, which TRUNC cannot remove",
        java.SnapshotsWhenElected,
        "primary-integrity-broken",
        within(history=1, txns=2, epochs=2, faults=1),
    ),
    Variant(
        "broadcast",
        "ZOOKEEPER-1653",
        "A server that crashed between a snapshot and currentEpoch refuses to start",
        java.ChecksEpochAtStart,
        "step-raised",
        within(faults=1, writes="fine"),
    ),
    Variant(
        "broadcast",
        "ZOOKEEPER-4882",
        "A server that failed to log a transaction rejoins with it in memory",
        java.OutlivesLogFailure,
        "histories-diverge",
        within(history=1, txns=2, faults=2, writes="fine", disk_errors=True),
    ),
    Variant(
        "broadcast",
        "ZOOKEEPER-5094",
        "What follows TRUNC is in memory only, and stays there if the link breaks before NEWLEADER",
        InterruptedTrunc,
        "histories-diverge",
        within(history=1, txns=2, faults=3),
    ),
]

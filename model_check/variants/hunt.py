"""ZooKeeper 3.9.5 as it is, and what a search of it finds besides the reported bugs of `open_bugs`.

A search stops at the first violation. So each finding has a variant with only the differences that it needs, and
`3.9.5-repaired` has all the differences that are left once every finding is repaired.
"""

from model_check.models.cluster.host import Host, Node
from model_check.models.entry import Variant
from model_check.variants import java_disk as disk
from model_check.variants import java_rules as java
from model_check.variants.bounds import within
from refimpl.zab.inputs import Input, LeaderLost
from refimpl.zab.state import Learning


class Whole(
    java.MarksItsEpoch,
    java.SnapshotsWhenElected,
    java.TruncatesAtOnce,
    java.NewLeaderComesLate,
    java.KeepsAcks,
    java.OutlivesLogFailure,
    java.ChecksEpochAtStart,
    java.RefusesGaps,
):
    class host(java.HandlerThreads, java.LosesAppends, disk.CutsAfterARecord, disk.LosesPower):
        pass


class ReloadsAfterTrunc(Host):
    """The repair proposed for ZOOKEEPER-5094: a sync by TRUNC that breaks off drops what is in memory."""

    def give(self, node: Node, input: Input) -> Node:
        if input == LeaderLost() and isinstance(node.server.role, Learning) and java.is_truncating(node.server):
            loaded = self.boot(node.disk)
            node = node.but(server=loaded.server.but(role=node.server.role), tree=loaded.tree)
        return super().give(node, input)


class Repaired(
    java.MarksItsEpoch, java.TruncatesBelowSnapshots, java.TruncatesAtOnce, java.NewLeaderComesLate, java.RefusesGaps
):
    class host(ReloadsAfterTrunc, java.HandlerThreads, disk.KeepsOldFiles):
        pass


class SnapshotLost(Repaired):
    class host(Repaired.host, disk.LosesPower):
        pass


class RecordSurvivesTrunc(Repaired):
    class host(Repaired.host, disk.CutsAfterARecord):
        pass


class StaleAck(Repaired, java.KeepsAcks):
    pass


class DiffThenRestart(Repaired, java.ChecksEpochAtStart):
    pass


VARIANTS = [
    Variant(
        "broadcast",
        "3.9.5",
        "ZooKeeper 3.9.5, with every difference from the core",
        Whole,
        "step-raised",
        within(history=1, faults=1, writes="fine"),
    ),
    Variant(
        "broadcast",
        "3.9.5-stale-ack",
        "The leader counts an ack of a proposal that it has since had the follower truncate",
        StaleAck,
        "committed-lost",
        within(history=1, epochs=2, faults=2, writes="fine"),
    ),
    Variant(
        "broadcast",
        "3.9.5-trunc-keeps-one",
        "TRUNC to a zxid that is not in the log leaves the next record there",
        RecordSurvivesTrunc,
        "primary-integrity-broken",
        within(txns=2, epochs=2, faults=1),
    ),
    Variant(
        "broadcast",
        "3.9.5-unsynced-snapshot",
        "A power failure takes the snapshot that alone held what followed TRUNC",
        SnapshotLost,
        "histories-diverge",
        within(history=1, txns=2, faults=2),
    ),
    Variant(
        "broadcast",
        "3.9.5-diff-restart",
        "A server that crashed between a DIFF and currentEpoch refuses to start",
        DiffThenRestart,
        "step-raised",
        within(history=1, faults=1, writes="fine"),
    ),
    Variant(
        "broadcast",
        "3.9.5-repaired",
        "ZooKeeper 3.9.5, with each fault that the search found repaired",
        Repaired,
        None,
        within(history=1, faults=1, writes="fine"),
    ),
]

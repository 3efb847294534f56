"""Invented runs, for what no recording shows. A story writes what servers would log, and keeps their disks."""

from dataclasses import dataclass, field
from itertools import count

from conformance.evidence import events as ev
from conformance.evidence.model import ConfigFile, DataDir, DataFile, EpochFile, Evidence, Server
from refimpl.formats.codes import Op
from refimpl.formats.config import parse_config
from refimpl.formats.txn import CreateSession, Txn
from tests.replay.tampering import write_txns


@dataclass
class Member:
    id: int
    events: list = field(default_factory=list)
    txns: list = field(default_factory=list)
    epoch: int = 0
    round: int = 0

    @property
    def zxid(self):
        return self.txns[-1].zxid if self.txns else 0

    def log(self, kind, *fields):
        self.events.append(kind(ev.Line(f"zk{self.id}.log", len(self.events) + 1), *fields))


class Story:
    def __init__(self, size, **settings):
        self.members = {n: Member(n) for n in range(1, size + 1)}
        self.settings = {f"server.{n}": f"zk{n}:2888:3888" for n in self.members}
        self.settings |= {key.replace("_", "."): value for key, value in settings.items()}
        self.sessions = count(1)
        self.first_counter = 1
        for n in self.members:
            self.wipe(n)

    def restart(self, n):
        self.members[n].log(ev.ProcessStarted, "zoo.cfg")
        self.members[n].round = 0

    def wipe(self, n):
        self.restart(n)
        member = self.members[n]
        member.txns, member.epoch = [], 0
        member.log(ev.EpochFileCreated, "currentEpoch", 0)

    def elect(self, leader, *followers):
        """An election in one round, a sync of each follower, and a new epoch."""
        self.leader = chief = self.members[leader]
        quorum = [self.members[n] for n in (leader, *followers)]
        number, epoch = max(m.round for m in quorum) + 1, max(m.epoch for m in quorum) + 1
        for m in quorum:
            m.log(ev.RoleTaken, "looking")
            m.log(ev.ElectionStarted, m.id, m.zxid)
            m.log(ev.VoteReceived, m.id, "looking", m.id, m.zxid, m.round + 1, m.epoch, "looking")
            m.round = number
            for voter in sorted(quorum, key=lambda voter: voter is m):
                m.log(ev.VoteReceived, voter.id, "looking", leader, chief.zxid, number, chief.epoch, "looking")
            m.log(ev.RoleTaken, "leading" if m is chief else "following")
        for m in quorum[1:]:
            self.sync(m)
        chief.log(ev.Established, (frozenset({leader, *followers}),), epoch << 32)
        for m in quorum:
            m.epoch = epoch

    def sync(self, member):
        chief = self.leader
        chief.log(ev.SyncStarted, member.id, chief.zxid, 0, member.zxid)
        is_prefix = member.txns[-1:] == chief.txns[len(member.txns) - 1 : len(member.txns)] or not member.txns
        member.log(ev.SyncReceived, "diff" if is_prefix else "trunc", chief.zxid)
        member.txns = member.txns if member.zxid == chief.zxid else list(chief.txns)
        member.log(ev.NewLeaderReceived)
        member.log(ev.UpToDateReceived)

    def write(self, *followers, committed=True):
        """A createSession, logged by the leader and these followers."""
        chief = self.leader
        zxid = max(chief.zxid + 1, chief.epoch << 32 | self.first_counter)
        txn = Txn(next(self.sessions), 0, zxid, 0, Op.CREATE_SESSION, CreateSession(9))
        for m in (chief, *(self.members[n] for n in followers)):
            if m is not chief and m.zxid >> 32 < chief.epoch:
                m.log(ev.ProposalSkipped, txn.zxid, 1)
            if not m.txns:
                m.log(ev.TxnLogCreated, txn.zxid)
            m.txns.append(txn)
            if committed:
                m.log(ev.SessionCommitted, txn.session)
        return txn.zxid

    def evidence(self, folder=None):
        """With data directories, if there is a folder for them."""
        membership = parse_config("".join(f"{key}={value}\n" for key, value in self.settings.items())).membership
        configs = (ConfigFile("zoo.cfg", self.settings, membership=membership),)
        return Evidence(
            tuple(
                Server(m.id, configs=configs, events=tuple(m.events), data=folder and _directory(m, folder))
                for m in self.members.values()
            )
        )


def _directory(member, folder):
    path = folder / f"zk{member.id}.txns"
    write_txns(path, member.txns)
    logs = (DataFile(path.name, path, member.txns[0].zxid),) if member.txns else ()
    epoch = EpochFile("currentEpoch", member.epoch)
    return DataDir(f"zk{member.id}", logs, (), epoch, epoch)


def many_epochs(number):
    story = Story(3)
    for _ in range(number):
        story.elect(3, 1, 2)
        story.write(1, 2)
        story.write(committed=False)
        story.elect(2, 1)
        story.members[3].log(ev.RoleTaken, "looking")
        story.members[3].log(ev.ElectionStarted, 3, story.members[3].zxid)
        story.members[3].log(ev.RoleTaken, "following")
        story.sync(story.members[3])
        story.members[3].epoch = story.leader.epoch
    return story

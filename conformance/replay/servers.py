"""Each server followed from term to term, with what it carries between them: its epochs and its disk."""

from conformance.evidence import events as ev
from conformance.replay.elections import Elections
from conformance.replay.guarantees import report_loss, seen
from conformance.replay.leaders import LeaderWalk, StandaloneWalk
from conformance.replay.learners import LearnerWalk
from conformance.replay.lineage import ORIGIN, Point
from conformance.replay.notes import cite, listed, who, zxids
from conformance.replay.result import Departure
from conformance.replay.roles import RoleWalk
from conformance.replay.rules import Refused, histories
from conformance.replay.run import Run
from conformance.replay.terms import Term
from conformance.replay.votes import judge_votes


def follow_servers(run: Run) -> None:
    elections, done, total = Elections(run), 0, sum(map(len, run.terms.values()))
    for terms in run.terms.values():
        follower = _Server(run, elections)
        for term in terms:
            follower.follow(term)
            run.progress("Following servers", done := done + 1, total)
    judge_votes(run, elections)


class _Server:
    def __init__(self, run: Run, elections: Elections) -> None:
        self.run, self.elections = run, elections
        # What it is known to have on disk, at least.
        self.accepted = self.current = 0
        self.durable = ORIGIN
        self.applied: ev.SnapshotWritten | ev.DatabaseLoaded | None = None
        """The line that shows how far it had come, if it is standalone."""

    def follow(self, term: Term) -> None:
        if term.opening == "unseen":
            self.accepted, self.current, self.durable = 0, 0, ORIGIN
        elif term.opening == "start":
            self._restart(term)
        self.current = self.elections.follow(term, self.current)
        self.accepted = max(self.accepted, self.current)
        if term.standalone or term.role or term.leads:
            self._serve(term)

    def _serve(self, term: Term) -> None:
        run = self.run
        kind = StandaloneWalk if term.standalone else LeaderWalk if term.leads else LearnerWalk
        walk: RoleWalk | None = None
        try:
            walk = role = kind(run, term, self.accepted, self.current)
            role.follow()
            run.notes.checked["term as leader, follower or observer against zab.tla"] += 1
        except Refused as refusal:
            self._refused(term, walk.event if walk else term.events[0], str(refusal))
        if reign := run.reigns.joined.get(term):
            self.accepted = reign.epoch
            if term.serves_from is not None:
                self.current = reign.epoch
        if isinstance(walk, LearnerWalk):
            self._synced(term, walk)

    def _refused(self, term: Term, event: ev.Event, allowed: str) -> None:
        if term.leads and not self.run.members.of(term).sure:
            what = f"The quorums of {who(term.server)} were not checked: it is not known which member list it went by."
            self.run.notes.leave_open(what, f"the zoo.cfg and dynamic files of {who(term.server)}")
            return
        self.run.notes.refuse(term, event, f"{_deed(event)}, which no behaviour of the spec explains", allowed)

    def _synced(self, term: Term, walk: LearnerWalk) -> None:
        if not walk.sync:
            return
        if walk.early and walk.given and walk.exit and term.next:
            summary = (
                f"{who(term.server).capitalize()} adopted epoch {walk.epoch} before it had logged"
                f" {zxids(walk.given.spans(walk.exit))} of its sync, and came back without."
            )
            evidence = cite(walk.sync, term.server, "is the sync"), cite(term.next.events[0], term.server, "restarts")
            self.run.notes.departures.append(Departure("AdoptEpochEarly", term.server, summary, evidence))
        elif walk.given and term.serves_from is not None and walk.me in walk.voters:
            self.durable = walk.given
        elif walk.sync.mode != "diff":
            self.durable = self.durable.meet(walk.given or ORIGIN)

    def _restart(self, term: Term) -> None:
        """A server that comes back with less than it had stored has been given another disk."""
        point = ORIGIN if term.fresh else self.run.reigns.point(term.zxid, term.server, term.previous)
        epoch = term.current_epoch
        if term.standalone and point:
            self._judge_standalone_restart(term, point)
        shorter = point is not None and point != self.durable and self.durable.includes(point)
        if shorter or (epoch is not None and epoch < self.current) or (term.fresh and self.accepted):
            self._change_disk(term, point or ORIGIN, epoch or 0)
        self.accepted = self.current = epoch or 0
        self.durable = point or ORIGIN

    def _change_disk(self, term: Term, point: Point, epoch: int) -> None:
        walk, name = RoleWalk(self.run, term, frozenset({term.server})), who(term.server).capitalize()
        event = term.first(ev.EpochFileCreated) or term.outset
        had = f"It had reached {_position(self.accepted, self.durable)}"
        try:
            if term.fresh:
                walk.must(action := "LoseDisk", term.server)
                summary = f"{name} started on an empty data directory. {had}."
            else:
                walk.must(action := "RestoreDisk", term.server, epoch, histories([point])[point])
                summary = f"{name} started on older data, at {_position(epoch, point)}. {had}."
        except Refused as refusal:
            self._refused(term, event, str(refusal))
            return
        self.run.notes.forgot[self.accepted].add(term.server)
        self.run.notes.departures.append(Departure(action, term.server, summary, (cite(event, term.server, "starts"),)))

    def _judge_standalone_restart(self, term: Term, point: Point) -> None:
        """No other server can make up for what a standalone one loses."""
        if self.applied and (had := self.run.reigns.point(self.applied.zxid)):
            shown = histories([had, point])
            summary = f"The standalone server restarted at {point.zxid:#x}, having applied {had.zxid:#x} before."
            loaded = term.first(ev.DatabaseLoaded) or term.events[0]
            evidence = cite(loaded, term.server, "restarts"), cite(self.applied, term.server, "had applied it")
            report_loss(self.run, shown[had], shown[point], seen(summary, evidence, had.spans(point)))
        created = term.previous.all(ev.TxnLogCreated) if term.previous else []
        if created and point.zxid < created[-1].zxid:
            what = (
                f"The standalone server restarted at {point.zxid:#x}, having begun to log {created[-1].zxid:#x} before."
                " Either a crash came first, or its data was removed."
            )
            self.run.notes.leave_open(what, "the clients' record of what was acknowledged", decisive=True)
        snapshots = term.all(ev.SnapshotWritten)
        self.applied = snapshots[-1] if snapshots else term.first(ev.DatabaseLoaded)


def _position(epoch: int, point: Point) -> str:
    return " and ".join([f"epoch {epoch}"] * bool(epoch) + [f"zxid {point.zxid:#x}"] * bool(point.zxid or not epoch))


def _deed(event: ev.Event) -> str:
    match event:
        case ev.Established(supporters=(supporters, *_)) if supporters:
            return f"established an epoch with the support of {listed(supporters)}"
        case ev.Established():
            return "established an epoch"
        case ev.SyncReceived(mode=mode):
            return f"began a sync by {mode.upper()}"
        case ev.SyncStarted(learner=learner):
            return f"synchronized {who(learner)}"
        case ev.NewLeaderReceived():
            return "received NEWLEADER"
        case ev.CurrentEpochSet():
            return "adopted the epoch"
        case ev.NewLeaderAcked():
            return "acknowledged NEWLEADER"
        case ev.UpToDateReceived():
            return "received UPTODATE"
        case ev.RoleTaken(role=role):
            return f"began {role}"
    return "took a step"

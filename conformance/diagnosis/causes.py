"""The likely causes. One is named only if its mechanism accounts for the harm, and a bug only if the release has it."""

from collections.abc import Iterator

from conformance.diagnosis import releases
from conformance.diagnosis.answers import Cause
from conformance.diagnosis.courses import Courses
from conformance.diagnosis.damage import cause_of_damage
from conformance.diagnosis.losses import causes_of_loss
from conformance.diagnosis.quoting import why
from conformance.evidence import events as ev
from conformance.replay.notes import MAX_FINDINGS, cite, who
from conformance.replay.result import Result, Span
from conformance.replay.terms import Term


def causes(courses: Courses, result: Result, lost: tuple[Span, ...]) -> tuple[Cause, ...]:
    found = [cause for span in lost[:MAX_FINDINGS] for cause in causes_of_loss(courses, span)]
    found += filter(None, (cause_of_damage(courses, result, lost, s) for s in sorted(courses.run.notes.unsound)))
    for stints in courses.logs:
        terms = (term for stint in stints for term in stint.waiting)
        found += {cause.bug: cause for term in terms for cause in _sync_cut_short(courses, term) if cause}.values()
    return tuple(dict.fromkeys(found))


def _sync_cut_short(courses: Courses, term: Term) -> Iterator[Cause | None]:
    """Bugs that cost no data, but keep a server from serving."""
    if not (sync := term.first(ev.SyncReceived)):
        return
    release, name = courses.releases.get(term), who(term.server).capitalize()
    lost = term.first(ev.LeaderLost)
    if lost and why(lost) == "NullPointerException" and ev.NewLeaderReceived in term.kinds:
        story = f"{name} hit a null pointer between NEWLEADER and UPTODATE, and had to sync again."
        yield releases.COMMIT_AFTER_NEWLEADER.cause(release, term.server, story, cite(lost, term.server, "shows it"))
    for refused in term.next.all(ev.StartRefused) if term.next else ():
        if refused.reason == "epoch-behind-zxid" and refused.epoch == term.current_epoch:
            story = f"{name} stopped in a {sync.mode.upper()}, after it had stored the data and before the epoch."
            snapshot = (releases.EPOCH_AFTER_SNAPSHOT_3_4, releases.EPOCH_AFTER_SNAPSHOT)
            evidence = cite(sync, term.server, "is the sync"), cite(refused, term.server, "refuses to start")
            for bug in (releases.EPOCH_AFTER_DIFF,) if sync.mode == "diff" else snapshot:
                yield bug.cause(release, term.server, story, *evidence)

"""From a judged run to the operator's answers. This module only sets the order of its parts."""

from conformance.diagnosis import data
from conformance.diagnosis.alarms import alarms
from conformance.diagnosis.answers import Diagnosis
from conformance.diagnosis.causes import causes
from conformance.diagnosis.courses import Courses
from conformance.diagnosis.obstacles import obstacles
from conformance.diagnosis.quoting import quotes
from conformance.diagnosis.stalls import stalls
from conformance.diagnosis.timeline import timeline
from conformance.replay.result import Result
from conformance.replay.run import Run


def diagnose(run: Run, result: Result) -> Diagnosis:
    courses, lost = Courses(run), data.lost_spans(result)
    likely = causes(courses, result, lost)
    holdings = data.holdings(run, result, lost)
    stalled, waits = stalls(courses)
    cited = [cite for finding in result.findings for cite in finding.evidence]
    cited += [cite for cause in likely for cite in cause.evidence]
    return Diagnosis(
        loss=data.loss(run, result, lost, holdings),
        causes=likely,
        holdings=holdings,
        timeline=timeline(courses, result),
        stalls=stalled,
        obstacles=obstacles(run, bool(stalled)),
        alarms=alarms(courses, waits, result.verdict != "conforms"),
        quotes=quotes(run.evidence, cited),
    )

"""Evidence, judged and diagnosed."""

from functools import cache

from conformance.diagnosis.diagnose import diagnose
from conformance.evidence import events as ev
from conformance.replay.judge import examine
from tests.replay.recorded import evidence
from zabkit.replaying import Replayed


def replayed(given):
    run, result = examine(given)
    return Replayed(result, diagnose(run, result), given)


@cache
def recording(name):
    return replayed(evidence(name))


def with_events(given, change):
    """`change(server id, event)` gives the event that takes its place."""
    servers = (server.but(events=tuple(change(server.id, e) for e in server.events)) for server in given.servers)
    return given.but(servers=tuple(servers))


def on_release(given, release):
    given = with_events(given, lambda _, e: e.but(version=release) if isinstance(e, ev.Release) else e)
    return given.but(servers=tuple(server.but(releases=(release,)) for server in given.servers))

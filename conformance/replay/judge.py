"""From evidence to a verdict. docs/replay.md explains the method; this module only sets the order of its parts."""

from pathlib import Path

from conformance.evidence.model import Evidence
from conformance.replay import copies
from conformance.replay.bases import link
from conformance.replay.chroots import Chroots
from conformance.replay.clients import Clients
from conformance.replay.commits import find_commits
from conformance.replay.coverage import note_coverage
from conformance.replay.disks import read_disk
from conformance.replay.guarantees import judge_reigns
from conformance.replay.members import Members
from conformance.replay.notes import Notes
from conformance.replay.reigns import Reigns
from conformance.replay.result import Result, Verdict
from conformance.replay.rules import Rules
from conformance.replay.run import Progress, Run
from conformance.replay.seams import Stored, stored_history
from conformance.replay.servers import follow_servers
from conformance.replay.sightings import Sightings
from conformance.replay.splitting import split
from conformance.replay.states import judge_states

MAX_SERVERS = 256


def replay(evidence: Evidence, spec_dir: Path | None = None, progress: Progress | None = None) -> Result:
    """Raises `TlaError` if the spec in `spec_dir` cannot be run."""
    return examine(evidence, spec_dir, progress)[1]


def examine(evidence: Evidence, spec_dir: Path | None = None, progress: Progress | None = None) -> tuple[Run, Result]:
    """The result, with all that was worked out on the way to it."""
    run = _gather(evidence, spec_dir, progress or (lambda *_: None))
    clients, sightings = Clients(run), Sightings(run)
    find_commits(run)
    clients.add_commits()
    link(run)

    judge_reigns(run)
    stored = [stored_history(run, disk) for disk in run.disks]
    if run.rules.servers >= run.terms.keys():
        follow_servers(run)
    clients.judge(judge_states(run, stored, sightings), sightings)
    sightings.report()
    return run, _result(run, stored)


def _gather(evidence: Evidence, spec_dir: Path | None, progress: Progress) -> Run:
    notes = Notes()
    terms = {server.id: split(server) for server in evidence.servers}
    directories = [(server.id, server.data) for server in (*evidence.servers, *evidence.unassigned) if server.data]
    disks = []
    for server, directory in directories:
        disks.append(read_disk(server, directory, terms.get(server, []), notes))
        progress("Reading transaction logs", len(disks), len(directories))
    reigns = Reigns(terms, disks)
    chroots = Chroots(evidence.history or (), reigns)
    if evidence.history:
        evidence = evidence.but(history=tuple(map(chroots.with_full_path, evidence.history)))
    members = Members(evidence, terms, reigns, notes)
    servers = members.named().union(terms, *(term.others() for own in terms.values() for term in own))
    if len(servers) > MAX_SERVERS:
        what = f"The evidence names {len(servers):,} servers. No server is followed when there are over {MAX_SERVERS}."
        notes.leave_open(what, decisive=True)
        servers = set()
    return Run(evidence, terms, disks, reigns, members, chroots, Rules(spec_dir, servers), notes, progress)


def _result(run: Run, stored: list[Stored]) -> Result:
    notes, commits = run.notes, copies.commits(run)
    note_coverage(run, commits)
    txns = sum(piece.span.count for reign in run.reigns for piece in reign.pieces)
    served = any(reign.term or reign.commit or "ServeAlone" in run.rules.taken for reign in run.reigns)
    if not (txns or served or notes.checked["election against fle.tla"]):
        what = "There was nothing to check: no election, no established epoch and no transaction."
        notes.leave_open(what, "the servers' logs at INFO level, and their data directories", decisive=True)
    unchecked = sorted(notes.unchecked, key=lambda each: not each.decisive)
    verdict: Verdict = "inconclusive" if unchecked and unchecked[0].decisive else "conforms"
    return Result(
        verdict="violates" if notes.findings else verdict,
        epochs=copies.epochs(run, commits),
        findings=tuple(notes.findings),
        not_checked=tuple(unchecked),
        checked=tuple(notes.all_checked()),
        events_checked=notes.events,
        txns_checked=txns,
        history=run.history.spans(),
        copies=copies.copies(run, stored, commits),
        forks=copies.forks(run, stored, commits),
        departures=tuple(notes.departures),
        actions=dict(sorted(run.rules.taken.items())),
    )

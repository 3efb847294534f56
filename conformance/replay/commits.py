"""How far each reign is known to have committed. No file records that, so it is pieced together from its effects.

Every rule here gives a lower bound, and a transaction above it may or may not have been committed. What a later leader
inherits is committed too, but in that leader's epoch: `bases` sees to it. Clients' answers are added by `clients`.
"""

from collections import defaultdict
from collections.abc import Iterator

from conformance.evidence import events as ev
from conformance.evidence.model import Server
from conformance.replay.members import MemberList, Roster
from conformance.replay.notes import cite, listed, who
from conformance.replay.reigns import Reign
from conformance.replay.result import Cite, Commit
from conformance.replay.run import Run
from conformance.replay.terms import Term
from refimpl.zab.zxid import epoch_of

Holdings = dict[Reign, dict[int, tuple[int, Cite]]]
SessionEvent = ev.SessionCommitted | ev.SessionEstablished
_SERVER_BITS = 56
"""A session's id has the id of the server that gave it out above these."""
_ALONE = "the standalone server logged it"


def find_commits(run: Run) -> None:
    for server in run.evidence.servers:
        for term in run.terms[server.id]:
            _while_serving(run, term)
            _served_alone(run, term)
        _sessions(run, server)
    for reign in run.reigns.by_epoch.get(0, ()):
        for piece in reign.pieces[-1:]:
            record_commit(reign, piece.last, _ALONE, piece.cite(piece.last, "is of epoch 0, which no ensemble has"))
    for reign, holders in _holdings(run).items():
        _held_by_quorum(run, reign, holders)


def record_commit(reign: Reign, zxid: int, why: str, *evidence: Cite) -> None:
    if zxid >= reign.first and (reign.commit is None or zxid > reign.commit.zxid):
        reign.commit = Commit(zxid, why, evidence)
        reign.last = max(reign.last, zxid)


def _while_serving(run: Run, term: Term) -> None:
    """A serving server's tree holds only what is committed, so any zxid that it takes from the tree is."""
    shown: list[tuple[int, ev.Event, str]] = []
    sync = term.first(ev.SyncReceived)
    if sync and sync.zxid and term.serves_from is not None and term in run.reigns.joined:
        shown.append((sync.zxid, sync, "was synchronized up to it, and then served clients"))
    for event in term.while_serving():
        if isinstance(event, ev.Committed):
            shown.append((event.zxid, event, "logged its commit"))
        elif isinstance(event, ev.SnapshotWritten):
            shown.append((event.zxid, event, "had applied it while serving clients"))
        elif isinstance(event, ev.SyncStarted):
            shown.append((event.max_committed, event, "listed it as committed while leading"))
    run.notes.events += len(shown)
    own = run.reigns.joined.get(term)
    for zxid, event, why in shown:
        reign = run.reigns.resolve(zxid, term.server, term)
        if reign and (reign is own or term.standalone):
            record_commit(reign, zxid, f"{who(term.server)} {why}", cite(event, term.server, why))


def _served_alone(run: Run, term: Term) -> None:
    """A standalone server is its own quorum, though it may be a member of an ensemble before and after."""
    if not (term.standalone and (created := term.first(ev.TxnLogCreated))):
        return
    reigns, after = run.reigns.by_epoch.get(epoch_of(created.zxid), []), term.next
    if len(reigns) == 1 and after and after.zxid and epoch_of(after.zxid) == reigns[0].epoch and not term.patchy:
        record_commit(
            reigns[0], after.zxid, _ALONE, cite(after.outset, term.server, f"comes back with {after.zxid:#x}")
        )


def _session_commits(run: Run, term: Term) -> Iterator[tuple[SessionEvent, bool]]:
    """Each with whether the session can only have been created in the term's own epoch."""
    reign, sync = run.reigns.joined.get(term), term.first(ev.SyncReceived)
    # A follower may still be applying transactions of earlier epochs, unless the sync sent it none.
    caught_up = bool(reign and sync and (sync.zxid == term.zxid or epoch_of(term.zxid or 0) == reign.epoch))
    for event in term.while_serving():
        if isinstance(event, ev.SessionCommitted):
            yield event, term.leads or caught_up


def _sessions(run: Run, server: Server) -> None:
    """These lines name only a session. If its transaction survives nowhere, it has a zxid whose holder is unknown."""
    terms, known, plain = run.terms[server.id], set[int](), _has_no_local_sessions(server)
    from_the_start = bool(terms) and run.saw_the_beginning(terms)
    for term in terms:
        reign = run.reigns.joined.get(term)
        floor = reign.first if reign else 0
        events = list(_session_commits(run, term))
        if plain and not events:  # A session that it gave out itself, and had not logged before, is new.
            given = [event for event in term.while_serving() if isinstance(event, ev.SessionEstablished)]
            events = [(event, from_the_start and event.session >> _SERVER_BITS == server.id) for event in given]
        for event, own_epoch in events:
            run.notes.events += 1
            did = "logged the commit of" if isinstance(event, ev.SessionCommitted) else "gave a client"
            made = run.sessions.get(event.session, [])
            if any(maker is reign for maker, _ in made) or (made and isinstance(event, ev.SessionEstablished)):
                maker, zxid = next((each for each in made if each[0] is reign), made[0])
                why = f"{did} session {event.session:#x}, which it creates"
            elif reign and own_epoch and not (made or term.patchy) and event.session not in known:
                maker, zxid = reign, reign.unknown_from(floor)
                why = f"{did} session {event.session:#x}, which no earlier zxid can have created"
            else:
                known.add(event.session)
                continue
            known.add(event.session)
            # Commits are logged in order, but clients may be answered in any.
            floor = zxid + 1 if maker is reign and isinstance(event, ev.SessionCommitted) else floor
            record_commit(maker, zxid, f"{who(server.id)} {why}", cite(event, server.id, why))


def _has_no_local_sessions(server: Server) -> bool:
    """A local session is established before any transaction creates it."""
    if server.releases and all(release.startswith("3.4.") for release in server.releases):
        return True
    return bool(server.configs) and all(
        file.settings.get("localSessionsEnabled", "false").lower() == "false" for file in server.configs
    )


def _holdings(run: Run) -> Holdings:
    """The last zxid of each reign that each server logged in that reign. A copy from a later sync does not count."""
    holdings: Holdings = defaultdict(dict)
    for server, terms in run.terms.items():
        # Rejoining the same leader can take an open proposal away again, so wait until the server has moved on.
        left: tuple[Reign, int, Cite] | None = None
        for term in terms:
            reign = run.reigns.joined.get(term)
            if left and reign and reign.epoch > left[0].epoch:
                holdings[left[0]][server] = left[1:]
            if reign or term.opening == "unseen" or _cuts_back(term, left[0] if left else None):
                left = None
            after = term.next
            if reign and after and not term.patchy and after.zxid and epoch_of(after.zxid) == reign.epoch:
                left = reign, after.zxid, cite(after.outset, server, f"leaves epoch {reign.epoch} with {after.zxid:#x}")
    for disk in run.disks:
        accepted = disk.directory.accepted_epoch
        for piece in disk.pieces[-1:]:
            if run.standalone or (accepted and accepted.epoch == piece.epoch):
                note = "holds it, and has promised no later epoch"
                holdings[run.reigns.of(piece)][disk.server] = piece.last, piece.cite(piece.last, note)
    return holdings


def _cuts_back(term: Term, reign: Reign | None) -> bool:
    sync = term.first(ev.SyncReceived)
    return bool(sync and reign and sync.mode != "diff" and epoch_of(sync.zxid or reign.first) == reign.epoch)


def _held_by_quorum(run: Run, reign: Reign, holders: dict[int, tuple[int, Cite]]) -> None:
    """What a quorum has logged in its own epoch reaches every later leader, whether or not anyone was told."""
    roster = _roster(run, reign, holders)
    furthest = sorted(holders, key=lambda server: -holders[server][0])
    for count in range(1, len(furthest) + 1):
        quorum = frozenset(furthest[:count])
        if roster and run.rules.surely_quorum(roster, quorum):
            why = _ALONE if run.standalone else f"a quorum logged it: {listed(quorum)}"
            evidence = [holders[server][1] for server in sorted(quorum)]
            record_commit(reign, holders[furthest[count - 1]][0], why, *evidence)
            return


def _roster(run: Run, reign: Reign, holders: dict[int, tuple[int, Cite]]) -> Roster | None:
    """Every list that may have been in force when the reign ended."""
    if run.standalone:
        return Roster(frozenset({MemberList.plain(holders)}), True)
    if reign.term:
        rosters = [run.members.of(reign.term)]
        established = reign.term.first(ev.Established)
        # Its leader may not have heard every voter, but the first quorum that formed shows how large one is.
        sizes = [len(supporters) for supporters in established.supporters] if established else []
        unheard = len(rosters[0].voters) < 2 * min(sizes, default=0) - 2
        if reign.leader not in run.members.configured and (unheard or not sizes):
            return None
    else:
        rosters = [roster for server in holders if (roster := run.members.of_files(server))]
    later = [members for _, members in run.members.between(reign.first - 1, reign.last)]
    if not rosters or not (later or all(roster.sure for roster in rosters)):
        return None
    return Roster(frozenset(later[-2:]).union(*(roster.lists for roster in rosters)), True)

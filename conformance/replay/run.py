"""All that is known of a run, as the checks share it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

from conformance.evidence import events as ev
from conformance.evidence.model import Evidence
from conformance.replay.chroots import Chroots
from conformance.replay.disks import Disk
from conformance.replay.lineage import ORIGIN, Point
from conformance.replay.members import Members
from conformance.replay.notes import Notes
from conformance.replay.reigns import Reign, Reigns
from conformance.replay.rules import Rules
from conformance.replay.terms import Term
from refimpl.formats.codes import Op

Progress = Callable[[str, int, int], None]
"""Told what is being done, how much of it is done, and how much there is."""


@dataclass
class Run:
    evidence: Evidence
    terms: dict[int, list[Term]]
    disks: list[Disk]
    reigns: Reigns
    members: Members
    chroots: Chroots
    rules: Rules
    notes: Notes
    progress: Progress

    def every_term(self) -> Iterator[Term]:
        return (term for terms in self.terms.values() for term in terms)

    @cached_property
    def sessions(self) -> dict[int, list[tuple[Reign, int]]]:
        """The surviving transactions that create each session."""
        found: dict[int, list[tuple[Reign, int]]] = {}
        for reign in self.reigns:
            for piece in reign.pieces:
                for session, zxid in piece.of_type(Op.CREATE_SESSION):
                    found.setdefault(session, []).append((reign, zxid))
        return found

    def saw_the_beginning(self, terms: list[Term]) -> bool:
        """Whether a server's log is unbroken from an empty disk, and began before the cluster's first transaction."""
        if not terms[0].fresh or any(term.opening == "unseen" for term in terms[1:]):
            return False
        first = next((term for term in terms if term in self.reigns.joined), None)
        sync = first.first(ev.SyncReceived) if first else None
        reign = self.reigns.joined[first] if first else None
        if not reign or reign is not next(iter(self.reigns)) or not reign.term or reign.term.zxid != 0:
            return False
        return sync is None or (sync.zxid or 0) < reign.first

    @cached_property
    def last_reign(self) -> Reign | None:
        return max(self.reigns, key=Reign.order, default=None)

    @property
    def history(self) -> Point:
        """The last leader's, once reigns are linked."""
        return self.last_reign.end if self.last_reign else ORIGIN

    @cached_property
    def standalone(self) -> bool:
        return all(server.standalone for server in self.evidence.servers) and not any(r.term for r in self.reigns)

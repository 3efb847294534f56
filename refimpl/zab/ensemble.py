"""Who the servers are, and which sets of them are quorums (QuorumMaj)."""

from collections.abc import Iterable
from typing import Annotated

from refimpl.value import Value

Sid = Annotated[int, "server id"]


def is_majority(count: int, voters: int) -> bool:
    return 2 * count > voters


class Ensemble(Value):
    voters: frozenset[Sid]
    observers: frozenset[Sid] = frozenset()

    @property
    def members(self) -> list[Sid]:
        return sorted(self.voters | self.observers)

    def is_quorum(self, sids: Iterable[Sid]) -> bool:
        """Observers never count."""
        return is_majority(len(self.voters.intersection(sids)), len(self.voters))

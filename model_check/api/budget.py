"""A bound on how often something happens in one run, shared by the cells that signal it."""

from collections.abc import Mapping

from model_check.engine.model import Cell, Reaction, Refusal
from model_check.models.entry import BadBounds, Bound

SPEND = "spend"


class Budget(Cell[int]):
    """Counts `SPEND` inputs and refuses those past `limit`. With "any" it counts nothing, so it adds no states."""

    initial = 0

    def __init__(self, name: str, limit: Bound) -> None:
        if limit != "any" and (isinstance(limit, str) or limit < 0):
            raise BadBounds(f"{name} must be a count or 'any', not {limit!r}")
        self.name = name
        self.limit = None if isinstance(limit, str) else limit

    def react(self, value: int, input: str) -> Reaction | Refusal:
        if self.limit is None:
            return Reaction(value)
        return Reaction(value + 1) if value < self.limit else Refusal.BOUND

    def show(self, value: int) -> Mapping[str, str]:
        return {"used": f"{value} of {self.limit}"} if self.limit else {}

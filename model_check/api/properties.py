"""Properties as plain functions whose parameters name the fields that they read.

Each parameter gets `{actor: value}` for the actors whose state has that field. `up` says who is running, and `state`
gives whole states. The engine runs the function once per combination of the values read, not once per state.
"""

import inspect
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial

from model_check.api.actor import BadModel
from model_check.api.host import Host, Hosted
from model_check.engine.model import Kind, Predicate, Property

Test = Callable[..., bool]


@dataclass(frozen=True)
class Claim:
    id: str
    kind: Kind
    test: Test

    def over(self, hosts: Sequence[Host]) -> Property:
        wanted = list(inspect.signature(self.test).parameters)
        read = {host.name: [field for field in wanted if _has(host.initial, field)] for host in hosts}
        read = {name: fields for name, fields in read.items() if fields}
        for field in wanted:
            if not any(field in fields for fields in read.values()):
                raise BadModel(f"the property {self.id} reads {field!r}, but no actor's state has such a field")

        def test(*views: tuple[Hashable, ...]) -> bool:
            columns: dict[str, dict[str, Hashable]] = {field: {} for field in wanted}
            for (name, fields), view in zip(read.items(), views, strict=True):
                for field, value in zip(fields, view, strict=True):
                    columns[field][name] = value
            answer = self.test(**columns)
            if not isinstance(answer, bool):
                raise BadModel(f"the property {self.id} must return True or False, not {answer!r}")
            return answer

        views = {name: partial(_view, fields) for name, fields in read.items()}
        return Property(self.id, self.kind, " ".join((self.test.__doc__ or "").split()), Predicate(views, test))


def _owner(hosted: Hosted, field: str) -> object:
    return hosted.state if hasattr(hosted.state, field) else hosted


def _has(hosted: Hosted, field: str) -> bool:
    return hasattr(hosted.state, field) or field in ("up", "state")


def _view(fields: Sequence[str], hosted: Hosted) -> tuple[Hashable, ...]:
    return tuple(getattr(_owner(hosted, field), field) for field in fields)


def always(id: str) -> Callable[[Test], Claim]:
    """True in every reachable state."""
    return partial(Claim, id, Kind.ALWAYS)


def sometimes(id: str) -> Callable[[Test], Claim]:
    """True in at least one reachable state, which shows that a pass is not vacuous."""
    return partial(Claim, id, Kind.SOMETIMES)


def eventually(id: str) -> Callable[[Test], Claim]:
    """True again and again on every fair run, once faults stop."""
    return partial(Claim, id, Kind.EVENTUALLY)

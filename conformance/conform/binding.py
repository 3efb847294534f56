"""What ties one machine of the implementation to its spec, and the search that holds it to that.

Both are written for one server at a time, so each distinct (state, input) of a server is checked once, however many
states of the cluster it occurs in. The spec's actions are smaller than the code's steps: a step conforms if a run of
that server's actions leads from the image of the state before to the image of the state after. The empty run counts.
"""

import re
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from model_check.engine.model import Model
from model_check.engine.result import CheckError, Options, Verdict
from model_check.engine.search import check
from spec.evaluator import Spec, show

State = Mapping[str, Any]


class Call(NamedTuple):
    action: str
    args: tuple[Hashable, ...]

    def __str__(self) -> str:
        return f"{self.action}({', '.join(map(show, self.args))})"


@dataclass
class LocalStep:
    """One step of the code, mapped to the spec's variables. Those that `after` leaves out may end up as they will."""

    spec: Spec
    before: State
    after: State
    domains: Mapping[str, Sequence[Hashable]]  # by the name of an action's parameter, the arguments to try
    # In the code's own terms, for the report
    state: object
    input: object
    did: object
    kind: Hashable  # steps of one kind are likely to have the same actions in their explanations

    def key(self) -> Hashable:
        """Steps with the same key have the same explanation."""
        return tuple(self.before.values()), tuple(self.after.values()), str(self.domains)

    def passes(self, stops: int, old: State, new: State) -> int | None:
        """How many stops a run has passed after going from `old` to `new`; None if that is off the code's way."""
        return stops

    def is_done(self, stops: int, state: State) -> bool:
        return all(state[variable] == value for variable, value in self.after.items())


class Binding(NamedTuple):
    """`steps(spec_dir, rules)` explores models and yields what the code did. `choices` are the definitions that
    only choose among actions: the spec's actions are those that they name."""

    module: str
    choices: tuple[str, ...]
    rules: type[Any]
    steps: Callable[[Path | None, Any], Iterator[LocalStep]]


class Unfinished(Exception):
    """A model could not be explored to its end, so some of its steps are unchecked."""


def explore(model: Model) -> None:
    """Take every step of the model. Its properties are left out, since one that failed would end the search."""
    try:
        result = check(replace(model, properties=(), at_rest=None, abstraction=()), Options(workers=1))
    except CheckError as error:
        raise Unfinished(str(error)) from error
    if result.verdict is not Verdict.HOLDS:
        raise Unfinished(f"the search of {model.name} ended early: {result.violated or result.stopped}")


@cache
def actions_named(spec: Spec, choices: tuple[str, ...]) -> list[str]:
    words = {word for choice in choices for word in re.findall(r"\w+", spec.definitions[choice].text)}
    return sorted(word for word in words - set(choices) if word in spec.definitions and spec.is_action(word))


def every_call(step: LocalStep, actions: Iterable[str]) -> list[Call]:
    return [
        Call(action, args)
        for action in actions
        for args in product(*(step.domains.get(name, ()) for name in step.spec.definitions[action].parameters))
    ]


def successors(spec: Spec, calls: Sequence[Call], state: State) -> Iterator[tuple[Call, State]]:
    for call in calls:
        yield from ((call, new) for new in spec.action(call.action)(state, *call.args))


def explain(step: LocalStep, calls: Sequence[Call], longest: int = 16) -> tuple[Call, ...] | None:
    """A shortest run of these calls that does what the code did, or None."""
    if step.is_done(0, step.before):
        return ()
    queue: deque[tuple[int, State, tuple[Call, ...]]] = deque([(0, step.before, ())])
    seen = set()
    while queue:
        stops, state, run = queue.popleft()
        for call, new in successors(step.spec, calls, state):
            passed = step.passes(stops, state, new)
            if passed is None or (key := (passed, *new.values())) in seen:
                continue
            if step.is_done(passed, new):
                return (*run, call)
            seen.add(key)
            if len(run) + 1 < longest:
                queue.append((passed, new, (*run, call)))
    return None

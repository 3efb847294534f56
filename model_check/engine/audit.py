"""Spot checks of what a model promises for the sake of reductions. A false promise could make a false "holds"."""

from collections.abc import Callable, Sequence

from model_check.engine.model import Model, Predicate, State, Step, Symmetry, Urge, steps
from model_check.engine.naming import stable_text
from model_check.engine.result import CheckError


def _key(state: State) -> frozenset[object]:
    return frozenset(state.items())


def _renamed(state: State, symmetry: Symmetry) -> State:
    return {symmetry.cells.get(name, name): symmetry.rename(value) for name, value in state.items()}


def _keeps(model: Model, predicates: Sequence[Predicate], state: State, symmetry: Symmetry) -> bool:
    image = _renamed(state, symmetry)
    if any(predicate(state) != predicate(image) for predicate in predicates):
        return False
    ours = {(step.move.urge, _key(_renamed(step.state, symmetry))) for step in steps(model, state)}
    return ours == {(step.move.urge, _key(step.state)) for step in steps(model, image)}


def _is_eager(model: Model, predicates: Sequence[Predicate], step: Step) -> bool:
    promised, backlog = False, 0
    for name, input, before, after in step.firings:
        cell = model.cell(name)
        promised |= cell.eager(before, input)
        backlog += cell.backlog(after) - cell.backlog(before)
    return (
        promised
        and backlog < 0
        and step.move.urge is Urge.FAIR
        and not any(
            view(firing.before) != view(firing.after)
            for predicate in predicates
            for firing in step.firings
            if (view := predicate.views.get(firing.cell))
        )
    )


def _overtaken(model: Model, state: State, is_eager: Callable[[Step], bool]) -> tuple[Step, Step] | None:
    """An eager step, and another that it would rule out by going first."""
    possible = list(steps(model, state))
    for first in filter(is_eager, possible):
        ahead = {_key(first.state), *(_key(step.state) for step in steps(model, first.state))}
        for other in possible:
            catching_up = (step.state for step in steps(model, other.state) if is_eager(step))
            if _key(other.state) not in ahead and ahead.isdisjoint(map(_key, catching_up)):
                return first, other
    return None


def audit(model: Model, predicates: Sequence[Predicate], samples: Sequence[State], partial_order: bool) -> None:
    for index, state in enumerate(samples):
        if model.symmetries:
            symmetry = model.symmetries[index % len(model.symmetries)]
            if not _keeps(model, predicates, state, symmetry):
                raise CheckError(
                    f"the model's symmetry {dict(symmetry.cells)} changes its steps or its properties "
                    f"in the state {stable_text(tuple(state.items()))}"
                )
        if partial_order and (pair := _overtaken(model, state, lambda step: _is_eager(model, predicates, step))):
            first, other = (f"{step.firings[0].cell}'s {step.move.input!r}" for step in pair)
            raise CheckError(f"the model calls {first} eager, but it does not commute with {other}")

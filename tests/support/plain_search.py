"""A breadth-first search with no memoising, fingerprints or reductions: the oracle for the engine's counts."""

from typing import NamedTuple

from model_check.engine.model import Kind, steps


class Plain(NamedTuple):
    distinct_states: int
    transitions: int  # steps that change the state
    depth: int
    broken: dict  # the id of each always-property that fails -> the least depth at which it does
    reached: set  # the ids of the sometimes-properties that hold somewhere


def levels(model):
    """The reachable states, as one list for each distance from the initial state."""
    level = [model.initial()]
    seen = {tuple(level[0].values())}
    while level:
        yield level
        found = {tuple(step.state.values()): step.state for state in level for step in steps(model, state)}
        level = [state for key, state in found.items() if key not in seen]
        seen.update(found)


def plain_search(model):
    """Visit every state, whatever fails on the way."""
    states, transitions, broken, reached = 0, 0, {}, set()
    for depth, level in enumerate(levels(model)):
        states += len(level)
        for state in level:
            transitions += sum(step.state != state for step in steps(model, state))
            for claim in model.properties:
                if claim.kind is Kind.ALWAYS and not claim.predicate(state):
                    broken.setdefault(claim.id, depth)
                if claim.kind is Kind.SOMETIMES and claim.predicate(state):
                    reached.add(claim.id)
    return Plain(states, transitions, depth, broken, reached)

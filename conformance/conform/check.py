"""Holds every step of the explored models to the specs, and finds the actions of the specs that no step takes."""

import time
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from conformance.conform import election, sessions, zab
from conformance.conform.binding import (
    Binding,
    LocalStep,
    State,
    Unfinished,
    actions_named,
    every_call,
    explain,
    successors,
)
from model_check.api.actor import BadModel
from model_check.api.overrides import require_called
from model_check.catalogue import BadRequest
from refimpl.zab.election import Election
from spec.catalogue import SPEC_DIR
from spec.evaluator import Fn, load, show

BINDINGS = (election.BINDING, zab.BINDING, sessions.BINDING)


@dataclass(frozen=True)
class Mismatch:
    """A step of the code that no run of the spec explains."""

    module: str
    state: str
    input: str
    did: str
    changed: list[str]  # in the spec's terms
    allowed: dict[str, list[str]]  # each action that was enabled, with what it would have changed


@dataclass
class Conformance:
    steps_checked: int = 0
    actions_taken: Counter[str] = field(default_factory=Counter)
    actions_never_taken: list[str] = field(default_factory=list)
    replay_only: list[str] = field(default_factory=list)
    mismatch: Mismatch | None = None
    unfinished: str | None = None
    seconds: float = 0.0

    @property
    def verdict(self) -> str:
        if self.mismatch or self.actions_never_taken:
            return "violates"
        return "inconclusive" if self.unfinished else "conforms"

    def __bool__(self) -> bool:
        return self.verdict == "conforms"


def conform(
    spec_dir: Path | None = None,
    rules: type[Any] | None = None,
    bindings: Sequence[Binding] = BINDINGS,
    progress: Callable[[str, int], None] = lambda module, steps: None,
) -> Conformance:
    """Stops at the first mismatch. With `rules`, checks that subclass in place of the machine that it derives from."""
    started, result = time.monotonic(), Conformance(replay_only=replay_only(spec_dir))
    machines = [binding.rules for binding in bindings] if rules is None else machines_of(rules)
    chosen = [(binding, machine) for binding in bindings for machine in machines if issubclass(machine, binding.rules)]
    if not chosen:
        result.unfinished = "these rules belong to no machine that has a spec"
    for binding, machine in chosen:
        try:
            hold(binding, spec_dir, machine, result, progress)
        except Unfinished as reason:
            result.unfinished = str(reason)
        if result.mismatch:
            break
    result.seconds = time.monotonic() - started
    return result


def machines_of(rules: type[Any]) -> list[type[Any]]:
    """A subclass of `Peer` may bring an election of its own."""
    try:
        require_called(rules)
    except BadModel as error:
        raise BadRequest(str(error)) from error
    return [rules, *{getattr(rules, "election_rules", Election)} - {Election}]


def hold(
    binding: Binding, spec_dir: Path | None, rules: type[Any], result: Conformance, progress: Callable[[str, int], None]
) -> None:
    explained: set[Hashable] = set()
    likely: dict[Hashable, dict[str, None]] = {}
    actions: list[str] = []
    for step in binding.steps(spec_dir, rules):
        result.steps_checked += 1
        progress(binding.module, result.steps_checked)
        if (key := step.key()) in explained:
            continue
        actions = actions_named(step.spec, binding.choices)
        run = explain(step, every_call(step, likely.get(step.kind, ())))
        if run is None and (run := explain(step, every_call(step, actions))) is None:
            result.mismatch = mismatch(binding, step)
            return
        explained.add(key)
        result.actions_taken.update(f"{binding.module}!{call.action}" for call in run)
        likely.setdefault(step.kind, {}).update(dict.fromkeys(call.action for call in run))
    if not actions:
        raise Unfinished(f"no step was held to {binding.module}.tla")
    names = (f"{binding.module}!{action}" for action in actions)
    result.actions_never_taken += [name for name in names if name not in result.actions_taken]


def replay_only(spec_dir: Path | None) -> list[str]:
    """The actions that environment.tla adds: things that happen to real clusters, and that the core never does."""
    path = (spec_dir or SPEC_DIR) / "environment.tla"
    spec = load(path, {"Server": frozenset(), "Voter": frozenset(), "IsQuorum": lambda *_: False})
    return [name for name, quote in spec.definitions.items() if quote.file.name == path.name and spec.is_action(name)]


def mismatch(binding: Binding, step: LocalStep) -> Mismatch:
    calls = every_call(step, actions_named(step.spec, binding.choices))
    allowed = {str(call): changes(step.before, new) for call, new in successors(step.spec, calls, step.before)}
    allowed = {call: changed for call, changed in allowed.items() if changed}
    return Mismatch(
        binding.module, str(step.state), str(step.input), str(step.did), changes(step.before, step.after), allowed
    )


def changes(old: State, new: State) -> list[str]:
    return [change for variable in new for change in differences(variable, old[variable], new[variable])]


def differences(path: str, old: Any, new: Any) -> list[str]:
    if old == new:
        return []
    if isinstance(old, Fn | tuple) and isinstance(new, Fn | tuple) and parts(old).keys() == parts(new).keys():
        return [line for key, part in parts(old).items() for line in differences(path + key, part, parts(new)[key])]
    return [f"{path}' = {show(new)}"]


def parts(value: Fn | tuple[Any, ...]) -> Mapping[str, Any]:
    pairs = enumerate(value, 1) if isinstance(value, tuple) else value.items()
    return {f".{key}" if isinstance(key, str) else f"[{show(key)}]": part for key, part in pairs}

"""Catch the two mistakes that would make the engine's tables lie: a mutable value, and a step that is not a function.

The engine runs each step once and remembers the answer, so a user's cells are wrapped to run it twice and compare.
"""

import copy
import dataclasses
import random
from collections.abc import Callable, Hashable
from enum import Enum
from typing import Any

import msgspec

from model_check.api.actor import BadModel
from model_check.engine.model import Cell, Model, Reaction, Refusal
from model_check.words import fields, words

_INSTEAD: dict[type, str] = {list: "a tuple", set: "a frozenset", dict: "a frozenset of pairs", bytearray: "bytes"}
_ATOMS = (type(None), int, float, str, bytes, range, Enum, type)


def vetted(model: Model) -> Model:
    return dataclasses.replace(model, cells=[_vetted(cell) for cell in model.cells])


def _vetted(cell: Cell[Any]) -> Cell[Any]:
    def react(value: Hashable, input: Hashable) -> Reaction | Refusal:
        reaction: Reaction | Refusal = _twice(cell.react, cell.name, value, input)
        if isinstance(reaction, Reaction):
            _require_immutable(reaction.value, f"the state of {cell.name}")
            for signal in reaction.signals:
                _require_immutable(signal.input, f"a message from {cell.name}")
        return reaction

    def moves(value: Hashable) -> Any:
        found = _twice(lambda value: list(cell.moves(value)), cell.name, value)
        _require_immutable(tuple(found), f"a choice of {cell.name}")
        return found

    _require_immutable(cell.initial, f"the first state of {cell.name}")
    wrapped = copy.copy(cell)
    vars(wrapped).update(react=react, moves=moves)
    return wrapped


def _twice(function: Callable[..., Any], cell: str, *arguments: Hashable) -> Any:
    seed = random.getstate()
    first = function(*arguments)
    if function(*arguments) != first or random.getstate() != seed:
        if isinstance(first, Reaction):  # two mutable objects differ too, and that is the better explanation
            _require_immutable(first, f"a step of {cell}")
        raise BadModel(
            f"a step of {cell} is not deterministic ({' on '.join(map(words, arguments))}): "
            "use no random numbers, clock or global variable, and make each outcome an action or a choice"
        )
    return first


def _require_immutable(value: object, where: str) -> None:
    if isinstance(value, _ATOMS):
        return
    if isinstance(value, tuple | frozenset):
        for part in value:
            _require_immutable(part, where)
    elif _is_frozen_record(value):
        for name, part in (fields(value) or {}).items():
            _require_immutable(part, f"{where.partition(',')[0]}, in {type(value).__name__}.{name},")
    else:
        instead = _INSTEAD.get(type(value), "a subclass of Value")
        raise BadModel(f"{where} holds a {type(value).__name__}, which is mutable: use {instead}")


def _is_frozen_record(value: object) -> bool:
    if isinstance(value, msgspec.Struct):
        return value.__struct_config__.frozen
    return bool(dataclasses.is_dataclass(value) and getattr(value, "__dataclass_params__").frozen)  # noqa: B009

"""A trace in protocol words: what each step did, which messages it delivered, and what it changed."""

import traceback
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from model_check.engine.model import Arrow, Firing, Model, State
from model_check.engine.result import Raised, Trace
from model_check.words import words

Fields = Mapping[str, Mapping[str, str]]  # cell -> field -> value
ABSENT = "-"


@dataclass(frozen=True)
class Scene:
    text: str
    actor: str  # the cell that the step is mainly about
    arrows: tuple[Arrow, ...]
    before: Fields
    after: Fields

    @property
    def changes(self) -> dict[str, dict[str, tuple[str, str]]]:
        """For each cell that changed, the old and the new value of each field that did."""
        changes: dict[str, dict[str, tuple[str, str]]] = {}
        for cell in {**self.after, **self.before}:
            old, new = self.before.get(cell, {}), self.after.get(cell, {})
            for field in {**new, **old}:
                if old.get(field) != new.get(field):
                    changes.setdefault(cell, {})[field] = (old.get(field, ABSENT), new.get(field, ABSENT))
        return changes


@dataclass(frozen=True)
class Story:
    initial: Fields
    scenes: tuple[Scene, ...]
    shortest: bool = False
    loop: int | None = None  # scenes[loop:] repeat for ever; if there are none, nothing more need happen
    error: str | None = None  # the model's code raised after the last scene

    def as_json(self) -> list[dict[str, object]]:
        return [
            {
                "step": number,
                "text": scene.text,
                "messages": [arrow._asdict() for arrow in scene.arrows],
                "changes": {
                    cell: {field: {"from": old, "to": new} for field, (old, new) in fields.items()}
                    for cell, fields in scene.changes.items()
                },
            }
            for number, scene in enumerate(self.scenes, 1)
        ]


def shown(model: Model, state: State) -> Fields:
    return {cell.name: fields for cell in model.cells if (fields := cell.show(state[cell.name]))}


def told(model: Model, firings: Iterable[Firing]) -> tuple[str, str]:
    """The first cell of a step that has something to tell, and all that the step's cells tell."""
    firings = list(firings)
    clauses = [(f.cell, text) for f in firings if (text := model.cell(f.cell).tell(f.before, f.input))]
    clauses = clauses or [(firings[0].cell, f"{firings[0].cell}: {words(firings[0].input)}")]
    return clauses[0][0], "; ".join(text for _, text in clauses)


def narrate(model: Model, trace: Trace) -> Story:
    views = [shown(model, state) for state in (model.initial(), *(step.state for step in trace.steps))]
    scenes = []
    for step, before, after in zip(trace.steps, views, views[1:], strict=False):
        actor, text = told(model, step.firings)
        arrows = (model.cell(firing.cell).arrow(firing.before, firing.input) for firing in step.firings)
        scenes.append(Scene(text, actor, tuple(arrow for arrow in arrows if arrow), before, after))
    return Story(views[0], tuple(scenes), trace.shortest, trace.loop, trace.raised and _explain(trace.raised))


def _explain(raised: Raised) -> str:
    frames = traceback.extract_tb(raised.error.__traceback__)
    place = f" at {Path(frames[-1].filename).name}:{frames[-1].lineno}, in {frames[-1].name}" if frames else ""
    given = "" if raised.move is None else f", given {words(raised.input)},"
    return f"{raised.where}{given} raises {raised.error!r}{place}"

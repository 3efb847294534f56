"""Graphviz pictures of a check: its trace, its first states, and the roles that its servers moved between."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from pathlib import Path
from typing import Any

import graphviz

from model_check.engine.model import Cell, Model, State, steps
from model_check.engine.result import Explored
from model_check.story import Scene, Story, shown, told
from model_check.words import words
from zabkit.views.page import printable

MOST_STATES = 40
_FONT = {"fontname": "Helvetica", "fontsize": "10"}


def _digraph(title: str) -> graphviz.Digraph:
    return graphviz.Digraph(
        graph_attr={**_FONT, "label": _label([title]), "labelloc": "t", "labeljust": "l", "fontsize": "13"},
        node_attr={**_FONT, "shape": "box", "style": "rounded"},
        edge_attr=_FONT,
    )


def _label(lines: Iterable[str]) -> str:
    """Left-aligned lines in which Graphviz finds no escapes, entities or HTML."""
    literal = (graphviz.escape(printable(line)).replace("&", "&amp;") for line in lines)
    label: str = graphviz.nohtml("".join(f"{line}\\l" for line in literal))
    return label


def _lines(cells: Mapping[str, Mapping[str, str]]) -> list[str]:
    return [f"{cell}: " + ", ".join(f"{name} {value}" for name, value in cells[cell].items()) for cell in cells]


def _changed(scene: Scene) -> list[str]:
    return _lines({cell: {name: new for name, (_, new) in fields.items()} for cell, fields in scene.changes.items()})


def trace_graph(story: Story, title: str) -> graphviz.Digraph:
    graph = _digraph(title)
    graph.node("0", _label(_lines(story.initial)))
    for number, scene in enumerate(story.scenes, 1):
        label = _label(f" {clause}" for clause in f"{number}. {scene.text}".split("; "))
        if number == len(story.scenes) and story.loop is not None and story.loop < number:
            graph.edge(str(number - 1), str(story.loop), label, color="red", constraint="false")
        else:
            graph.node(str(number), _label(_changed(scene)), penwidth="3" if number == len(story.scenes) else "1")
            graph.edge(str(number - 1), str(number), label)
    return graph


def state_graph(model: Model) -> graphviz.Digraph:
    """The states nearest to the initial one, each labelled with how it differs from that one."""
    first = shown(model, model.initial())
    states: list[State] = [model.initial()]
    edges, partial = [], set()
    for source, state in enumerate(states):
        for step in steps(model, state):
            if step.state not in states and len(states) < MOST_STATES:
                states.append(step.state)
            if step.state not in states:
                partial.add(source)
            elif step.state != state:
                edges.append(
                    (str(source), str(states.index(step.state)), _label(told(model, step.firings)[1].split("; ")))
                )
    extent = f"the first {len(states)} states; dashed ones have more successors" if partial else "every state"
    graph = _digraph(f"{model.name}: {extent}")
    graph.attr(rankdir="LR")
    for number, state in enumerate(states):
        lines = _changed(Scene("", "", (), first, shown(model, state))) if number else _lines(first)
        graph.node(str(number), _label(lines), style="rounded,dashed" if number in partial else "rounded")
    for edge in edges:
        graph.edge(*edge)
    return graph


def has_roles(model: Model) -> bool:
    return any("role" in cell.show(cell.initial) for cell in model.cells)


def role_graph(model: Model, explored: Iterable[Explored]) -> graphviz.Digraph:
    """Each change of a cell's `role` field in the steps that the search took, with the kinds of input that made it."""
    causes: dict[tuple[str, str], set[str]] = defaultdict(set)
    cells = {cell.name: cell for cell in model.cells if "role" in cell.show(cell.initial)}
    for name, value, input, reaction in explored:
        if cell := cells.get(name):
            old, new = (cell.show(side).get("role") for side in (value, reaction.value))
            if old and new and old != new:
                causes[old, new].add(_kind(cell, value, input))
    starts = {cell.show(cell.initial)["role"] for cell in cells.values()}
    roles = sorted(starts.union(*causes))
    graph = _digraph(f"{model.name}: roles and phases, from the explored steps")
    for number, role in enumerate(roles):
        graph.node(str(number), _label([role]), penwidth="3" if role in starts else "1")
    for (old, new), kinds in sorted(causes.items()):
        graph.edge(str(roles.index(old)), str(roles.index(new)), _label(f" {kind}" for kind in sorted(kinds)))
    return graph


def _kind(cell: Cell[Any], value: Hashable, input: Hashable) -> str:
    """An input's name without its arguments."""
    arrow = cell.arrow(value, input)
    return re.split(r"[(\d]", arrow.text if arrow else words(input))[0].strip() or type(input).__name__


def write(graph: graphviz.Digraph, path: Path) -> str:
    """Write a picture or its source, by the path's suffix, and say what was written."""
    if path.suffix not in (".dot", ".gv"):
        try:
            path.write_bytes(graph.pipe(format=path.suffix[1:], quiet=True))
            return f"Wrote {path}."
        except graphviz.ExecutableNotFound:
            source = path.with_name(f"{path.name}.dot")
            return f"{write(graph, source)} It is the source of {path.name}: Graphviz's dot program is not installed."
    path.write_text(graph.source, encoding="utf-8")
    return f"Wrote {path}."

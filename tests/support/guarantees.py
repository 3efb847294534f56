"""Writes the tables of docs/guarantees.md and docs/proofs.md from the catalogues that the commands use.

python -m tests.support.guarantees
"""

import re
from pathlib import Path

from model_check import catalogue
from model_check.proofs.prove import CLAIMS
from spec.catalogue import properties
from tests.support import recordings

DOCS = Path(__file__).parents[2] / "docs"
CHECKED_BY = {"zab": ["broadcast", "zab"], "fle": ["election"], "session": ["sessions"], "environment": []}
PROVED_BY = {
    "two-leaders-in-epoch": "one-leader-per-epoch",
    "committed-lost": "committed-never-lost",
    "histories-diverge": "committed-never-reordered",
}
# This follows from agreement, so it fails only together with it.
ALSO_BROKEN_BY = {"order-differs": "syncs-backwards"}


def table(head, rows):
    return "".join(f"| {' | '.join(row)} |\n" for row in [head, ["---"] * len(head), *rows])


def seen_broken(id):
    labels = {name: recordings.label(name) for name in recordings.names("violates")}
    names = [name for name, label in labels.items() if id in (label["property"], *label.get("also", ()))]
    return f"{len(names)}, such as `{names[0]}`" if names else ""


def guarantees(module):
    rows = []
    for stated in properties(module):
        shown = [f"`zab prove {CLAIMS[PROVED_BY[stated.id]].id}`"] if stated.id in PROVED_BY else []
        shown += [f"`zab check {model}`" for model in CHECKED_BY[module]]
        breaking = [variant.name for variant in catalogue.variants() if variant.breaks == stated.id]
        statement = f"`{stated.id}`<br>`{stated.operator}`"
        broken = f"`{breaking[0]}`" if breaking else ""
        if stated.id in ALSO_BROKEN_BY:
            broken = f"`{ALSO_BROKEN_BY[stated.id]}`, with `--property`"
        rows.append([statement, stated.sentence, "<br>".join(shown) or "Replay only", broken, seen_broken(stated.id)])
    return table(
        ["Id, and name in TLA+", "Guarantee", "Established by", "Variant that breaks it", "Real runs that break it"],
        rows,
    )


def default_bounds():
    names = [model for models in CHECKED_BY.values() for model in models]
    bounds = {name: catalogue.model(name).bounds.items() for name in names}
    return table(
        ["Model", "Default bounds"],
        [[f"`{name}`", ", ".join(f"{k}={v}".lower() for k, v in bounds[name])] for name in names],
    )


def claims(expected):
    rows = [[f"`{c.id}`", c.sentence, c.assumes, c.not_covered] for c in CLAIMS.values() if c.expected == expected]
    return table(["Id", "Claim", "Assumes", "Not covered" if expected == "proved" else "See"], rows)


TABLES = {
    **{module: lambda module=module: guarantees(module) for module in CHECKED_BY},
    **{expected: lambda expected=expected: claims(expected) for expected in ("proved", "refuted")},
    "bounds": default_bounds,
}
PAGES = [DOCS / "guarantees.md", DOCS / "proofs.md"]


def refreshed(page):
    return re.sub(r"(<!-- generated: (\w+) -->\n)(\|.*\n)*", lambda match: match[1] + TABLES[match[2]](), page)


if __name__ == "__main__":
    for path in PAGES:
        path.write_text(refreshed(path.read_text(encoding="utf-8")), encoding="utf-8")

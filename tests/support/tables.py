"""Fills in the Result column of the tables in docs/ by running the Command beside it.

    python -m tests.support.tables

A cell may hold several commands, separated by <br>.
"""

import re
import shlex

from model_check import catalogue
from tests.support.command import zab
from tests.support.manual import DOCS
from tests.support.searches import searched

PAGES = [DOCS / name for name in ("bugs.md", "hunt.md", "folklore.md")]


def answer(words):
    """What the command prints with --json. A plain search is shared with the other tests."""
    match words:
        case ["check", "--variant", variant]:
            return searched(catalogue.variant(variant).model, variant).as_json()
        case ["check", model]:
            return searched(model).as_json()
    ran = zab(*words, "--json")
    assert ran.code != 2, ran.err
    return ran.json


def result(command):
    found = answer(shlex.split(command.strip("`"))[1:])
    if "claims" in found:
        return ", ".join(claim["result"] for claim in found["claims"])
    if "trace" not in found:
        assert "--witness" not in command, f"{command} reaches nothing"
        return found["verdict"]
    steps = f"{len(found['trace'])} steps" + ("" if found["loop"] is None else ", for ever")
    return f"`{found['property']}`, {steps}" if "property" in found else f"reached, {steps}"


def refreshed(page):
    lines, column = [], None
    for line in page.splitlines():
        cells = re.split(r" ?\| ?", line)
        if "Command" in cells and "Result" in cells:
            column = cells.index("Command")
        elif not line.startswith("|"):
            column = None
        elif column and cells[column].startswith("`zab "):
            cells[column + 1] = "<br>".join(map(result, cells[column].split("<br>")))
            line = " | ".join(cells).strip()
        lines.append(line)
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    for path in PAGES:
        path.write_text(refreshed(path.read_text(encoding="utf-8")), encoding="utf-8")

"""The pages of the manual, and the examples in them.

| In a page | Is |
|---|---|
| A `console` block | Commands after `$ `, each with lines that it prints, in order. `...` stands for anything. |
| An `sh` block, or one with no language | A command a line |
| Inline code that starts with a program's name | A command |
| Inline code in a column headed `zab check` | That command's arguments |
| A `python` block | A program. `print(x)  # text` prints that text. |
| A `python` block after a paragraph that ends in a file's name and a colon | That file |
| A `text`, `json` or `mermaid` block | No example |
"""

import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = [*sorted(ROOT.glob("*.md")), ROOT / "traces/README.md", *sorted(DOCS.glob("*.md"))]

_COMMAND = re.compile(r"([A-Z_]+=\S+ )*((zab|python3?|pytest|pip|make|\.) \S|\.ci/\w)")


class Command(NamedTuple):
    line: str
    shown: tuple[str, ...] = ()
    column: str = ""  # the heading over it, in a table


class Program(NamedTuple):
    code: str
    saved_as: str | None


def name_of(page):
    return str(page.relative_to(ROOT))


def read(page):
    return page.read_text(encoding="utf-8")


def nodes(text, *types):
    tree = SyntaxTreeNode(MarkdownIt().enable("table").parse(text))
    return [node for node in tree.walk() if node.type in types]


def commands(text):
    return [command for node in nodes(text, "fence", "code_block", "code_inline") for command in _commands(node)]


def programs(text):
    return [Program(node.content, _file_named_before(node)) for node in nodes(text, "fence") if node.info == "python"]


@cache
def _files():
    return {program.saved_as: program.code for page in PAGES for program in programs(read(page)) if program.saved_as}


def save_files(folder):
    """Those that the manual tells the reader to save."""
    for name, code in _files().items():
        (folder / name).write_text(code, encoding="utf-8")


def _commands(node):
    if node.type == "code_inline":
        column = _column(node)
        if column.startswith("`zab "):
            return [Command(f"{column.strip('`')} {node.content}")]
        return [Command(node.content, column=column)] if _COMMAND.match(node.content) else []
    if node.info == "console":
        before, *sessions = re.split(r"(?m)^\$ ", node.content)
        assert not before, f"output with no command: {before}"
        return [Command(line, tuple(shown)) for line, *shown in map(str.splitlines, sessions)]
    if node.info in ("python", "text", "json", "mermaid"):
        return []
    return [Command(line.partition(" # ")[0].strip()) for line in node.content.splitlines() if line]


def _column(node):
    cell = node.parent.parent
    if cell.type != "td":
        return ""
    [headings] = cell.parent.parent.previous_sibling.children
    return headings[cell.siblings.index(cell)][0].content


def _file_named_before(node):
    before = node.previous_sibling
    named = before and before.type == "paragraph" and re.search(r"(\w+\.py)`:$", before[0].content)
    return named[1] if named else None

"""Each command in the pages on checking is run, and prints the lines shown under it."""

import re
import shlex
from pathlib import Path

import pytest

from tests.support.command import zab

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize(
    "page",
    [
        "own-model.md",
        "neighbours.md",
        "check.md",
        "sessions.md",
        "recipes.md",
        "proofs.md",
        "../README.md",
        "incident.md",
    ],
)
def test_the_commands_print_what_the_page_shows(page, tutorial):
    for folder in ("traces", "tests"):
        (tutorial / folder).symlink_to(DOCS.parent / folder)
    blocks = re.findall(r"```console\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)
    assert blocks
    for example in "".join(blocks).split("$ zab ")[1:]:
        command, *shown = example.splitlines()
        ran = zab(*shlex.split(command))
        printed = " ".join((ran.out + ran.err).split())
        assert ran.code != 2, ran.err
        for part in (part for line in shown for part in line.split("...")):
            assert " ".join(part.split()) in printed, command


def test_the_tutorial_is_under_60_lines_of_code(tutorial):
    assert 0 < sum(bool(line.strip()) for line in (tutorial / "payments.py").read_text().splitlines()) < 60

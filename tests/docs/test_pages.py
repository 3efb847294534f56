"""The manual names only what exists."""

import re
import shlex
from pathlib import Path

import pytest

from model_check.subject import resolve
from refimpl.zab import election, leader, learner, replica
from spec.catalogue import SPEC_DIR
from tests.support import guarantees
from zabkit.cli import zab

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "traces/README.md", *sorted((ROOT / "docs").glob("*.md"))]


def text(name):
    return (ROOT / name).read_text(encoding="utf-8")


@pytest.mark.parametrize("page", guarantees.PAGES, ids=lambda page: page.name)
def test_the_generated_tables_are_current(page):
    assert guarantees.refreshed(text(page)) == text(page)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", text(page))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[2:] if f"docs/{page.name}" not in text("README.md")] == []


def test_each_rule_of_the_protocol_names_its_action_and_its_method():
    classes = {
        "Election": election.Election,
        "Leader": leader.Leader,
        "Learner": learner.Learner,
        "Replica": replica.Replica,
    }
    specs = "".join(path.read_text() for path in SPEC_DIR.glob("*.tla"))
    rules = re.findall(r"^\|[^|]+\| (`.+`) \| `(\w+)\.(\w+)` \| `", text("docs/protocol.md"), re.MULTILINE)
    assert len(rules) == 20
    for actions, owner, method in rules:
        assert method in vars(classes[owner])
        assert all(f"\n{action}(" in specs for action in re.findall(r"\w+", actions))


def test_the_checks_that_the_guarantees_cite_exist():
    for command in set(re.findall(r"`zab check (.*?)`", text("docs/guarantees.md"))):
        given = zab.commands["check"].make_context("check", shlex.split(command)).params
        model = resolve(given["model"], given["variant"]).model
        assert given["witness"] in (None, *(claim.id for claim in model.properties))


def test_the_api_example_passes(monkeypatch):
    monkeypatch.chdir(ROOT)
    (code,) = re.findall(r"```python\n(.*?)```", text("docs/api.md"), re.DOTALL)
    names = {}
    exec(code, names)
    tests = [value for name, value in names.items() if name.startswith("test_")]
    assert tests
    for test in tests:
        test()

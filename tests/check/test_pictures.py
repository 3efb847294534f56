"""The HTML report and the Graphviz graphs."""

import html
import re
import shutil

import pytest

from tests.support.chromium import dom, needs_chromium
from tests.support.command import zab

needs_dot = pytest.mark.skipif(shutil.which("dot") is None, reason="Graphviz is not installed")
AWKWARD = r'</script><img src=x> [red]&lt; "\N\l'
BUG = ("--variant", "forgetful")


@pytest.fixture
def awkward(edited):
    """The tutorial's model, with a name that means something to HTML, rich and Graphviz."""
    return edited('"bank"', repr(AWKWARD))


@needs_chromium
def test_the_report_steps_through_states_and_keeps_text_as_text(awkward, tutorial):
    assert zab("check", awkward, *BUG, "--report", "report.html").code == 1
    source = (tutorial / "report.html").read_text()
    assert not re.search(r"https?:|<link|<img", source)
    clicks = (
        "back.click(); next.click(); next.click(); dispatchEvent(new KeyboardEvent('keydown', {key: 'ArrowRight'}))"
    )
    (tutorial / "clicked.html").write_text(f"{source}<script>{clicks}</script>")
    page = dom(tutorial / "clicked.html", "#1")
    assert "<img" not in page
    assert '<output id="place">3 of 5</output>' in page
    assert f"<h3>{html.escape(AWKWARD, quote=False)}</h3>" in page
    assert "<dt>last</dt><dd><del>1</del> <ins>0</ins></dd>" in page
    assert page.count('class="arrow right"') == 2


def test_a_pass_has_a_report_too(tutorial):
    ran = zab("check", "payments.py", "--report", "report.html", "--save", "none.toml", "--draw", "trace", "none.dot")
    assert (ran.code, ran.err.count("Did not write")) == (0, 2)
    assert "distinct states" in (tutorial / "report.html").read_text()


def test_the_terminal_keeps_text_as_text(awkward, edited):
    assert f"{AWKWARD} crashes" in zab("check", awkward, *BUG).out
    assert "\x1b" not in zab("check", edited('"bank"', repr("\x1b[2J")), *BUG).out


@needs_dot
@pytest.mark.parametrize("kind", ["trace", "states"])
def test_graphs_keep_text_as_text(awkward, tutorial, kind):
    zab("check", awkward, *BUG, "--draw", kind, "graph.svg")
    assert f"{AWKWARD} crashes" in html.unescape((tutorial / "graph.svg").read_text())


def test_without_dot_the_source_is_written(tutorial, monkeypatch):
    monkeypatch.setenv("PATH", str(tutorial))
    ran = zab("check", "payments.py", *BUG, "--draw", "trace", "trace.svg")
    assert "dot program is not installed" in ran.err
    assert (tutorial / "trace.svg.dot").read_text().startswith("digraph")
    assert not (tutorial / "trace.svg").exists()


def test_the_role_diagram_has_the_changes_that_were_explored_and_no_others(edited, tutorial):
    file = edited(
        "    last: int = 0", "    last: int = 0\n    role: str = 'closed'", "+ 1, number)", "+ 1, number, 'open')"
    )
    for txns, arrows in ((0, 0), (2, 1)):
        zab("check", file, "--txns", txns, "--draw", "roles", "roles.dot")
        assert (tutorial / "roles.dot").read_text().count("->") == arrows

"""The manual names only what exists."""

import re
import shutil
import tomllib
import zipfile
from pathlib import Path

import click
import pytest

from tests.support import guarantees, manual
from tests.support.manual import DOCS, PAGES, ROOT, read
from zabkit.cli import zab

every_page = pytest.mark.parametrize("page", PAGES, ids=manual.name_of)
DEBIAN_JAR = Path("/usr/share/java/zookeeper.jar")
OTHER_PROGRAMS_OPTIONS = {"--previous", "--scale"}


def anchors(page):
    titles = (heading[0].content for heading in manual.nodes(read(page), "heading"))
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


def rules():
    """Each name in protocol.md that links to code, with the link."""
    links = manual.nodes(read(DOCS / "protocol.md"), "link")
    return [(link[0].content, link.attrs["href"]) for link in links if link[0].type == "code_inline"]


@pytest.mark.parametrize("page", guarantees.PAGES, ids=manual.name_of)
def test_what_is_generated_is_current(page):
    assert guarantees.refreshed(read(page)) == read(page), "run `make docs`, and read what changed"


@pytest.mark.skipif(shutil.which("dot") is None, reason="Graphviz is not installed")
def test_the_diagram_of_roles_is_current():
    def labels(svg):
        return sorted(re.findall(r">([^<]*)</text>", svg))

    drawn = guarantees.role_diagram().pipe(format="svg", encoding="utf-8")
    assert labels(drawn) == labels(read(DOCS / "roles.svg")), "run `make docs`"


@every_page
def test_links_lead_somewhere(page):
    for link in manual.nodes(read(page), "link", "image"):
        address = link.attrs.get("href") or link.attrs["src"]
        if "://" not in address:
            file, _, anchor = address.partition("#")
            target = page.parent / file if file else page
            assert target.exists(), address
            assert not anchor or anchor in anchors(target), address


@every_page
def test_options_exist(page):
    context = click.Context(zab)
    commands = [zab, *(zab.get_command(context, name) for name in zab.list_commands(context))]
    known = {name for each in commands for p in each.get_params(context) for name in p.opts + p.secondary_opts}
    named = {node.content.split()[0] for node in manual.nodes(read(page), "code_inline")}
    assert {name for name in named if re.match(r"--\w", name)} - known - OTHER_PROGRAMS_OPTIONS == set()


def test_the_readme_lists_every_page():
    assert [page.name for page in DOCS.glob("*.md") if f"docs/{page.name}" not in read(ROOT / "README.md")] == []


def test_the_figures_in_the_readme_are_those_of_the_benchmarks():
    figures = re.findall(r"\d[\d.,]* (?:times|s)\b", read(ROOT / "README.md"))
    assert figures
    assert [figure for figure in figures if figure not in read(DOCS / "benchmarks.md")] == []


def test_the_citation_and_the_changelog_have_this_version():
    version = tomllib.loads(read(ROOT / "pyproject.toml"))["project"]["version"]
    assert f"\nversion: {version}\n" in read(ROOT / "CITATION.cff")
    assert f"\n## {version}\n" in read(ROOT / "CHANGELOG.md")


def test_each_rule_of_the_protocol_links_to_its_action_and_its_method():
    tables = re.findall(r"\| Java \|\n.*\n((?:\|.*\n)+)", read(DOCS / "protocol.md"))
    assert tables
    for row in "".join(tables).splitlines():
        assert re.search(r"\.tla\] \| .*\.py\] \| \[`.*\] \|$", row), row
    for name, address in rules():
        owner, _, method = name.partition(".")
        if address.endswith(".tla"):
            assert f"\n{name}(" in read(DOCS / address)
        elif address.endswith(".py"):
            assert re.search(rf"(?s)\nclass {owner}\b.*\n    def {method}\(", read(DOCS / address)), name


@pytest.mark.skipif(not DEBIAN_JAR.exists(), reason="Debian's `zookeeper` package is not installed")
def test_zookeeper_has_the_methods_that_the_rules_link_to():
    with zipfile.ZipFile(DEBIAN_JAR) as jar:
        for name, address in rules():
            if compiled := re.search(r"(org/apache/.*/)(\w+)\.java$", address):
                owner, method = name.split(".")
                assert owner == compiled[2]
                assert method.encode() in jar.read(f"{compiled[1]}{owner}.class"), name

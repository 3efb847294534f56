"""The pages on bugs, the hunt and folklore say what the commands on them really give."""

import re

import pytest

from model_check import catalogue
from tests.support import recordings
from tests.support.tables import PAGES, refreshed

TEXT = {path.name: path.read_text(encoding="utf-8") for path in PAGES}


@pytest.mark.parametrize("page", TEXT)
def test_each_result_is_what_its_command_gives(page):
    assert TEXT[page] == refreshed(TEXT[page]), "run `make docs`, and read what changed"


def test_a_wrong_result_is_noticed():
    table = "| Command | Result |\n|---|---|\n| `zab check --variant applies-twice` | {} |\n"
    assert refreshed(table.format("holds")) == table.format("`txn-never-proposed`, 2 steps")


@pytest.mark.parametrize(
    ("prefix", "page"), [("ZOOKEEPER-", "bugs.md"), ("3.9.5", "hunt.md"), ("folklore-", "folklore.md")]
)
def test_every_variant_is_on_its_page(prefix, page):
    names = [variant.name for variant in catalogue.variants() if variant.name.startswith(prefix)]
    assert [name for name in names if f"--variant {name}`" not in TEXT[page]] == []


def test_a_bugs_row_names_the_recordings_of_that_bug():
    for row in re.findall(r"^\|.*--variant ZOOKEEPER-.*", TEXT["bugs.md"], re.MULTILINE):
        bug = re.search(r"--variant (ZOOKEEPER-\d+)", row)[1]
        labelled = {name for name in recordings.names("violates") if recordings.label(name).get("bug") == bug}
        assert set(re.findall(r"`(.*?)`", row.split("|")[-2])) == labelled, bug


def test_at_least_15_pieces_of_folklore_are_refuted():
    assert sum(bool(v.breaks) for v in catalogue.variants() if v.name.startswith("folklore-")) >= 15

"""The manual has every page and option, and no link in it is broken."""
import re

import pytest

from harness import ROOT, tracer

README = ROOT / "README.md"
PAGES = sorted((ROOT / "docs").glob("*.md"))
LONG_OPTION = re.compile(r"--[a-z][a-z-]*")


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [README, *PAGES], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https:)([^)]*)\)", re.sub(r"`[^`]*`", "", prose(page))):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), link


def test_the_readme_lists_every_page():
    listed = re.findall(r"(?m)^\| \[.*?\]\(docs/(.*?)\)", README.read_text())
    assert sorted(listed) == [page.name for page in PAGES]


def test_the_reference_has_the_options_of_the_help_and_no_others():
    overview, commands = tracer("--help").stdout.split("Commands (")
    helps = [tracer(name, "--help").stdout for name in re.findall(r"(?m)^  (\w+) ", commands)]
    declared = " ".join(re.findall(r"(?m)^  (-\S+)", "".join([overview, *helps])))
    reference = (ROOT / "docs/commands.md").read_text().split("## All options")[1]
    assert set(LONG_OPTION.findall(re.sub(r"\]\(.*?\)", "", reference))) \
        == set(LONG_OPTION.findall(declared))

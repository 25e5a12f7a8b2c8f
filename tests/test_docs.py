"""The manual leads only to what exists, and names every setting and command."""

import re
from pathlib import Path

import click
import pytest

from myopolar.cli import main
from myopolar.settings import Destination, Provider, Settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_to_a_file_and_a_heading(page):
    broken = [
        f"{target.name}#{anchor}"
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_every_page_is_listed_in_the_readme_or_the_model_card():
    indexes = ROOT / "README.md", ROOT / "docs/validation/README.md"
    listed = {target for index in indexes for target, _ in links(index)}
    assert set(PAGES[2:]) - listed == set()


def test_the_pages_that_the_code_names_exist():
    folders = "app", "training", "worker", "benchmarks"
    files = [file for folder in folders for file in (ROOT / folder).rglob("*.py")]
    files += [ROOT / "docker-compose.yml", ROOT / "constraints.txt"]
    named = {
        name for file in files for name in re.findall(r"docs/\S+\.md", file.read_text("utf-8"))
    }
    assert named
    assert [name for name in named if not (ROOT / name).exists()] == []


def test_the_reference_names_every_setting():
    page = prose(ROOT / "docs/reference/settings.md")
    names = {*Settings.model_fields, *Destination.model_fields, *Provider.model_fields}
    missing = {name for name in names if f"`{name.upper()}`" not in page}
    assert missing == {"oidc", "destinations"}  # each of these is a section


def test_the_reference_names_every_command():
    page = prose(ROOT / "docs/reference/commands.md")
    assert [
        name for name in main.list_commands(click.Context(main)) if f"`{name}`" not in page
    ] == []

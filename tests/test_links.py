"""Links between the pages, and the pages that the code names."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
CODE = ("bench", "plugins", "dags", "docker", "tests", "docs/examples")
# These tests make up repositories that have docs of their own.
MADE_UP = ("tests/bisection/test_histories.py", "tests/builds/test_overlays.py")


def prose(page):
    return re.sub(r"^ *```.*?^ *```$", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """The file and the anchor of each relative link."""
    for address in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose(page))):
        if "://" not in address:
            path, _, anchor = address.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


def exists(path, anchor):
    return path.exists() and (not anchor or anchor in anchors(path))


def test_every_relative_link_leads_to_a_file_and_a_heading():
    found = [(page, *link) for page in PAGES for link in links(page)]
    assert found
    assert [(page, path, anchor) for page, path, anchor in found if not exists(path, anchor)] == []


def test_the_index_lists_every_page():
    index = ROOT / "docs" / "README.md"
    assert set(ROOT.glob("docs/**/*.md")) - {path for path, _ in links(index)} == {index}


def test_every_page_that_the_code_names_exists():
    files = {path for folder in CODE for path in (ROOT / folder).rglob("*") if path.suffix != ".pyc"}
    files = (files | {ROOT / "Makefile", *PAGES}) - {ROOT / name for name in MADE_UP}
    named = [
        (file, *found)
        for file in filter(Path.is_file, files)
        for found in re.findall(r"(?<![\w/])(docs/[\w/-]+\.md)#?([\w-]*)", file.read_text(errors="replace"))
    ]
    assert named
    assert [(file, path) for file, path, anchor in named if not exists(ROOT / path, anchor)] == []

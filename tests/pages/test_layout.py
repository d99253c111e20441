"""In a browser, every page fits the screen, however long the users' text in it is."""

import pytest

from tests import in_process
from tests.pages.conftest import LAST
from tests.pages.reader import HOSTILE
from tests.pages.test_pages import SLOWER
from torchhound.pages.rendering import report_html
from torchhound.report.comparison import Report
from torchhound.report.phrases import BuildSummary

pytestmark = pytest.mark.full
cli = in_process.cli

# Parts of the store's cases, targets, metrics, commit subjects, errors, hosts and builds.
USERS_TEXT = [HOSTILE, "work", "noisy", "conv", "cpu", "latency", "SIGSEGV", "host one", "toy/", "https://"]

# Makes each of those 150 letters longer, with no place for a line to break, and opens every folded part.
STRETCH = """(words) => {
  const texts = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    const text = texts.currentNode, word = words.find((each) => text.data.includes(each));
    if (!word || text.parentElement.closest("svg")) continue;
    text.data = text.data.replace(word, () => word + "W".repeat(150));
  }
  for (const folded of document.querySelectorAll("details")) folded.open = true;
}"""

# The elements that stick out of their card or of the screen, or that have to be scrolled sideways.
OVERFLOWING = """() => [...document.querySelectorAll("html, body *:not(.flame *)")].filter((element) => {
  const box = element.getBoundingClientRect();
  const room = (element.parentElement?.closest(".card") ?? document.documentElement).getBoundingClientRect();
  const scrolls = element.matches("html, .card") && element.scrollWidth > element.clientWidth + 1;
  return scrolls || (box.width > 0 && (box.left < room.left - 1 || box.right > room.right + 1));
}).map((element) => element.outerHTML.slice(0, 120)).slice(-3)"""


def test_nothing_overflows_on_a_laptop_or_a_phone(full, cli, browser, tmp_path):
    assert cli("report", "site", "--nights", LAST).returncode == 0
    builds = BuildSummary("https://example.org/old.whl"), BuildSummary("https://example.org/new.whl")
    report = Report("1 signal", (SLOWER,), *builds, warnings=(HOSTILE,), reproduce=f"ab {HOSTILE}")
    (tmp_path / "site" / "ab.html").write_text(report_html(report))
    files = sorted((tmp_path / "site").rglob("*.html"))
    # Most nights are alike, so take those with a slowdown, a crash and no verdicts yet.
    unlike = ("03-11", "03-18", "03-20")
    files = [each for each in files if "nights" not in each.parts or any(day in str(each) for day in unlike)]
    page, overflowing = browser.new_page(), {}
    for file in files:
        page.goto(file.as_uri())
        page.evaluate(STRETCH, USERS_TEXT)
        for width in (1280, 390):
            page.set_viewport_size({"width": width, "height": 800})
            if found := page.evaluate(OVERFLOWING):
                overflowing[file.name, width] = found
    assert len(files) > 15
    assert overflowing == {}

    page.goto((tmp_path / "site" / "series.html").as_uri() + "?q=noisy")
    assert page.locator("[data-search]:visible").count() == 1

"""In a browser, every page fits the screen, however long the users' text in it is."""

import pytest

from tests import in_process
from tests.nights.simulated import date
from tests.pages.conftest import LAST
from tests.pages.reader import HOSTILE
from tests.pages.test_comparisons import started
from tests.pages.test_imported import files
from tests.pages.test_pages import SLOWER
from torchhound.comparisons.comparison import Comparison
from torchhound.comparisons.stored import note_run_started, save_run
from torchhound.measure.machine import this_machine
from torchhound.nights.plan import read_plan
from torchhound.nights.runs import NightRun
from torchhound.pages.rendering import report_html
from torchhound.report.comparison import Report
from torchhound.report.phrases import BuildSummary
from torchhound.store.samples import Conditions

pytestmark = pytest.mark.full
cli = in_process.cli

# Parts of the store's cases, targets, metrics, commit subjects, errors, hosts and builds.
USERS_TEXT = [HOSTILE, "work", "noisy", "conv", "cpu", "latency", "SIGSEGV", "host one", "toy/", "https://"]
USERS_TEXT += ["resnet", "torch-nightly", "OOM", "new0"]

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
    assert cli("import", *files(range(1, 21))).returncode == 0
    note_run_started(full.store, started("manual"))
    job = read_plan(full.store, NightRun("cpu", date(9), "scheduled-9")).jobs[-1]
    conditions = Conditions(machine=this_machine("cpu"), control={}, treatment={})
    save_run(full.store, "manual", Comparison(job, [SLOWER], conditions), is_isolated=True, commit=None)
    assert cli("report", "site", "--nights", LAST).returncode == 0
    builds = BuildSummary("https://example.org/old.whl"), BuildSummary("https://example.org/new.whl")
    report = Report("1 signal", (SLOWER,), *builds, warnings=(HOSTILE,), reproduce=f"ab {HOSTILE}")
    (tmp_path / "site" / "ab.html").write_text(report_html(report))
    pages = sorted((tmp_path / "site").rglob("*.html"))
    # Most nights are alike, so take those with a slowdown, a crash and no verdicts yet.
    unlike = ("03-11", "03-18", "03-20")
    pages = [each for each in pages if "nights" not in each.parts or any(day in str(each) for day in unlike)]
    page, overflowing = browser.new_page(), {}
    for file in pages:
        page.goto(file.as_uri())
        page.evaluate(STRETCH, USERS_TEXT)
        for width in (1280, 390):
            page.set_viewport_size({"width": width, "height": 800})
            if found := page.evaluate(OVERFLOWING):
                overflowing[file.name, width] = found
    assert {"nights", "series", "incidents", "imported", "comparisons", "bisections"} < {
        part for each in pages for part in each.parts
    }
    assert overflowing == {}

    page.goto((tmp_path / "site" / "series.html").as_uri() + "?q=noisy")
    assert page.locator("[data-search]:visible").count() == 1

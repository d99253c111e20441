import datetime as dt
import json
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from tests.nights.simulated import date
from tests.pages.conftest import LAST
from tests.pages.reader import HOSTILE, Page
from tests.store.made_up import write_verdicts
from torchhound.judge.rows import Row
from torchhound.judge.verdicts import Verdict
from torchhound.pages import paths
from torchhound.pages.overview import digest_text, read_overview
from torchhound.pages.paths import NoPageError
from torchhound.pages.rendering import report_html
from torchhound.pages.runs import read_runs
from torchhound.pages.series import read_series
from torchhound.pages.site import Site
from torchhound.report.comparison import Report
from torchhound.report.phrases import BuildSummary
from torchhound.store.copies import copy_key
from torchhound.store.snapshot import Snapshot

TODAY = date(LAST + 1)
SLOWER = Verdict("conv", "latency", "regressed", 1.0, 2.0, "s", 2.0, 1.9, 2.1, 6, floor=0.02)


def visit(workspace, path, today=TODAY, may_edit=False, **query):
    return Page(Site(workspace, today, may_edit).page(path.removeprefix(paths.OVERVIEW), **query))


def overview(workspace, today=TODAY):
    return read_overview(workspace, Snapshot(workspace.store), today)


def pairs_path(workspace, night, case):
    (run,) = read_runs(Snapshot(workspace.store), "cpu", date(night), date(night))[date(night)]
    return paths.pairs_path("cpu", run.night, run.id, case)


def objects(workspace, pattern):
    found = sorted(Path(workspace.store.location).glob(pattern))
    assert found
    return found


def test_the_overview_shows_each_night_and_the_blind_spots(full, stored):
    view = overview(full)
    (target,) = view.targets
    states = {day.night: day.status.state for day in target.days}
    assert [states[date(night)] for night in (1, 5, 9, 10, 18)] == [
        *("quiet", "no_wheel", "signals", "worse", "unfinished")
    ]
    assert view.headline == f"2 open incidents. The night of {TODAY} has not finished on cpu."
    assert target.missing_wheels == [date(5)]
    assert [each.case for each in target.undecided] == ["noisy"]
    assert target.costs[0].case == "noisy"
    assert (target.score.anchor, target.score.night) == (date(0), date(13))
    assert (target.check.false_alarms, target.check.tests) == (0, 32)
    text = visit(full, paths.OVERVIEW).text
    assert f"{stored.culprit[:12]} {HOSTILE} (#103) (torchhound tests)" in text
    assert f"muted {HOSTILE}" in text
    assert f"recovered on {date(4)}" in text


@pytest.mark.parametrize(("days", "says"), [(1, "still running, or stopped"), (300, "301 days ago")])
def test_the_digest_warns_when_no_night_is_judged(full, days, says):
    digest = digest_text(full, TODAY + dt.timedelta(days=days))
    assert re.search("(was not judged|has not finished) on cpu", digest.splitlines()[0])
    assert says in digest


def test_the_digest_has_a_line_for_each_incident(full, stored):
    (line,) = (line for line in digest_text(full, TODAY).splitlines() if stored.slowdown.id in line)
    assert re.search(rf"work \d\.\d\d× slower \(.*\)\. {stored.culprit[:12]}", line)


def test_an_empty_store_says_so(workspace):
    assert "No night has run yet" in visit(workspace, paths.OVERVIEW).text
    assert "What to do next" in visit(workspace, paths.OVERVIEW).text
    assert "No night has run yet" in digest_text(workspace, TODAY)
    assert "No open incident" in visit(workspace, paths.INCIDENTS).text
    assert "once a night has been judged" in visit(workspace, paths.SEARCH).text
    assert "did not run" in visit(workspace, paths.night_path("cpu", date(0))).text


def test_a_night_leads_down_to_its_raw_pairs(full):
    night = visit(full, paths.night_path("cpu", date(9)))
    assert night.text.index("regressed work") < night.text.index("inconclusive noisy")
    assert f"torchhound ab nightly:{date(8)} nightly:{date(9)}" in night.text
    assert "work · latency" in night.text
    path = pairs_path(full, 9, "work")
    assert f"../../{path.removeprefix(paths.OVERVIEW)}" in night.addresses

    (signal,) = (row for each in overview(full).open for row in each.incident.signals if row.night == date(9))
    assert len(re.findall(r"Pair \d+: \d\.\d\d× worse", visit(full, path).text)) == signal.verdict.pairs
    assert "treatment: the process was killed by SIGSEGV" in visit(full, pairs_path(full, 16, HOSTILE)).text


def test_an_unjudged_night_counts_its_jobs(full):
    assert f"nightly:{date(LAST)} 0 of 1" in visit(full, paths.night_path("cpu", TODAY)).text


def test_a_night_shows_the_run_that_passed_its_self_check_and_links_to_the_other(workspace):
    write_verdicts(workspace.store, "cpu", TODAY, "first", [Row(TODAY, date(LAST), "self_check", SLOWER)] * 2)
    write_verdicts(workspace.store, "cpu", TODAY, "retake", [Row(TODAY, date(LAST), "night", SLOWER)])
    night = visit(workspace, paths.night_path("cpu", TODAY))
    (other,) = (address for address in night.addresses if re.search(r"\d/\w{16}$", address))
    assert "· worse than its control" in night.text
    assert "two copies of one build" in visit(workspace, other.removeprefix("../../")).text
    assert overview(workspace).targets[0].check.false_alarms == 2


def test_long_tables_show_the_largest_changes_and_count_the_rest(workspace):
    quiet = (replace(SLOWER, case=f"quiet {n}", verdict="unchanged", ratio=1 - n / 1e5) for n in range(250))
    rows = [Row(TODAY, date(LAST), "night", verdict) for verdict in (*quiet, SLOWER)]
    write_verdicts(workspace.store, "cpu", TODAY, "run", rows)
    night = visit(workspace, paths.night_path("cpu", TODAY)).text
    assert all(
        part in night for part in ("1 regressed, 250 unchanged", "40 of 251", "And 50 more", "quiet 50 ")
    )
    assert "quiet 49 " not in night
    assert "And 51 more" in visit(workspace, paths.SEARCH).text
    assert "quiet 99 " in visit(workspace, paths.SEARCH, search="99").text


def test_counts_are_series_and_a_night_shows_those_that_changed(full):
    _, calls = read_series(Snapshot(full.store), "cpu", paths.slug("rest"), 90).histories
    assert [point.row.verdict.treatment for point in calls.points] == [1200] * 10 + [1234] * 6
    assert "An exact count for one call." in visit(full, paths.series_path("cpu", "rest")).text
    assert "python_calls 1,200 → 1,234" in visit(full, paths.night_path("cpu", date(12))).text
    assert "python_calls" not in visit(full, paths.night_path("cpu", date(11))).text


def test_a_series_marks_its_change_point_and_its_incident(full, stored):
    (history,) = read_series(Snapshot(full.store), "cpu", paths.slug("work"), 90).histories
    assert {point.row.night: round(point.step) for point in history.points if point.step} == {date(9): 3}
    assert history.incidents == [stored.slowdown]
    assert "16 nights" in visit(full, paths.series_path("cpu", "work")).text
    assert " 2 nights" in visit(full, paths.series_path("cpu", "work"), days=3).text


@pytest.mark.parametrize(
    ("words", "found"), [("CPU  wor", ["work"]), ("<script>", [HOSTILE]), (".*", []), ("gpu work", [])]
)
def test_search(full, words, found):
    page = visit(full, paths.SEARCH, search=words)
    assert [row["data-search"] for row in page.all("tr") if row] == [f"cpu {case}" for case in found]
    assert page.all("input")[0]["value"] == words


def test_an_incident_answers_the_four_questions_first(full, stored):
    page = visit(full, paths.incident_path(stored.slowdown.id))
    top, _, rest = page.text.partition("Culprit ")
    for answer in ("× slower", "Probability ", "torchhound tests", stored.culprit[:12], "torchhound ab git:"):
        assert answer in top
    assert "pull request #103" in rest
    assert f"good: {stored.commits[0][:12]}" in rest
    assert "work: 4 commits, with" in rest
    assert len(page.all("form")) == 1
    assert len(visit(full, paths.incident_path(stored.slowdown.id), may_edit=True).all("form")) == 3


def test_a_bisection_is_drawn_at_every_step_while_it_runs(full, stored):
    folder = f"bisections/{stored.slowdown.id}"
    seen = []
    full.store.delete(copy_key(f"{folder}/result.json"))
    for path in (*objects(full, f"{folder}/result.json"), *reversed(objects(full, f"{folder}/batches/*"))):
        path.unlink()
        page = visit(full, paths.incident_path(stored.slowdown.id))
        assert any("data-live" in section for section in page.all("section"))
        seen += re.findall(r"(\d) of 4 commits may still", page.text)[:1]
    assert (seen[0], seen[-1]) == ("1", "4")
    assert "Nothing is measured yet" in page.text


def test_the_explanation_and_the_operators_of_an_older_result(full, stored):
    page = visit(full, paths.incident_path(stored.slowdown.id))
    assert "spin toy/__init__.py:3" in page.text
    assert {"class": "slower cause"} in page.all("g")

    (path,) = objects(full, f"bisections/{stored.slowdown.id}/result.json")
    result = json.loads(path.read_text())
    (culprit,) = result["culprits"]
    del culprit["explanation"]
    culprit["operators"] = [
        {"name": "aten::clone<T>", "control": {}, "treatment": {"seconds": 0.002, "count": 3}}
    ]
    path.write_text(json.dumps(result))
    assert "aten::clone<T> none → 2 ms 0 → 3" in visit(full, paths.incident_path(stored.slowdown.id)).text


def every_kind_of_page(workspace, stored):
    return [
        *(paths.OVERVIEW, paths.INCIDENTS, paths.SEARCH, paths.series_path("cpu", HOSTILE)),
        *(paths.night_path("cpu", date(9)), pairs_path(workspace, 9, HOSTILE)),
        *(paths.incident_path(each.id) for each in (stored.slowdown, stored.crash)),
    ]


def test_users_text_stays_text(full, stored):
    for path in every_kind_of_page(full, stored):
        page = visit(full, path, may_edit=True)
        assert HOSTILE in page.text, path
        assert (len(page.all("script")), len(page.all("img"))) == (1, 1), path
        assert all(re.fullmatch(r"[\w./-]+|#culprit|\?days=\d+", each) for each in page.addresses), path


@pytest.mark.parametrize(
    "pattern",
    [
        f"verdicts/*/date={date(10)}/*",
        f"nights/cpu/{date(9)}/*",
        f"samples/*/date={date(9)}/*",
        "incidents/*/*/recovery.json",
        "mutes/*",
        "bisections/*/result.json",
        "bisections/*/batches/000001*",
    ],
)
def test_a_damaged_object_is_named_and_takes_no_page_down(full, stored, pattern):
    damaged = objects(full, pattern)
    for path in damaged:
        path.write_bytes(b"\x00torn")
    pages = [visit(full, path) for path in every_kind_of_page(full, stored)]
    assert any(path.name in page.text for path in damaged for page in pages)
    assert "2 open incidents" in pages[0].text


@pytest.mark.parametrize(
    "path",
    [
        "nights/cpu/yesterday",
        "nights/gpu/2026-03-04",
        "nights/cpu/2026-03-04/0000",
        "series/cpu/none",
        "incidents/../../mutes",
        "incidents/0000",
    ],
)
def test_an_address_that_names_nothing(full, path):
    with pytest.raises(NoPageError):
        visit(full, path)


def test_a_report_is_one_file_with_the_worst_on_top():
    name = f"{HOSTILE}\x1b"
    verdicts = (
        replace(SLOWER, case=name),
        replace(SLOWER, case="single", ratio=1.5, low=None, high=None, pairs=0),
        replace(SLOWER, case="same", verdict="unchanged", ratio=1.0, low=0.99, high=1.01),
    )
    sides = BuildSummary(HOSTILE), BuildSummary("new", "2.1", "abc")
    page = Page(report_html(Report("2 signals", verdicts, *sides, warnings=(HOSTILE,), reproduce="ab a b")))
    assert (
        page.text.index("2 signals") < page.text.index("2.00× slower (1.90–2.10)") < page.text.index("single")
    )
    for part in (f"{HOSTILE} · latency"[:40], "1 unchanged", "new (2.1, abc)", "reproduce ab a b"):
        assert part in page.text
    assert (page.addresses, page.all("script"), len(page.all("circle"))) == (["data:,"], [], 3)


def test_paths_follow_a_prefix_and_import_nothing_heavy():
    url = paths.framed_url("https://host/air/", paths.incident_path("3fa9"))
    assert url == "https://host/air/plugin/torchhound/air/torchhound/incidents/3fa9"
    assert paths.slug("conv[1]") != paths.slug("conv(1)")
    script = "import sys, torchhound.pages.paths; sys.exit('pydantic' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)

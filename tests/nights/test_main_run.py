"""When a night was run several times, every reader shows the same run."""

import pytest

from tests.nights.simulated import date
from torchhound.base.ids import digest
from torchhound.formats.from_store import find_source, stored_series
from torchhound.judge.table import IS_NIGHT, to_rows
from torchhound.nights.history import recent
from torchhound.nights.scores import anchor_score
from torchhound.pages import paths
from torchhound.pages.night import read_night
from torchhound.pages.overview import read_overview
from torchhound.pages.search import search_cases
from torchhound.pages.series import read_series
from torchhound.report.night import read_report
from torchhound.store.snapshot import Snapshot

SUNDAY = 6


def test_every_reader_takes_a_case_from_the_main_run_or_else_from_the_next(nights):
    world = nights()
    workspace, store, day = world.workspace, world.workspace.store, date(SUNDAY)
    world.run(SUNDAY - 1)
    # The main run is neither the first nor the last by key, and its time is not the median.
    first, main, last = sorted("abc", key=lambda name: digest(f"{name}-{SUNDAY}"))
    runs = {first: (2, ["calm"]), main: (1, ["calm", "x", "y"]), last: (4, ["calm", "rare"])}
    for name, (seconds, cases) in runs.items():
        world.cases = dict.fromkeys(cases, lambda night: 1)
        world.noise, world.machine_speed = dict.fromkeys(cases, 0.001), 1 / seconds
        world.run(SUNDAY, run=name)

    snapshot, history = Snapshot(store), stored_series(store)

    def readings(case):
        (series,) = read_series(snapshot, "cpu", paths.slug(case), 90).histories
        (match,) = search_cases(snapshot, case).shown
        (in_history,) = history[history["series"].str.contains(case) & (history["index"] == str(day))].value
        exported = {each.case: each.treatment for each in find_source(store, None, None).verdicts}
        past = {row.verdict.case: row.verdict for row in to_rows(recent(store, "cpu", date(7)), IS_NIGHT)}
        pages = series.points[-1].row.verdict.treatment, match.rows[0].verdict.treatment
        return {*pages, in_history, exported[case], past[case].treatment}

    shown = read_night(workspace, snapshot, "cpu", day, "", day).run
    (calm,) = (row.verdict.treatment for row in shown.rows(IS_NIGHT) if row.verdict.case == "calm")
    assert calm == pytest.approx(1, rel=0.1)
    assert readings("calm") == {calm}
    assert list(readings("rare")) == [pytest.approx(4, rel=0.1)]

    score = anchor_score(store, "cpu")
    assert len(score.entries) == 3
    assert read_overview(workspace, snapshot, day).targets[0].score.value == score.value


def test_the_later_of_two_like_runs_is_the_main_run_unless_it_is_a_backfill(nights):
    world = nights()
    store, is_main = world.workspace.store, []
    for name, backfill in (("a", True), ("b", False), ("c", False), ("d", False), ("e", True)):
        world.run(1, run=name, backfill=backfill)
        is_main.append(read_report(store, world.conclusion).is_main_run)
    assert is_main == [True, True, True, True, False]
    runs = read_night(world.workspace, Snapshot(store), "cpu", date(1), "", date(1)).day.runs
    assert [run.status.run_number for run in runs] == [4, 3, 2, 5, 1]

"""Pages, the digest and exports agree on each night, however its runs are made up."""

import random
import re
from dataclasses import dataclass

import pytest

from tests.nights.simulated import date
from tests.pages.reader import Page
from torchhound.formats.from_store import stored_series
from torchhound.judge.rows import Row
from torchhound.judge.table import to_table
from torchhound.judge.verdicts import Verdict
from torchhound.nights.status import NightStatus, status_footer
from torchhound.nights.summaries import refresh_summaries
from torchhound.nights.undecided import refresh_streaks
from torchhound.pages import paths
from torchhound.pages.overview import digest_text, read_overview
from torchhound.pages.series import read_series
from torchhound.pages.site import Site
from torchhound.report.phrases import quantity
from torchhound.store.folder import FolderStore
from torchhound.store.snapshot import Snapshot
from torchhound.store.verdicts import write_summary

CASES = ("conv", "norm", "pool")
WORDS = ("unchanged", "regressed", "improved", "inconclusive")


@dataclass
class Run:
    night: int
    number: int
    results: dict[str, tuple[str, float]]
    """The verdict and the seconds of each case."""
    has_failed: bool = False
    is_backfill: bool = False

    @property
    def rank(self):
        """The rule as the manual gives it."""
        return self.has_failed, -len(self.results), self.is_backfill, -self.number

    def write(self, store):
        verdicts = [
            Verdict(case, "latency", word, 1.0, seconds, "s", seconds, seconds / 1.1, seconds * 1.1, 6)
            for case, (word, seconds) in self.results.items()
        ]
        table = to_table([Row(date(self.night), date(self.night - 1), "night", each) for each in verdicts])
        state = (
            "failed"
            if self.has_failed
            else "signals"
            if any(each.is_signal for each in verdicts)
            else "quiet"
        )
        status = NightStatus(state, is_backfill=self.is_backfill, run_number=self.number)
        name = f"run {self.number} of {self.night}"
        write_summary(
            store, "cpu", date(self.night), name, table.replace_schema_metadata(status_footer(status))
        )


def random_runs(chance, night):
    def results():
        cases = chance.sample(CASES, chance.choice((1, 2, 3, 3)))
        return {case: (chance.choice(WORDS), chance.uniform(1, 9)) for case in cases}

    numbers = range(1, chance.randint(2, 4))
    return [Run(night, each, results(), chance.random() < 0.2, chance.random() < 0.3) for each in numbers]


def result_of(runs):
    best_last = sorted(runs, key=lambda run: run.rank, reverse=True)
    return {case: result for run in best_last for case, result in run.results.items()}


def rows_in(page, name):
    """The verdict and the value in each row of a page's tables that has this case or night."""
    return re.findall(rf"({'|'.join(WORDS)}) {name} latency [^)]*\) 1 s ([\d.]+ s)", page.text)


@pytest.mark.parametrize("seed", range(6))
def test_every_page_shows_the_same_result_for_a_night(workspace, seed):
    chance, store = random.Random(seed), workspace.store
    nights = {night: random_runs(chance, night) for night in range(1, 5)}
    everything = [run for runs in nights.values() for run in runs]
    chance.shuffle(everything)
    for count, run in enumerate(everything):
        run.write(store)
        if count == len(everything) // 2:  # the month then holds only some of the runs
            refresh_summaries(store, "cpu", date(run.night))
    site = Site(workspace, date(4))

    def visit(path):
        return Page(site.page(path.removeprefix(paths.OVERVIEW)))

    days = {day.night: day for day in read_overview(workspace, site.snapshot, date(4)).targets[0].days}
    measured = {case for run in everything for case in run.results}
    histories = {case: visit(paths.series_path("cpu", case)) for case in measured}
    exported, newest = stored_series(store), {}
    for night, runs in nights.items():
        page, result = visit(paths.night_path("cpu", date(night))), result_of(runs)
        newest |= result
        for case, (word, seconds) in result.items():
            expected = [(word, quantity(seconds, "s"))]
            assert rows_in(page, case) == rows_in(histories[case], date(night)) == expected
            is_point = exported["series"].str.contains(case) & (exported["index"] == str(date(night)))
            assert list(exported[is_point].value) == [seconds]
        has_signal = any(word == "regressed" for word, _ in result.values())
        status = days[date(night)].status
        is_failed = all(run.has_failed for run in runs)
        assert status.state == ("failed" if is_failed else "signals" if has_signal else "quiet")
        assert f"{date(night)} · {status.words}" in page.text
        hidden = {case for run in runs for case, (word, _) in run.results.items() if word == "regressed"}
        hidden -= {case for case, (word, _) in result.items() if word == "regressed"}
        named = re.findall(r"a signal that this run does not, on ([\w, ]+)", page.text)
        assert {case for cases in named for case in cases.split(", ")} == hidden
    assert f"cpu: {date(4) if status.is_judged else date(3)}: " in digest_text(workspace, date(4))
    assert f"{date(4)}: {status.words}." in digest_text(workspace, date(4))
    listed = visit(paths.SEARCH).text
    for case, (word, seconds) in newest.items():
        assert re.search(rf"{case} cpu \S+ {quantity(seconds, 's')} latency {word}", listed)


def streaks(workspace, night):
    (target,) = read_overview(workspace, Snapshot(workspace.store), date(night)).targets
    return {each.case: (each.nights, each.since) for each in target.undecided}


@pytest.mark.parametrize("seed", range(3))
def test_a_streak_counts_every_night_in_whatever_order_they_ran(workspace, seed):
    chance, store = random.Random(seed), workspace.store
    nights = sorted(chance.sample(range(150), 12))
    starts = {case: chance.choice(nights[:-3]) for case in CASES}
    runs = [
        Run(night, 2, {case: ("inconclusive" if night >= starts[case] else "unchanged", 1) for case in CASES})
        for night in nights
    ]
    replaced = [Run(night, 1, dict.fromkeys(CASES, ("unchanged", 1))) for night in chance.sample(nights, 3)]
    failed = Run(nights[-1] + 1, 1, {"conv": ("unchanged", 1)}, has_failed=True)
    for run in sorted([*runs, *replaced, failed], key=lambda run: run.night + chance.gauss(0, 20)):
        run.write(store)
        refresh_streaks(store, "cpu", date(run.night))

    expected = {
        case: (sum(night >= start for night in nights), date(start)) for case, start in starts.items()
    }
    assert streaks(workspace, failed.night) == expected
    store.delete("summaries/undecided/cpu.json")
    assert streaks(workspace, failed.night) == expected


def test_a_long_streak_is_shown_without_reading_its_old_nights(workspace, monkeypatch):
    for night in range(41):
        Run(night, 1, {"conv": ("inconclusive", 1)}).write(workspace.store)
        if night == 38:
            refresh_streaks(workspace.store, "cpu", date(night))
    keys, read = [], FolderStore.read
    monkeypatch.setattr(FolderStore, "read", lambda store, key: keys.append(key) or read(store, key))

    text = Page(Site(workspace, date(40)).page("")).text

    assert f"no conclusive verdict for 41 nights, since {date(0)}" in text
    assert not any(str(date(0)) in key for key in keys)


def test_short_and_long_charts_have_the_same_change_points(workspace):
    for night in range(0, 320, 20):
        Run(night, 1, {"conv": ("unchanged", 1 if night < 240 else 2)}).write(workspace.store)
    for days in (70, 90, 365):
        (history,) = read_series(Snapshot(workspace.store), "cpu", paths.slug("conv"), days).histories
        assert {point.row.night: point.step for point in history.points if point.step} == {date(240): 2}

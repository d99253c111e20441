"""The runs of a target's nights: which were planned, which were judged, and what they found."""

import datetime as dt
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from pathlib import PurePosixPath

import pyarrow as pa
from pyarrow.compute import Expression

from torchhound.judge.rows import Row
from torchhound.judge.table import IS_SIGNAL, to_rows, to_table
from torchhound.nights.history import run_rank, without_repeated_cases
from torchhound.nights.lost import checked_summaries
from torchhound.nights.plan import Plan, plan_keys, stored_targets
from torchhound.nights.problems import RunProblem, current_problem, problem_keys
from torchhound.nights.status import NightStatus, stored_status
from torchhound.nights.undecided import streaks_key
from torchhound.pages.read_ahead import NEAR, list_nights
from torchhound.store.objects import if_intact
from torchhound.store.records import intact_record
from torchhound.store.snapshot import Snapshot
from torchhound.store.verdicts import Summary, read_summary, summaries

DAY = dt.timedelta(days=1)
_KEPT_TABLES = 128


@dataclass(frozen=True, eq=False)
class RunView:
    target: str
    night: dt.date
    id: str
    has_plan: bool
    summary_key: str | None
    table: pa.Table | None
    """None where the summary is absent or damaged."""
    problem: RunProblem | None

    @cached_property
    def status(self) -> NightStatus:
        unread = NightStatus("damaged" if self.summary_key else "unfinished")
        return (unread if self.table is None else stored_status(self.table)).after(self.problem)

    @property
    def verdicts(self) -> pa.Table:
        return to_table([]) if self.table is None else self.table

    def rows(self, where: Expression | None = None) -> list[Row]:
        return to_rows(self.verdicts, where)


@dataclass(frozen=True)
class Day:
    """One date of a target, on which there may be no run."""

    night: dt.date
    status: NightStatus
    runs: Sequence[RunView]
    """The main run first."""


def stored_nights(
    snapshot: Snapshot, target: str, first: dt.date = dt.date.min, last: dt.date = dt.date.max
) -> list[dt.date]:
    """The nights that have a plan, a summary or a problem, oldest first."""
    return sorted(_stored_keys(snapshot, target, first, last))


def night_before(snapshot: Snapshot, target: str, day: dt.date = dt.date.max) -> dt.date | None:
    """The last stored night before `day`. Recent dates are listed first, because that is quicker."""
    near = min(day, dt.datetime.now(dt.UTC).date()) - NEAR
    nights = stored_nights(snapshot, target, near, day - DAY)
    if not nights and day == dt.date.max:  # the target has stopped, and the page will ask for its last weeks
        list_nights(snapshot, target, dt.date.min)
    return max(nights or stored_nights(snapshot, target, last=near), default=None)


def night_after(snapshot: Snapshot, target: str, day: dt.date) -> dt.date | None:
    nights = stored_nights(snapshot, target, day + DAY, day + NEAR)
    return min(nights or stored_nights(snapshot, target, day + NEAR), default=None)


def last_summaries(snapshot: Snapshot, target: str, days: int) -> list[Summary]:
    """The summaries of the `days` days that end with the target's newest night."""
    if (newest := night_before(snapshot, target)) is None:
        return []
    first = dt.date.fromordinal(max(newest.toordinal() - days + 1, 1))
    return checked_summaries(snapshot, target, first)


def fetch_summaries_ahead(snapshot: Snapshot, days: int) -> None:
    """Start to fetch the `last_summaries` of every target, and its streaks of inconclusive verdicts."""
    for target in stored_targets(snapshot):
        snapshot.fetch_ahead([streaks_key(target)])
        snapshot.fetch_ahead(each.key for each in last_summaries(snapshot, target, days))


def summary_table(snapshot: Snapshot, summary: Summary) -> pa.Table | None:
    """None if it is damaged or missing, which is reported. The latest ones are kept, to decode them once."""
    read = snapshot.once("summaries", lambda: lru_cache(_KEPT_TABLES)(partial(read_summary, snapshot)))
    return if_intact(partial(read, summary))


def read_runs(snapshot: Snapshot, target: str, first: dt.date, last: dt.date) -> dict[dt.date, list[RunView]]:
    """The runs of each night, oldest night first. Each night's main run comes first."""
    nights = sorted(_stored_keys(snapshot, target, first, last).items())
    checked_summaries(snapshot, target, first, last)  # to report the missing ones
    stored = [(kind, key) for _, runs in nights for keys in runs.values() for kind, key in keys.items()]
    # Only a page about one night reads its plans.
    snapshot.fetch_ahead(key for kind, key in stored if kind != "nights" or first == last)
    return {
        night: _ranked([_run(snapshot, target, night, each, keys) for each, keys in runs.items()])
        for night, runs in nights
    }


def read_days(snapshot: Snapshot, target: str, first: dt.date, last: dt.date, today: dt.date) -> list[Day]:
    runs = read_runs(snapshot, target, first, last)
    nights = (first + number * DAY for number in range((last - first).days + 1))
    return [
        Day(night, _night_status(runs[night]), runs[night])
        if night in runs
        else Day(night, NightStatus("waiting" if night >= today else "not_run"), ())
        for night in nights
    ]


def plan_of(snapshot: Snapshot, run: RunView) -> Plan | None:
    # A run that has verdicts must have had a plan, so a missing one is reported.
    key = f"nights/{run.target}/{run.night}/{run.id}.json"
    return intact_record(snapshot, key, Plan) if run.has_plan or run.summary_key else None


def run_id(key: str) -> str:
    return PurePosixPath(key).name.partition(".")[0]


def _ranked(runs: list[RunView]) -> list[RunView]:
    if len(runs) == 1:
        return runs
    return sorted(runs, key=lambda run: (run_rank(run.table), run.status.state == "no_wheel", run.id))


def _night_status(runs: Sequence[RunView]) -> NightStatus:
    """The main run's status, unless a case that only another run measured has a signal."""
    status = runs[0].status
    if len(runs) > 1 and status.is_judged:
        results = without_repeated_cases(run.verdicts for run in runs)
        if any(rows.filter(IS_SIGNAL) for rows in results):
            return replace(status, state="signals")
    return status


def _stored_keys(
    snapshot: Snapshot, target: str, first: dt.date, last: dt.date
) -> dict[dt.date, dict[str, dict[str, str]]]:
    """The keys by night, run and top folder. Only the last of a run's problems is kept."""
    found: dict[dt.date, dict[str, dict[str, str]]] = defaultdict(lambda: defaultdict(dict))
    span = snapshot, target, first, last
    list_nights(*span)
    judged = ((each.key, each.night) for each in summaries(*span))
    for key, night in (*plan_keys(*span), *judged, *problem_keys(*span)):
        if re.fullmatch("[0-9a-f]{16}", run_id(key)):
            found[night][run_id(key)][key.partition("/")[0]] = key
    return found


def _run(snapshot: Snapshot, target: str, night: dt.date, name: str, keys: dict[str, str]) -> RunView:
    key = keys.get("verdicts")
    table = summary_table(snapshot, Summary(key, target, night)) if key else None
    problem = current_problem(snapshot, [keys["setbacks"]] if "setbacks" in keys else [])
    return RunView(target, night, name, "nights" in keys, key, table, problem)

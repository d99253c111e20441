"""The runs of a target's nights: which were planned, which were judged, and what they found."""

import datetime as dt
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import PurePosixPath

import pyarrow as pa
from pyarrow.compute import Expression

from torchhound.judge.rows import Row
from torchhound.judge.table import IS_CHECK, to_rows, to_table
from torchhound.nights.lost import name_missing_verdicts
from torchhound.nights.plan import Plan, plan_keys, planned_targets
from torchhound.nights.setbacks import Setback, setback_keys, standing_setback
from torchhound.nights.status import NightStatus, stored_status
from torchhound.store.objects import if_intact
from torchhound.store.records import read_record
from torchhound.store.snapshot import Snapshot
from torchhound.store.verdicts import Summary, judged_targets, read_summary, summaries

_NEAR = dt.timedelta(days=60)
DAY = dt.timedelta(days=1)


@dataclass(frozen=True, eq=False)
class RunView:
    target: str
    night: dt.date
    id: str
    plan_key: str | None
    summary_key: str | None
    table: pa.Table | None
    """None where the summary is absent or damaged."""
    setback: Setback | None

    @cached_property
    def status(self) -> NightStatus:
        if self.table is None:
            return NightStatus("damaged" if self.summary_key else "unfinished").after(self.setback)
        return stored_status(self.table).after(self.setback)

    @cached_property
    def checks(self) -> list[Row]:
        return self.rows(IS_CHECK)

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
    """The status of the night's main run."""
    runs: Sequence[RunView]


def stored_targets(snapshot: Snapshot) -> list[str]:
    return sorted({*planned_targets(snapshot), *judged_targets(snapshot)})


def stored_nights(
    snapshot: Snapshot, target: str, first: dt.date = dt.date.min, last: dt.date = dt.date.max
) -> list[dt.date]:
    """The nights that have a plan, a summary or a setback, oldest first."""
    return sorted(_catalogue(snapshot, target, first, last))


def night_before(snapshot: Snapshot, target: str, day: dt.date = dt.date.max) -> dt.date | None:
    """By default the newest of all. It is seldom far, so the years before are seldom listed."""
    near = min(day, dt.datetime.now(dt.UTC).date()) - _NEAR
    return _pick(max, snapshot, target, (near, day - DAY), (dt.date.min, near))


def night_after(snapshot: Snapshot, target: str, day: dt.date) -> dt.date | None:
    return _pick(min, snapshot, target, (day + DAY, day + _NEAR), (day + _NEAR, dt.date.max))


def last_summaries(snapshot: Snapshot, target: str, days: int) -> list[Summary]:
    """Counted back from the target's newest night."""
    if (newest := night_before(snapshot, target)) is None:
        return []
    first = dt.date.fromordinal(max(newest.toordinal() - days + 1, 1))
    name_missing_verdicts(snapshot, target, first)
    return list(summaries(snapshot, target, first))


def read_runs(snapshot: Snapshot, target: str, first: dt.date, last: dt.date) -> dict[dt.date, list[RunView]]:
    """Oldest night first. A night's first run is the one that speaks for it: sound, and the fullest."""
    nights = sorted(_catalogue(snapshot, target, first, last).items())
    name_missing_verdicts(snapshot, target, first, last)
    snapshot.prefetch(
        key for _, runs in nights for keys in runs.values() for kind, key in keys.items() if kind != "nights"
    )
    return {
        night: sorted(
            (_run(snapshot, target, night, each, keys) for each, keys in runs.items()),
            key=lambda run: (
                not run.status.is_judged,
                -len(run.verdicts),
                run.status.state == "no_wheel",
                run.id,
            ),
        )
        for night, runs in nights
    }


def read_days(snapshot: Snapshot, target: str, first: dt.date, last: dt.date, today: dt.date) -> list[Day]:
    runs = read_runs(snapshot, target, first, last)
    nights = (first + number * DAY for number in range((last - first).days + 1))
    return [
        Day(night, runs[night][0].status, runs[night])
        if night in runs
        else Day(night, NightStatus("waiting" if night >= today else "not_run"), ())
        for night in nights
    ]


def plan_of(snapshot: Snapshot, run: RunView) -> Plan | None:
    # Verdicts show that there was a plan, so it is named if it is missing.
    key = run.plan_key or (run.summary_key and f"nights/{run.target}/{run.night}/{run.id}.json")
    return if_intact(partial(read_record, snapshot, key, Plan)) if key else None


def summary_of(snapshot: Snapshot, summary: Summary) -> pa.Table | None:
    return if_intact(partial(read_summary, snapshot, summary))


def run_id(key: str) -> str:
    return PurePosixPath(key).name.partition(".")[0]


def _pick(
    choose: Callable[[list[dt.date]], dt.date],
    snapshot: Snapshot,
    target: str,
    *spans: tuple[dt.date, dt.date],
) -> dt.date | None:
    """From the first span that holds a night."""
    found = next(filter(None, (stored_nights(snapshot, target, *span) for span in spans)), None)
    return choose(found) if found else None


def _catalogue(
    snapshot: Snapshot, target: str, first: dt.date, last: dt.date
) -> dict[dt.date, dict[str, dict[str, str]]]:
    """Keys by night, run and prefix. Of a run's setbacks, the last one is kept."""
    found: dict[dt.date, dict[str, dict[str, str]]] = defaultdict(lambda: defaultdict(dict))
    judged = ((each.key, each.night) for each in summaries(snapshot, target, first, last))
    for key, night in (
        *plan_keys(snapshot, target, first, last),
        *judged,
        *setback_keys(snapshot, target, first, last),
    ):
        if re.fullmatch("[0-9a-f]{16}", run_id(key)):
            found[night][run_id(key)][key.partition("/")[0]] = key
    return found


def _run(snapshot: Snapshot, target: str, night: dt.date, name: str, keys: dict[str, str]) -> RunView:
    key = keys.get("verdicts")
    table = summary_of(snapshot, Summary(key, target, night)) if key else None
    setback = standing_setback(snapshot, [keys["setbacks"]] if "setbacks" in keys else [])
    return RunView(target, night, name, keys.get("nights"), key, table, setback)

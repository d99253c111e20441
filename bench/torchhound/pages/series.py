"""A case's history on one target."""

import datetime as dt
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

import pyarrow as pa
from pyarrow.compute import field

from torchhound.formats.imported_history import ImportedHistory
from torchhound.incidents.model import Incident
from torchhound.judge.changes import change_points
from torchhound.judge.rows import Row
from torchhound.judge.table import is_among, to_rows, tuples
from torchhound.nights.history import runs_by_night
from torchhound.pages.incidents import stored_incidents
from torchhound.pages.paths import NoPageError, case_digest, unslug
from torchhound.pages.read_ahead import list_incidents, list_recent_nights
from torchhound.pages.runs import last_summaries, night_before, run_id
from torchhound.records.metrics import METRICS
from torchhound.report.incidents import IncidentStatus, read_statuses
from torchhound.store.months import read_months, series_rows
from torchhound.store.snapshot import Snapshot
from torchhound.store.verdicts import Summary, intact_summaries

# The longest chart that the page offers. Each chart searches these days, so all show the same change points.
_SEARCHED_DAYS = 365


@dataclass(frozen=True)
class Point:
    run_id: str
    row: Row
    is_main_run: bool
    step: float | None = None
    """At a change point, the ratio of the level after it to the level before it."""

    @property
    def series(self) -> str:
        """Values are comparable only while this stays the same."""
        return f"{self.row.machine_class}, case version {self.row.verdict.definition[:6]}"


@dataclass(frozen=True)
class History:
    metric: str
    points: Sequence[Point]
    """Oldest first."""
    incidents: Sequence[Incident]
    is_count: bool = False
    """A count has values, but no verdicts."""
    imported: Sequence[ImportedHistory] = ()
    """Other tools' measurements of the same metric, which are drawn beside the nights."""

    @property
    def is_secondary(self) -> bool:
        return self.metric in METRICS and METRICS[self.metric].secondary_to is not None

    @property
    def is_constant(self) -> bool:
        return len({point.row.verdict.treatment for point in self.points}) == 1


@dataclass(frozen=True)
class SeriesView:
    target: str
    case: str
    days: int
    histories: Sequence[History]
    incidents: Sequence[IncidentStatus]
    imported_from: Sequence[str] = ()
    """Every source from which a case of this name was imported."""


def read_series(snapshot: Snapshot, target: str, case_slug: str, days: int) -> SeriesView:
    searched_days = max(days, _SEARCHED_DAYS)
    list_incidents(snapshot)
    list_recent_nights(snapshot, searched_days, [target])
    wanted = last_summaries(snapshot, target, searched_days)
    tables = _tables(snapshot, wanted, case_slug)
    incidents = [each for each in stored_incidents(snapshot) if each.target == target]
    names = (name for table in tables for name in table["case"].unique().to_pylist())
    case = unslug(case_slug, chain(names, (name for incident in incidents for name in incident.cases)))
    if case is None:
        raise NoPageError(f"No case {case_slug} was measured on {target} in its last {searched_days} days.")
    by_run, points = defaultdict(list), defaultdict(list)
    for own in (table.filter(field("case") == case) for table in tables):
        for row, (key,) in zip(to_rows(own), tuples(own, "summary"), strict=True):
            by_run[key].append(row)
    for runs in runs_by_night(snapshot, wanted):
        run = next((each for each in runs if each.key in by_run), runs[0])
        for row in by_run.get(run.key, ()):
            points[row.verdict.metric].append(Point(run_id(run.key), row, is_main_run=run == runs[0]))
    newest = night_before(snapshot, target) or dt.date.max
    shown = {
        metric: recent
        for metric, each in points.items()
        if (recent := [one for one in _with_steps(each) if (newest - one.row.night).days < days])
    }
    histories = [
        History(metric, each, [one for one in incidents if (case, metric) in one.series])
        for metric, each in sorted(
            shown.items(), key=lambda item: (item[1][-1].row.verdict.kind == "memory", item[0])
        )
    ]
    histories += _count_histories(sorted(chain(*shown.values()), key=lambda point: point.row.night))
    statuses = read_statuses(snapshot, (each for each in incidents if case in each.cases))
    return SeriesView(target, case, days, histories, statuses)


def _tables(snapshot: Snapshot, wanted: Sequence[Summary], case_slug: str) -> list[pa.Table]:
    """Tables that hold all the case's verdicts, and those of some other cases."""
    missing, tables = {each.key: each for each in wanted}, []
    for keys, part in read_months(snapshot, wanted, case_digest(case_slug)):
        covered = [key for key in keys if missing.pop(key, None)]
        tables.append(part.filter(is_among("summary", covered)))
    rest = intact_summaries(snapshot, missing.values())
    return tables + [series_rows(each.key, table) for each, table in rest]


def _count_histories(points: Sequence[Point]) -> list[History]:
    by_count = defaultdict(list)
    for point in points:
        for each in point.row.verdict.counts:
            values = replace(point.row.verdict, verdict="unchanged", treatment=each.treatment, unit=each.unit)
            by_count[each.count].append(replace(point, row=replace(point.row, verdict=values), step=None))
    return [History(count, its_points, (), is_count=True) for count, its_points in by_count.items()]


def _with_steps(points: Sequence[Point]) -> list[Point]:
    series = defaultdict(list)
    for point in points:
        if point.row.verdict.treatment is not None:
            series[point.series].append((point.row.night, point.row.verdict.treatment))
    steps = {
        values[position][0]: ratio
        for values in series.values()
        for position, ratio in change_points([value for _, value in values])
    }
    return [replace(point, step=steps.get(point.row.night)) for point in points]

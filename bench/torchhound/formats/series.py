"""Groups imported measurements into series. A point's series and time depend only on its own record."""

import datetime as dt
import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import pandas as pd

from torchhound.formats import asv
from torchhound.formats.imported import StoredRun, intact_runs
from torchhound.records.quantities import usual_unit, without_unit
from torchhound.records.runs import Measurement, ToolRun
from torchhound.store import Store

log = logging.getLogger(__name__)


class ImportedSeries(NamedTuple):
    tool: str
    suite: str
    case: str
    metric: str
    variant: str
    subject: str
    device: str
    unit: str

    @property
    def source(self) -> str:
        """Where it was measured, in words. All the series of one machine and suite share it."""
        words = dict.fromkeys(filter(None, (self.tool, self.suite, self.subject)))
        return " ".join(words) + (f" on {self.device}" if self.device else "")

    @property
    def name(self) -> str:
        stated = f"in {self.unit}" if self.unit else "with no unit"
        unit = "" if self.unit == usual_unit(self.metric) else stated
        words = self.suite, self.subject, self.case, self.metric, self.variant and f"[{self.variant}]", unit
        return " ".join(filter(None, (*words, self.device and f"({self.device})")))


class ImportedPoint(NamedTuple):
    time: dt.datetime
    stamp: str
    value: float | None
    scale: float
    commit: str
    """Empty if the run names none."""
    version: str
    failure: str
    run: str


Points = dict[ImportedSeries, list[ImportedPoint]]


def imported_history(store: Store) -> pd.DataFrame:
    """The columns series, index, value and commit. A failure has no value. Output checks are left out."""
    rows: list[tuple[str, dt.datetime, float | None, str]] = []
    for series, points in series_points(intact_runs(store)).items():
        name = series.name
        rows += [(name, point.time, point.value, point.commit) for point in distinct_points(series, points)]
    table = pd.DataFrame(rows, columns=["series", "index", "value", "commit"])
    return table.astype({"index": "datetime64[us]", "value": float})


def series_points(runs: Iterable[tuple[StoredRun, ToolRun]]) -> Points:
    """Every measurement of the runs, by series. `distinct_points` removes those that others replace."""
    whole: Points = defaultdict(list)
    partial: Points = defaultdict(list)
    for entry, run in runs:
        for series, point in _points(run, entry):
            (partial if entry.is_partial else whole)[series].append(point)
    _join_partial_series(partial, whole)
    return whole


def series_of(run: ToolRun, each: Measurement) -> ImportedSeries:
    suite = run.name if each.suite is None else each.suite
    device = run.device if each.device is None else each.device
    return ImportedSeries(
        run.tool, suite, each.plain_case, each.metric, each.variant, run.subject, device, each.quantity.unit
    )


def continues(series: ImportedSeries, partial: ImportedSeries) -> bool:
    """Whether `series` could be the series `partial`, of which the first release stored less."""
    if series[:5] != partial[:5] or series.subject.partition("[")[0].strip() != partial.subject:
        return False
    if partial.tool != "v3":
        return (series.device, series.unit) == (partial.device, partial.unit)
    devices = set(partial.device.split(", ")) - {""}
    return devices <= set(series.device.split(", ")) and partial.unit in (series.unit, "", "items/s")


def _points(run: ToolRun, entry: StoredRun) -> Iterator[tuple[ImportedSeries, ImportedPoint]]:
    named = [(series_of(run, each), each) for each in run.measurements if each.metric != "output"]
    names = defaultdict(set)
    if run.tool not in ("v3", asv.TOOL):  # their names differ only where their series do
        for series, each in named:
            names[series].add(without_unit(each.name))
    for series, each in named:
        time = each.time or run.time
        assert time
        own = series._replace(variant=each.name) if len(names.get(series, ())) > 1 else series
        build = run.commit or "", run.version or ""
        measured = time.replace(tzinfo=None), entry.stamp, each.value, each.quantity.scale
        yield own, ImportedPoint(*measured, *build, each.failure, entry.id)


def _join_partial_series(partial: Points, whole: Points) -> None:
    """Put each partly known series in front of the one that continues it, unless several might."""
    same_name = defaultdict(list)
    for series in whole:
        same_name[series[:5]].append(series)
    successors = {}
    for old in partial:
        found = [series for series in same_name[old[:5]] if continues(series, old)]
        # A configuration that first appears in later runs cannot be the old one.
        first_times = sorted({point.time for series in found for point in whole[series]})[:2]
        first = [series for series in found if any(point.time in first_times for point in whole[series])]
        successors[old] = [old] if old in found else first
    scales = {
        new[0]: min(whole[new[0]], key=lambda point: point.time).scale for new in successors.values() if new
    }
    for old, found in successors.items():
        new = found[0] if len(found) == 1 else old
        scale = 1 if new.unit == old.unit else scales[new]  # the unit was stated, but not understood
        whole[new] += [point._replace(value=point.value and point.value * scale) for point in partial[old]]
    if unclear := [old.name for old, found in successors.items() if len(found) > 1]:
        log.warning(
            "An earlier release imported %s without the Python version or options, and later runs differ in "
            "those. The earlier runs are a series of their own until you import their files again.",
            unclear[0] + (f" and {len(unclear) - 1} more series" if unclear[1:] else ""),
        )


def distinct_points(series: ImportedSeries, points: Sequence[ImportedPoint]) -> Iterator[ImportedPoint]:
    if series.tool == "v3":  # a file that grows is imported with its earlier records again
        yield from {(point.time, point.value): point for point in points if point.stamp}.values()
        yield from (point for point in points if not point.stamp)
        return
    if series.tool == asv.TOOL:  # as in asv, measuring a commit again replaces its value
        latest = {point.commit: point for point in sorted(points, key=lambda point: point.stamp)}
        points = [point._replace(stamp=f"{point.stamp}{commit}") for commit, point in latest.items()]
    # Rebased commits share their time, and so do repeated runs. A microsecond keeps each a point of its own.
    stamps = defaultdict(set)
    for point in points:
        stamps[point.time].add(point.stamp)
    ranks = {time: {stamp: rank for rank, stamp in enumerate(sorted(each))} for time, each in stamps.items()}
    for point in points:
        rank = ranks[point.time][point.stamp]
        yield point._replace(time=point.time + dt.timedelta(microseconds=rank)) if rank else point

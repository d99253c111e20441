"""One imported series in time order, with its change points."""

import datetime as dt
import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from statistics import median

from torchhound.formats.series import ImportedPoint, ImportedSeries, distinct_points
from torchhound.judge.changes import change_points


@dataclass(frozen=True)
class ImportedHistory:
    series: ImportedSeries
    points: Sequence[ImportedPoint]
    """Oldest first, and one for each time. Times are in UTC."""
    changes: dict[int, float | None]
    """By the position of the first point after each change: the ratio of the levels around it."""

    @property
    def last_time(self) -> dt.datetime:
        return self.points[-1].time

    @cached_property
    def values(self) -> dict[int, float]:
        """By position, without the runs that failed."""
        return {at: point.value for at, point in enumerate(self.points) if point.value is not None}

    def before(self, position: int) -> ImportedPoint:
        """The last point with a value before a change."""
        return self.points[max(at for at in self.values if at < position)]

    def since(self, day: dt.date) -> "ImportedHistory":
        """The points from this day on, with the change points that the whole series has there."""
        start = bisect_left(self.points, day, key=lambda point: point.time.date())
        changes = {at - start: ratio for at, ratio in self.changes.items() if at >= start}
        return ImportedHistory(self.series, self.points[start:], changes)


def history_of(series: ImportedSeries, points: Sequence[ImportedPoint]) -> ImportedHistory:
    """As in `torchhound changes`, several values at one time are one point, their median."""
    ordered = sorted(distinct_points(series, points), key=lambda point: (point.time, point.run))
    merged = [_merged(list(same)) for _, same in groupby(ordered, lambda point: point.time)]
    values = [math.nan if point.value is None else point.value for point in merged]
    return ImportedHistory(series, merged, dict(change_points(values)))


def _merged(points: Sequence[ImportedPoint]) -> ImportedPoint:
    if len(points) == 1 or not (values := [point.value for point in points if point.value is not None]):
        return points[-1]
    return points[-1]._replace(value=median(values), failure="")

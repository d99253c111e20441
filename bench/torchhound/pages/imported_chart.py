"""Draws imported series: on their own, and beside the nights of the same case."""

import datetime as dt
import math
from collections.abc import Callable, Iterator
from itertools import pairwise

from markupsafe import Markup

from torchhound.formats.imported_history import ImportedHistory
from torchhound.formats.series import ImportedPoint
from torchhound.pages.axes import value_levels, value_range
from torchhound.pages.svg import LINE_HEIGHT, Scale, chart, cross, dot, label, line
from torchhound.report.phrases import change, quantity

_MOST_DRAWN, _MOST_DOTS, _MOST_FAILURES, _MOST_LABELS, _DATES = 300, 150, 100, 3, 5


def imported_plot(history: ImportedHistory) -> Markup:
    """Runs are evenly spaced, as in asv, because commits come in bursts."""
    points, changes = history.points, history.changes
    if len(values := history.values) < 2:
        return Markup()
    # Each label has a line of its own above the chart, so that none covers another.
    largest = sorted(changes, key=lambda at: -abs(math.log(ratio)) if (ratio := changes[at]) else -math.inf)
    top = 6 + LINE_HEIGHT * len(largest[:_MOST_LABELS])
    bottom, x = top + 170, Scale(-0.5, len(points) - 0.5, 1, 99)
    y = Scale(*value_range(list(values.values())), bottom, top)
    is_short = points[-1].time - points[0].time < dt.timedelta(days=_DATES)

    def labels() -> Iterator[Markup]:
        for number, at in enumerate(largest[:_MOST_LABELS]):
            yield label(x(at), 8 + LINE_HEIGHT * number, change_words(changes[at], history.series.metric))
        dated = sorted({round(number * (len(points) - 1) / (_DATES - 1)) for number in range(_DATES)})
        for at in dated:
            time = f"{points[at].time:%Y-%m-%d}" + (f" {points[at].time:%H:%M}" if is_short else "")
            yield label(x(at), bottom + LINE_HEIGHT, time, "" if at in (0, dated[-1]) else "if-wide")

    marks = (*imported_marks(history, x, y, "accent"), *labels())
    return chart(marks, bottom + 24, value_levels(y, history.series.unit))


def imported_marks(
    history: ImportedHistory, x: Callable[[int], float], y: Scale, tone: str
) -> Iterator[Markup]:
    """`x` places a point by its position in the series."""
    points, values, unit = history.points, history.values, history.series.unit
    for at, ratio in history.changes.items():
        size = change_words(ratio, history.series.metric)
        yield line(x(at), y.end, x(at), y.start, "dashed dim", f"From {_run_name(points[at])}: {size}")
    for one, other in pairwise(_extremes(values)):
        yield line(x(one), y(values[one]), x(other), y(values[other]), f"trend {tone}")
    for at in values if len(values) <= _MOST_DOTS else (*history.changes, max(values)):
        words = f"{_run_name(points[at])}: {quantity(values[at], unit)}"
        yield dot(x(at), y(values[at]), tone, words, 3.5 if len(values) < 50 else 2.5)
    failed = [at for at in range(len(points)) if at not in values]
    for at in failed[:: -math.ceil(len(failed) / _MOST_FAILURES) or 1]:
        yield cross(x(at), y.start, "bad", f"{_run_name(points[at])}: failed")


def change_words(ratio: float | None, metric: str) -> str:
    return change(ratio, None, None, metric) or ("to zero" if ratio == 0 else "from or through zero")


def _run_name(point: ImportedPoint) -> str:
    return ", ".join(filter(None, (f"{point.time:%Y-%m-%d %H:%M}", point.commit[:12] or point.version)))


def _extremes(values: dict[int, float]) -> list[int]:
    """The positions to join. A long series keeps the lowest and highest of each stretch."""
    positions = list(values)
    size = math.ceil(2 * len(positions) / _MOST_DRAWN) or 1
    stretches = [positions[start : start + size] for start in range(0, len(positions), size)]
    picked = {pick(each, key=values.__getitem__) for each in stretches for pick in (min, max)}
    return sorted({*picked, *positions[:1], *positions[-1:]})

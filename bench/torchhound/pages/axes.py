"""Chooses the range and the ticks of a chart's axis. Ticks are worded as the tables word their values."""

import datetime as dt
import math
from collections.abc import Iterable, Sequence
from itertools import count, takewhile

from torchhound.pages.svg import Scale
from torchhound.report.phrases import quantity, unit_size

_MOST_TICKS = 5
# Without a margin, a steady series would fill the chart and look jumpy.
_LEAST_MARGIN = 0.06


def value_range(values: Sequence[float]) -> tuple[float, float]:
    low, high = min(values), max(values)
    margin = max(_LEAST_MARGIN * max(abs(low), abs(high)), 0.08 * (high - low)) or 1
    return max(low - margin, 0) if low >= 0 else low - margin, high + margin


def value_ticks(low: float, high: float, unit: str) -> dict[float, str]:
    """Round values in the unit that the tables use at this size, such as 400 MiB and 500 MiB."""
    size = unit_size(max(abs(low), abs(high)), unit)[0]
    least = (high - low) / size / _MOST_TICKS
    power = 10 ** math.floor(math.log10(least))
    step = size * next(each * power for each in (1, 2, 5, 10) if each * power >= least)
    ticks = (
        float(f"{each * step:.12g}") for each in range(math.ceil(low / step), math.floor(high / step) + 1)
    )
    return {tick: quantity(tick, unit) if tick else "0" for tick in ticks}


def value_levels(y: Scale, unit: str) -> dict[float, str]:
    """The labels of a vertical axis, by their height."""
    # A long unit is in the heading, and would leave no room for the chart.
    suffix = "" if unit in ("s", "B") else f" {unit}"
    return {y(value): text.removesuffix(suffix) for value, text in value_ticks(y.low, y.high, unit).items()}


def harm_range(harms: Iterable[float]) -> tuple[float, float]:
    """Fits these log ratios, and always includes no change."""
    known = [0.0, *harms]
    margin = max(_LEAST_MARGIN, 0.15 * (max(known) - min(known)))
    return min(known) - margin, max(known) + margin


def harm_ticks(low: float, high: float) -> dict[float, str]:
    """Round factors on both sides of no change, by their log. A table also writes 0.8 as 1.25× faster."""
    ladders = (
        *([1 + step * rung for rung in range(1, _MOST_TICKS + 1)] for step in (0.02, 0.05, 0.1, 0.2, 0.5)),
        [1.5, 2, 3, 5, 10],
        *([base**rung for rung in range(1, _MOST_TICKS + 1)] for base in (2, 3, 10, 100, 1e4, 1e8)),
    )
    ticks = {}
    for factors in ladders:
        both_sides = {sign * math.log(each): f"{each:,.9g}×" for each in factors for sign in (-1, 1)}
        ticks = {harm: text for harm, text in both_sides.items() if low <= harm <= high}
        if len(ticks) < _MOST_TICKS:
            break
    return ticks | {0.0: "same"}


def date_ticks(first: dt.date, last: dt.date) -> list[dt.date]:
    """Evenly spaced, and counted back from `last`, so that the newest night always has one."""
    step = math.ceil(((last - first).days + 1) / 7)
    step = step if step < 5 else 7 * math.ceil(step / 7)
    return list(takewhile(lambda day: day >= first, (last - dt.timedelta(step * each) for each in count())))

"""Finds the points at which a series moved to a new level. docs/statistics.md explains the method."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter1d, median_filter

Floats = NDArray[np.float64]

_WINDOW = 7
_SHORTEST_LEVEL = _WINDOW // 2 + 1  # the running median erases anything shorter
FEWEST_POINTS = 2 * _SHORTEST_LEVEL
_CLIP_SIGMAS = 2.5
_BLOCK = 8
_PERSISTENCE = 4.0  # caps σ, which steps close together would inflate; enough for an autocorrelation of 0.8
_PENALTY = 3.0
_RANK_Z = 4.0
_SHIFT_SIGMAS = 1.0
_SMALLEST_SHIFT = 0.01
_CLEAR_GAP = 8.0
_QUIETEST = _SMALLEST_SHIFT / 10  # stands in for σ where a series has no noise
_MAD_TO_SIGMA = 1.4826


@dataclass(frozen=True)
class Change:
    series: str
    index: Hashable
    """The `index` of the first point after the change: a number or a date."""
    ratio: float | None
    """The level after over the level before, unless that is zero or of the other sign."""


def find_changes(history: pd.DataFrame) -> list[Change]:
    """The changes in a table of series, index and value, ordered by series and index.

    Rows may come in any order. Several values at one index are one point, their median.
    """
    values = history["value"].astype(float)
    measured = history.assign(value=values)[np.isfinite(values)]
    points = measured.groupby(["series", "index"], observed=True)["value"].median().reset_index("index")
    indexes, levels = points["index"], points["value"].to_numpy()
    return [
        Change(str(series), indexes.iloc[[rows[position]]].item(), ratio)
        for series, rows in points.groupby("series", observed=True).indices.items()
        for position, ratio in change_points(levels[rows])
    ]


def change_points(values: Sequence[float] | Floats) -> list[tuple[int, float | None]]:
    """The position of the first point after each change, with the ratio of the levels around it."""
    everything = np.asarray(values, dtype=float)
    positions = _measured(everything)
    measured = everything[positions]
    if len(measured) < FEWEST_POINTS or measured.min() == measured.max():
        return []
    cuts = _cuts(_relative(measured))
    levels = [_median(part) for part in np.split(measured, cuts)]
    return [(int(positions[cut]), _ratio(*pair)) for cut, pair in zip(cuts, pairwise(levels), strict=True)]


def _measured(values: Floats) -> NDArray[np.intp]:
    """Positions that hold a measurement. A stray zero or -1 among positive values is a failed run."""
    finite = np.flatnonzero(np.isfinite(values))
    positive = values[finite] > 0
    if positive.all():
        return finite
    stray = positive.mean() > 0.75 and maximum_filter1d(positive, _WINDOW).all()
    return finite[positive] if stray else finite


def _relative(values: Floats) -> Floats:
    """A scale without a unit, on which 0.01 is about 1%."""
    if values.min() > 0:
        scaled: Floats = np.log(values) - math.log(values[0])
    else:
        sizes = np.abs(values)
        scaled = values / max(_median(sizes[sizes > 0]), sizes.max() * 1e-6)
    # Rounding error must not break ties, or the ranks would depend on the unit.
    return scaled.round(9)


def _cuts(points: Floats) -> list[int]:
    from ruptures import KernelCPD  # it takes over a second to import, and most callers never get here

    trend = median_filter(points, _WINDOW, mode="mirror")
    jitter = _sigma(points, block=1)
    clipped = points.clip(trend - _CLIP_SIGMAS * jitter, trend + _CLIP_SIGMAS * jitter)
    sigma = min(_sigma(clipped, block=min(_BLOCK, len(points) // 8)), _PERSISTENCE * jitter)
    search = KernelCPD(kernel="linear", min_size=2).fit((clipped - clipped.mean()) / sigma)
    candidates = [int(end) for end in search.predict(pen=_PENALTY * math.log(len(points)))[:-1]]
    return _prune(points, candidates, max(_SHIFT_SIGMAS * sigma, _SMALLEST_SHIFT))


def _sigma(points: Floats, block: int) -> float:
    """The noise per point, from the differences of adjacent block means.

    A step spoils only a few differences. Longer blocks take in noise that lasts for several points.
    """
    means = np.convolve(points, np.ones(block) / block, mode="valid")
    differences = means[block:] - means[:-block]
    deviation = _median(np.abs(differences - _median(differences)))
    return max(_MAD_TO_SIGMA * deviation * math.sqrt(block / 2), _QUIETEST)


def _prune(points: Floats, cuts: list[int], smallest: float) -> list[int]:
    """Drop the weakest cut, and test its neighbours again, until every cut that remains is strong enough."""
    edges = [0, *cuts, len(points)]

    def strength(cut: int) -> float:
        return _strength(points, edges[cut : cut + 3], smallest)

    strengths = [strength(cut) for cut in range(len(cuts))]
    while strengths and min(strengths) < 1:
        weakest = strengths.index(min(strengths))
        del strengths[weakest], edges[weakest + 1]
        for neighbour in range(max(weakest - 1, 0), min(weakest + 1, len(strengths))):
            strengths[neighbour] = strength(neighbour)
    return edges[1:-1]


def _strength(points: Floats, edges: list[int], smallest: float) -> float:
    """At least 1 if the difference between two adjacent levels is both real and big enough to care about."""
    before, after = (points[start:end] for start, end in pairwise(edges))
    real = _rank_z(before, after) / _RANK_Z
    if real < 1 and all(_lasts(start, end, len(points)) for start, end in pairwise(edges)):
        real = max(real, _gap(_core(before), _core(after)) / _CLEAR_GAP)
    return min(real, abs(_median(after) - _median(before)) / smallest)


def _lasts(start: int, end: int, length: int) -> bool:
    """A few odd points inside a series are a burst. At either end, they may be part of a level."""
    return end - start >= (_SHORTEST_LEVEL if start == 0 or end == length else _WINDOW)


def _rank_z(before: Floats, after: Floats) -> float:
    """Mann and Whitney's z. SciPy's takes longer than the rest of the method together."""
    ordered = np.sort(before)
    wins = (ordered.searchsorted(after, "left") + ordered.searchsorted(after, "right")).sum() / 2
    contests = len(before) * len(after)
    return float(abs(wins - contests / 2)) / math.sqrt(contests * (len(before) + len(after) + 1) / 12)


def _gap(before: Floats, after: Floats) -> float:
    """The empty space between two levels, in units of their scatter.

    A rank test cannot confirm a level of a few points, however far it lies from its neighbour.
    """
    gap = max(after.min() - before.max(), before.min() - after.max())
    if gap <= 0:
        return 0.0
    return float(gap / max(before.std(), after.std(), _QUIETEST))


def _core(points: Floats) -> Floats:
    """Without the top and bottom sixth, so that one spike cannot close a gap."""
    trim = len(points) // 6
    return np.sort(points)[trim : len(points) - trim]


def _ratio(before: float, after: float) -> float | None:
    ratio = after / before if before else math.nan
    return abs(ratio) if 0 <= ratio < math.inf else None


def _median(values: Floats) -> float:
    """Several times as fast as `np.median` on arrays this short."""
    ordered = np.sort(values)
    return float(ordered[(len(values) - 1) // 2] / 2 + ordered[len(values) // 2] / 2)

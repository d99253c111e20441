"""The search rules of three other bisectors, rewritten for the simulated world.

Each returns the (good, bad) ranges that it blames. All three step around commits that do not build.
"""

import math
import statistics
from collections import defaultdict
from functools import cache

import numpy as np
from scipy.special import kolmogorov, ndtr

from tests.scorecard.bisection_world import World

TORCHBENCH_THRESHOLD = 1.07
ASV_REPEATS = 10
PINPOINT_BATCH = 10
PINPOINT_MOST = 160
PINPOINT_ALPHA = 0.01
PINPOINT_POWER_SCORE = 2.33
DEVIATIONS_PER_IQR = 1.349


def torchbench(world: World) -> list[tuple[int, int]]:
    """One measurement a commit. Every range whose ends differ by the threshold is halved."""
    value = cache(world.measure)
    return _halve(world, lambda good, bad: value(bad) / value(good) >= TORCHBENCH_THRESHOLD)


def asv_find(world: World) -> list[tuple[int, int]]:
    """The median of ten a commit. It follows the half with the larger rise, however small."""
    value = cache(lambda position: statistics.median(world.measure(position) for _ in range(ASV_REPEATS)))
    good, bad = _ends(world)
    while (middle := _middle(world, good, bad)) is not None:
        left = value(middle) - value(good) >= value(bad) - value(middle)
        good, bad = (good, middle) if left else (middle, bad)
    return [(good, bad)]


def pinpoint(world: World) -> list[tuple[int, int]]:
    """Rank tests on batches of ten, until two commits differ or a change of the alert's size would show.

    It is told the size of the planted steps. Its table of upper thresholds is approximated by a normal
    power calculation, and only the differences that are slowdowns count as blame.
    """
    samples = defaultdict(list)
    magnitude = max(world.steps.values(), default=1.0) - 1

    def differ(good, bad):
        arms = samples[good], samples[bad]
        while (decision := _compare(*arms, magnitude)) is None:
            fewer = min(good, bad, key=lambda position: len(samples[position]))
            samples[fewer] += [world.measure(fewer) for _ in range(PINPOINT_BATCH)]
        return decision

    return [(a, b) for a, b in _halve(world, differ) if np.median(samples[b]) > np.median(samples[a])]


def _compare(first, second, magnitude):
    if not first or not second:
        return None
    a, b = np.sort(first), np.sort(second)
    p_value = _rank_p_value(a, b)
    if p_value <= PINPOINT_ALPHA:
        return True
    spread = max(x[3 * len(x) // 4] - x[len(x) // 4] for x in (a, b))
    shift = DEVIATIONS_PER_IQR * (magnitude / spread if magnitude else 1.0)
    count = (len(a) + len(b)) // 2
    upper = 2 * ndtr(min(0.0, PINPOINT_POWER_SCORE - shift * math.sqrt(count / 2)))
    return False if p_value > upper or count >= PINPOINT_MOST else None


def _rank_p_value(a, b):
    """The smaller of the asymptotic Mann-Whitney and Kolmogorov-Smirnov p-values of two sorted samples."""
    m, n = len(a), len(b)
    score = abs(np.searchsorted(a, b).sum() - m * n / 2) / math.sqrt(m * n * (m + n + 1) / 12)
    both = np.concatenate([a, b])
    distance = np.abs(np.searchsorted(a, both, "right") / m - np.searchsorted(b, both, "right") / n).max()
    return min(2 * ndtr(-score), kolmogorov(distance * math.sqrt(m * n / (m + n))))


def _halve(world, differ):
    pending, found = [_ends(world)], []
    while pending:
        good, bad = pending.pop()
        if not differ(good, bad):
            continue
        if (middle := _middle(world, good, bad)) is None:
            found.append((good, bad))
        else:
            pending += [(good, middle), (middle, bad)]
    return found


def _ends(world):
    return tuple(position for position in (0, world.size - 1) if world.build(position))


def _middle(world, good, bad):
    nearest_first = sorted(range(good + 1, bad), key=lambda position: abs(2 * position - good - bad))
    return next(filter(world.build, nearest_first), None)

"""Tests that stay valid when looked at after every observation. docs/statistics.md has the derivation."""

import math
from collections.abc import Sequence
from functools import lru_cache

from scipy.optimize import brentq
from scipy.special import stdtr

# (Scale, weight) of half-normal priors on the effect, in standard deviations. The wide ones let a change
# that dwarfs its noise be decided in a few pairs.
_EFFECT_PRIOR = ((1, 1 / 2), (4, 1 / 4), (16, 1 / 8), (64, 1 / 16), (256, 1 / 16))

# The share of one-sided failures that fall on the worse arm, if it is worse.
_SHARE_PRIOR = (0.8, 1.0)

_LARGEST_LOG = 600.0


def t_evidence(t: float, n: int) -> float:
    """The e-value against "the mean is at most zero", from the t statistic of `n` observations."""
    if n < 2 or t <= 0:
        return 0.0
    return _evidence_at(t / math.hypot(t, math.sqrt(n - 1)), n)


@lru_cache(maxsize=4096)
def critical_t(n: int, evidence: float) -> float:
    """The t statistic at which `n` observations reach an e-value over 1. Infinite if they are too few."""
    if n < 2 or _evidence_at(1.0, n) <= evidence:
        return math.inf
    cosine: float = brentq(lambda cosine: math.log(_evidence_at(cosine, n) / evidence), 0.0, 1.0, xtol=1e-15)
    return cosine * math.sqrt((n - 1) / (1 - cosine**2))


def _evidence_at(cosine: float, n: int) -> float:
    """`cosine` is sum(x) / sqrt(n * sum(x²)), which unlike t stays finite when the variance is zero."""
    total = 0.0
    for scale, weight in _EFFECT_PRIOR:
        spread = 1 + n * scale**2
        explained = cosine**2 * (1 - 1 / spread)
        log_two_sided = -(math.log(spread) + n * math.log1p(-explained)) / 2
        positive = float(stdtr(n, math.sqrt(n * explained / (1 - explained))))
        total += weight * 2 * positive * math.exp(min(log_two_sided, _LARGEST_LOG))
    return total


def sign_evidence(heads: int, tails: int) -> float:
    """The e-value against "heads is no likelier than tails"."""
    total = 0.0
    for share in _SHARE_PRIOR:
        if share < 1 or not tails:
            log_ratio = heads * math.log(2 * share) + (tails * math.log(2 - 2 * share) if tails else 0)
            total += math.exp(min(log_ratio, _LARGEST_LOG))
    return total / len(_SHARE_PRIOR)


def discovery_threshold(evidence: Sequence[float], tests: int, rate: float) -> float:
    """The e-value that e-BH asks of a discovery. Tests that `evidence` leaves out count as having none.

    Where tests have weights, each e-value is multiplied by its weight, and `tests` is the sum of the weights.
    """
    tests = max(tests, 1)
    ranked = enumerate(sorted(evidence, reverse=True), start=1)
    found = max((rank for rank, value in ranked if value >= tests / (rate * rank)), default=1)
    return tests / (rate * found)

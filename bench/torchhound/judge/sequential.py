"""Statistical tests that stay valid when they are checked after every observation.

docs/statistics.md has the derivation. Every job and most tasks import this module, so it avoids scipy, which
is slow to import.
"""

import math
from collections.abc import Sequence
from functools import lru_cache

# (Scale, weight) of half-normal priors on the effect, in standard deviations. The wide ones let a change
# that is far larger than its noise be decided in a few pairs.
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
    low, high = 0.0, 1.0
    while high - low > 1e-15:
        cosine = (low + high) / 2
        low, high = (cosine, high) if _evidence_at(cosine, n) < evidence else (low, cosine)
    return cosine * math.sqrt((n - 1) / (1 - cosine**2))


def _evidence_at(cosine: float, n: int) -> float:
    """`cosine` is sum(x) / sqrt(n * sum(x²)), which unlike t stays finite when the variance is zero."""
    total = 0.0
    for scale, weight in _EFFECT_PRIOR:
        spread = 1 + n * scale**2
        explained = cosine**2 * (1 - 1 / spread)
        log_two_sided = -(math.log(spread) + n * math.log1p(-explained)) / 2
        positive = _student_cdf(explained, n)
        total += weight * 2 * positive * math.exp(min(log_two_sided, _LARGEST_LOG))
    return total


def _student_cdf(explained: float, n: int) -> float:
    """The CDF of Student's t with `n` degrees of freedom, at the t ≥ 0 for which t² / (n + t²) = `explained`.

    For a whole `n` it is a sum of n / 2 terms.
    """
    is_odd, sine = n % 2, math.sqrt(explained)
    total, term = 0.0, math.sqrt(1 - explained) if is_odd else 1.0
    for power in range(is_odd, n - 1, 2):
        total += term
        term *= (1 - explained) * (power + 1) / (power + 2)
    return 0.5 + ((math.asin(sine) + sine * total) / math.pi if is_odd else sine * total / 2)


def sign_evidence(heads: int, tails: int) -> float:
    """The e-value against "heads is no likelier than tails"."""
    total = 0.0
    for share in _SHARE_PRIOR:
        if share < 1 or not tails:
            log_ratio = heads * math.log(2 * share) + (tails * math.log(2 - 2 * share) if tails else 0)
            total += math.exp(min(log_ratio, _LARGEST_LOG))
    return total / len(_SHARE_PRIOR)


def discovery_threshold(evidence: Sequence[float], tests: int, rate: float) -> float:
    """The e-value that a discovery needs under e-BH. Tests missing from `evidence` count as 0.

    Where tests have weights, each e-value is multiplied by its weight, and `tests` is the sum of the weights.
    """
    tests = max(tests, 1)
    ranked = enumerate(sorted(evidence, reverse=True), start=1)
    found = max((rank for rank, value in ranked if value >= tests / (rate * rank)), default=1)
    return tests / (rate * found)

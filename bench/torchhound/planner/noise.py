"""Means and noise of log ratios, with spikes clipped."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

# Replaces the infinite log ratio of a value of zero.
LARGEST_HARM = 50.0
# The upper quartile of |x - y| for unit normals. The median would be zero for values that take two levels.
QUARTILE_OF_DIFFERENCES = 1.627
CLIP_DEVIATIONS = 2.5
# Clipped values understate the error of their mean, so their deviation is multiplied by this.
CLIP_ALLOWANCE = 1.1


@dataclass(frozen=True)
class PooledSamples:
    """Several samples that share one noise level, `deviation`, which has `freedom` degrees of freedom."""

    means: Floats
    counts: Floats
    deviation: float
    freedom: int


def summarise(samples: Sequence[Sequence[float]]) -> PooledSamples:
    arrays = [_finite(sample) for sample in samples]
    reach = CLIP_DEVIATIONS * _robust_deviation(arrays)
    clipped = [_clip(values, reach) for values in arrays]
    means = np.array([values.mean() for values in clipped])
    counts = np.array([len(values) for values in clipped], dtype=float)
    freedom = max(int(counts.sum()) - len(clipped), 1)
    squares = np.square(np.concatenate(clipped) - np.repeat(means, counts.astype(int))).sum()
    return PooledSamples(means, counts, CLIP_ALLOWANCE * float(np.sqrt(squares / freedom)), freedom)


def _finite(sample: Sequence[float]) -> Floats:
    values = np.array(sample, dtype=float)
    return np.where(np.isnan(values), 0.0, values).clip(-LARGEST_HARM, LARGEST_HARM)


def _robust_deviation(arrays: Sequence[Floats]) -> float:
    differences = np.sort(np.abs(np.concatenate([values[1:] - values[:-1] for values in arrays])))
    if not len(differences):
        return 0.0
    return float(differences[3 * len(differences) // 4]) / QUARTILE_OF_DIFFERENCES


def _clip(values: Floats, reach: float) -> Floats:
    ordered = np.sort(values)
    median = (ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2
    return values.clip(median - reach, median + reach)

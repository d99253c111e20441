"""Decides whether two builds' profiles differ by more than their noise. A pair is one observation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

Times = NDArray[np.float64]
"""Seconds, by arm, turn and row."""

# A few pairs may agree by chance. So their spread is pooled with that of this many imagined pairs, which
# have the noise of the turns, and also differ between processes by this share of a row's time.
_PRIOR_PAIRS, _BETWEEN_PROCESSES = 3, 0.02
_FALSE_RATE = 0.02
"""The most that the chance of a false row in one explanation may be."""
_DOUBT = 2.0
"""More pairs may prove a difference of this many standard errors."""
_FLOOR = 0.02
"""A row must change by this share of its own time, and the evidence must be for over half of that."""
_TRIM = 0.25


@dataclass(frozen=True)
class Differences:
    """Each array has an entry for each row."""

    control: NDArray[np.float64]
    treatment: NDArray[np.float64]
    is_real: NDArray[np.bool_]
    is_in_doubt: NDArray[np.bool_]

    @property
    def gained(self) -> NDArray[np.float64]:
        return self.treatment - self.control


def typical(values: Times, trimmed: bool = True) -> NDArray[np.float64]:
    """The mean over the turns. Trimming leaves out those in which another program took the core."""
    turns = values.shape[-2]
    cut = round(_TRIM * turns) if trimmed and turns > 2 else 0
    return np.asarray(np.sort(values, axis=-2)[..., cut : turns - cut, :].mean(axis=-2))


def differences(
    pairs: Sequence[Times], least_share: float, trimmed: bool = True, resolution: float = 0
) -> Differences:
    """`least_share` is of the sum of all rows. `resolution` is the seconds between samples, if any."""
    levels = np.array([typical(pair, trimmed) for pair in pairs])
    old, new = levels[:, 0], levels[:, 1]
    size = np.maximum((old + new) / 2, 1e-12)
    # Relative to the row's size, the change does not depend on how fast the machine was during that pair.
    changes = (new - old) / size
    within = (
        np.array([_variance_of_mean(pair[1] - pair[0], trimmed) for pair in pairs]) + 2 * size * resolution
    )
    prior = np.median(within / size**2, axis=0) + _BETWEEN_PROCESSES**2
    freedom = _PRIOR_PAIRS + len(pairs) - 1
    squares = ((changes - changes.mean(axis=0)) ** 2).sum(axis=0)
    error = np.sqrt((_PRIOR_PAIRS * prior + squares) / freedom / len(pairs))
    change = np.abs(changes.mean(axis=0))
    evidence = (change - _FLOOR / 2) / error
    control, treatment = old.mean(axis=0), new.mean(axis=0)
    least = least_share * max(control.sum(), treatment.sum())
    tests = max(int((np.maximum(control, treatment) > least).sum()), 1)
    is_large = (np.abs(treatment - control) > least) & (change > _FLOOR)
    is_large &= np.sign(treatment - control) == np.sign(changes.mean(axis=0))
    is_real = is_large & (evidence > stdtrit(freedom, 1 - _FALSE_RATE / 2 / tests))
    return Differences(control, treatment, is_real, is_large & ~is_real & (change > _DOUBT * error))


def interval(pairs: Sequence[Times]) -> tuple[float, float]:
    """A 95% interval for the seconds that the only row gained."""
    levels = np.array([typical(pair)[:, 0] for pair in pairs])
    gains = levels[:, 1] - levels[:, 0]
    error = max(gains.std(ddof=1), _BETWEEN_PROCESSES / 2 * levels.mean()) / math.sqrt(len(pairs))
    margin = stdtrit(len(pairs) - 1, 0.975) * error
    return float(gains.mean() - margin), float(gains.mean() + margin)


def _variance_of_mean(values: Times, trimmed: bool) -> NDArray[np.float64]:
    """Of `typical`. For a trimmed mean it follows from the values once they are clipped to those kept."""
    turns = len(values)
    cut = round(_TRIM * turns) if trimmed and turns > 2 else 0
    ordered = np.sort(values, axis=0)
    clipped = np.clip(values, ordered[cut], ordered[turns - cut - 1])
    return np.asarray(clipped.var(axis=0) * turns / (turns - 2 * cut) ** 2)

"""How much two builds differ for no reason, such as where the linker put their code.

This spread is estimated from many measured changes: those of one series on earlier nights, or those of the
other cases of a run. Some of them are real changes, which must not count as spread. So each is modelled as
either harmless (normal around zero), a real slowdown or a real speed-up. docs/statistics.md has the model.
Every quantity is a log ratio.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from torchhound.judge.effects import Effect

Floats = NDArray[np.float64]

# The cases of one run may also differ because the builds are far apart, so they can show only a small spread.
_LARGEST_IN_A_RUN, _LARGEST_IN_HISTORY = 0.02, 0.10

_SPREADS = np.concatenate([[0], np.geomspace(0.002, _LARGEST_IN_HISTORY, 42)])
# Until the data say otherwise, builds do not differ. If they do, small spreads are the likelier.
_NO_SPREAD = 0.85
_SLAB = np.gradient(_SPREADS[1:]) / (1 + (_SPREADS[1:] / 0.01) ** 2)
_LOG_PRIOR = np.log([_NO_SPREAD, *((1 - _NO_SPREAD) * _SLAB / _SLAB.sum())])
# An estimate from few changes is uncertain, so it is taken from the upper part of the posterior.
_QUANTILE = 0.8

# Mixes of real changes: the share that go one way, the share that go the other, their median size, and the
# mix's prior. Each also counts with the directions swapped.
_MIXES = [
    (0.01, 0.01, 0.04, 0.40),  # hardly any
    *((share, 0.01, 0.04, 0.02) for share in (0.15, 0.5, 0.95)),  # a change in code that many cases run
    *((share, 0.01, 0.012, 0.015) for share in (0.6, 0.9)),  # a little more overhead in most of them
    *((share, share, 0.04, 0.005) for share in (0.15, 0.45)),  # builds that are far apart
]
_SLOWER, _FASTER, _MEDIAN, _MIX_PRIOR = np.array(
    [*_MIXES, *((other, one, *rest) for one, other, *rest in _MIXES)]
).T[:, :, None, None]


class Change(NamedTuple):
    harm: float
    error: float
    """The standard error of `harm`."""


def spread_of(changes: Sequence[Change]) -> float:
    """The standard deviation of the harmless difference, from one series' changes on earlier nights."""
    total = _log_likelihoods(changes).sum(axis=2, keepdims=True)
    return float(_estimate(total, _LARGEST_IN_HISTORY)[0])


def with_spread_of_run(effects: Sequence[Effect]) -> list[Effect]:
    """Gives each case's effect the spread that the other cases show, unless its history shows more."""
    each = _log_likelihoods([Change(effect.harm, effect.error) for effect in effects])
    spreads = _estimate(each.sum(axis=2, keepdims=True) - each, _LARGEST_IN_A_RUN)
    return [
        replace(effect, spread=max(effect.spread, float(spread)))
        for effect, spread in zip(effects, spreads, strict=True)
    ]


def _log_likelihoods(changes: Sequence[Change]) -> Floats:
    """By mix of real changes, spread and change."""
    harm, error = np.array(changes, dtype=float).reshape(-1, 2).T
    variance = _SPREADS[:, None] ** 2 + np.maximum(error, 1e-6) ** 2
    harmless = np.exp(-(harm**2) / (2 * variance)) / np.sqrt(2 * np.pi * variance)
    size = np.hypot(harm, error)
    real = 2 * _MEDIAN**2 * size / (_MEDIAN**2 + size**2) ** 2  # log-logistic
    mixed: Floats = (1 - _SLOWER - _FASTER) * harmless + np.where(harm > 0, _SLOWER, _FASTER) * real
    return np.log(mixed)


def _estimate(log_likelihoods: Floats, largest: float) -> Floats:
    allowed = largest >= _SPREADS
    log_posterior = (log_likelihoods + np.log(_MIX_PRIOR) + _LOG_PRIOR[:, None])[:, allowed]
    posterior = np.exp(log_posterior - log_posterior.max(axis=(0, 1))).sum(axis=0).cumsum(axis=0)
    return np.asarray(_SPREADS[(posterior < _QUANTILE * posterior[-1]).sum(axis=0)])

"""The likelihood of the probes, given each position's true level: one model for values, one for failures."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from torchhound.planner.noise import Floats, PooledSamples, summarise

# A step under this share of the harm between the ends is too small to be blamed.
SMALLEST_SHARE = 0.1
# Steps a little under the floor stay in the model, so that noise cannot rule out one at the floor.
JUMP_SLACK = 0.75
# The sizes of steps are log-uniform over this factor: from the default floor to about 100 times slower.
JUMP_RANGE = 300.0
DOWNWARD_SHARE = 0.25
LEVELS_PER_JUMP = 4
# Levels further than this many times the ends' harm outside the ends are only "much better" or "much worse".
OVERSHOOT = 1.5
# The noise between builds, in smallest steps, and its prior. At the default floor: 0.1% to 3%.
BUILD_NOISE = np.array([0.05, 0.15, 0.3, 0.6, 1.0, 1.5])
BUILD_NOISE_PRIOR = np.array([0.3, 0.2, 0.17, 0.15, 0.13, 0.05])
# A higher floor does not raise that noise further. At 50%, it would explain away a commit that is 5× slower.
MOST_FLOOR_FOR_NOISE = 0.2
# Guesses at a pair's noise, in standard errors of its logarithm. They lean high, since a low guess misleads.
PAIR_NOISE_SCORES = np.array([-1.5, 0.0, 1.5, 3.0])

# How often a good build fails, and the prior for it.
STRAY_RATES = np.array([0.002, 0.01, 0.04, 0.12, 0.3])
STRAY_PRIOR = np.array([0.55, 0.25, 0.12, 0.05, 0.03])
# How often a fault makes a run fail, and the prior for it. The first entry is a good build.
FAULT_RATES = np.array([0.0, 0.15, 0.22, 0.32, 0.45, 0.6, 0.8, 0.995])
FAULT_PRIOR = np.array([0.0, 0.07, 0.1, 0.1, 0.1, 0.08, 0.1, 0.45])
# A fault that changes its rate is rarer than one that appears or goes, and only a large change counts.
RATE_CHANGE_WEIGHT = 0.1
SMALLEST_RATE_CHANGE = 0.4


@dataclass(frozen=True)
class LevelModel:
    """A hidden level for the reference and for each probed position after it."""

    levels: Floats
    log_likelihood: Floats
    """By position, noise hypothesis and level. The reference's entry includes the hypotheses' prior."""
    rises: Floats
    falls: Floats
    """The prior of a step, by the level before and the level after."""
    smallest_jump: float
    deviation: float
    """The noise of one pair."""


def smallest_step(floor: float, harm: float) -> float:
    """The smallest log ratio that a commit can be blamed for, given the harm between the ends."""
    return max(math.log1p(floor), SMALLEST_SHARE * harm, 1e-9)


def value_model(samples: Sequence[Sequence[float]], floor: float) -> LevelModel:
    summary = summarise(samples)
    harm = float(summary.means[-1])
    step = smallest_step(floor, harm)
    span = max(harm, 4 * step)
    means = np.append(0.0, summary.means.clip(-OVERSHOOT * span, (1 + OVERSHOOT) * span))
    spacing = JUMP_SLACK * step / LEVELS_PER_JUMP
    levels = spacing * np.arange((means.min() - 2 * step) // spacing, (means.max() + 2 * step) // spacing + 1)
    variance, log_prior = _noise_hypotheses(summary, smallest_step(min(floor, MOST_FLOOR_FOR_NOISE), harm))
    variance = variance[:, :, None] + (spacing / 2) ** 2
    log_likelihood = -0.5 * ((means[:, None, None] - levels) ** 2 / variance + np.log(variance))
    log_likelihood[0] += log_prior[:, None]
    jumps = _upward_jumps(len(levels))
    rises, falls = (1 - DOWNWARD_SHARE) * jumps, DOWNWARD_SHARE * jumps.T
    return LevelModel(levels, log_likelihood, rises, falls, JUMP_SLACK * step, summary.deviation)


def _noise_hypotheses(summary: PooledSamples, step: float) -> tuple[Floats, Floats]:
    """The variance of each position's mean under each pairing of the two noises, and their log priors."""
    factors = np.exp(PAIR_NOISE_SCORES / math.sqrt(2 * summary.freedom))
    pair_prior = -summary.freedom * (np.log(factors) + 0.5 / factors**2)
    sampling = np.outer(np.append(0.0, 1 / summary.counts), (summary.deviation * factors) ** 2)
    variance = sampling[:, :, None] + (step * BUILD_NOISE) ** 2
    log_prior = pair_prior[:, None] + np.log(BUILD_NOISE_PRIOR)
    return variance.reshape(len(variance), -1), log_prior.ravel()


def _upward_jumps(count: int) -> Floats:
    distance = np.arange(count) - np.arange(count)[:, None]
    return np.where(distance >= LEVELS_PER_JUMP, 1 / (np.maximum(distance, 1) * math.log(JUMP_RANGE)), 0.0)


def failure_model(samples: Sequence[Sequence[float]]) -> LevelModel:
    reference = np.log(STRAY_PRIOR)[:, None] + np.where(FAULT_RATES == 0, 0.0, -np.inf)
    log_likelihood = np.array([reference, *map(failure_log_likelihood, samples)])
    change = FAULT_RATES - FAULT_RATES[:, None]
    rises = RATE_CHANGE_WEIGHT * FAULT_PRIOR * (change >= SMALLEST_RATE_CHANGE)
    falls = RATE_CHANGE_WEIGHT * FAULT_PRIOR * (change <= -SMALLEST_RATE_CHANGE)
    rises[0] = FAULT_PRIOR
    falls[1:, 0] = DOWNWARD_SHARE
    return LevelModel(FAULT_RATES, log_likelihood, rises, falls, FAULT_RATES[1] / 2, deviation=math.inf)


def failure_log_likelihood(sample: Sequence[float]) -> Floats:
    """By a good build's failure rate and by the fault's rate, assuming that the control has no fault."""
    control = STRAY_RATES[:, None]
    treatment = control + (1 - control) * FAULT_RATES
    worse, better = treatment * (1 - control), control * (1 - treatment)
    ups, downs = sum(value > 0 for value in sample), sum(value < 0 for value in sample)
    ties = len(sample) - ups - downs
    result: Floats = ups * np.log(worse) + downs * np.log(better) + ties * np.log(1 - worse - better)
    return result

"""The probability that the level steps up between two probes, summed over every arrangement of steps."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from torchhound.planner.counts import count_range
from torchhound.planner.evidence import REFERENCE, Evidence
from torchhound.planner.models import failure_model, value_model
from torchhound.planner.noise import Floats

# The prior number of steps in the whole range, spread evenly over its commits.
EXPECTED_STEPS = 1.0
# The commit that changes a count is about as likely to be a culprit as all the others together.
STEPS_WHERE_A_COUNT_CHANGES = 1.0
# No probe rules a level out entirely, so that contradictory probes cannot zero the whole posterior.
LEAST_LOG_LIKELIHOOD = -200.0


@dataclass(frozen=True)
class Segment:
    """The commits between two probed positions, and the probability that the level steps up in them."""

    good: int
    bad: int
    probability: float


class Posterior:
    """A hidden Markov chain along the probed positions. The bad end must be one of them."""

    def __init__(self, evidence: Evidence) -> None:
        probed = sorted(
            position
            for position, sample in evidence.probes.items()
            if sample and position != REFERENCE and position not in evidence.untestable
        )
        samples = [evidence.probes[position] for position in probed]
        self.positions = (REFERENCE, *probed)
        self.model = failure_model(samples) if evidence.failures else value_model(samples, evidence.floor)
        peaks = self.model.log_likelihood.max(axis=(1, 2), keepdims=True)
        self._likelihood = np.exp(np.maximum(self.model.log_likelihood - peaks, LEAST_LOG_LIKELIHOOD))
        self._odds = EXPECTED_STEPS * np.diff(self.positions) / (evidence.size - 1)
        if (counted := count_range(evidence)) and counted in pairwise(self.positions):
            self._odds[self.positions.index(counted[0])] += STEPS_WHERE_A_COUNT_CHANGES
        self._jumps = self.model.rises + self.model.falls
        self._before, self._log_total = self._forward(excluded=range(0))
        self._rises, self._levels = self._backward()

    def segments(self) -> list[Segment]:
        """The segments between neighbouring probes, in order, except those whose harm was reverted later."""
        return [
            Segment(good, bad, self._rises[index])
            for index, (good, bad) in enumerate(pairwise(self.positions))
            if not self._is_reverted(index)
        ]

    def spanning(self, good: int, bad: int) -> Segment:
        """The segment between any two probed positions."""
        _, log_without = self._forward(excluded=range(self.positions.index(good), self.positions.index(bad)))
        return Segment(good, bad, max(0.0, -float(np.expm1(log_without - self._log_total))))

    def outliers(self, distance: float) -> list[int]:
        """The positions whose measured level is further than `distance` from the level that is expected."""
        own = self.model.levels[self.model.log_likelihood.max(axis=1).argmax(axis=1)]
        return [self.positions[index] for index in np.flatnonzero(np.abs(own - self._levels) > distance)]

    def _is_reverted(self, index: int) -> bool:
        before, after = self._levels[index : index + 2]
        lowest = min(self._levels[index + 1 :])
        return lowest - before < self.model.smallest_jump <= after - lowest

    def _forward(self, excluded: range) -> tuple[list[Floats], float]:
        """The belief at each position given the probes up to it, with no rise in the `excluded` segments."""
        beliefs, log_total = [self._likelihood[0]], 0.0
        for index, odds in enumerate(self._odds):
            jumps = self.model.falls if index in excluded else self._jumps
            belief = (beliefs[-1] + odds * (beliefs[-1] @ jumps)) * self._likelihood[index + 1]
            total = belief.sum()
            beliefs.append(belief / total)
            log_total += float(np.log(total))
        return beliefs, log_total

    def _backward(self) -> tuple[list[float], list[float]]:
        """The probability of a rise in each segment, and the expected level of each position."""
        after = np.ones_like(self._likelihood[0])
        rises, levels = [], [self._mean_level(self._before[-1])]
        for index in reversed(range(len(self._odds))):
            ahead = after * self._likelihood[index + 1]
            rising = self._odds[index] * (ahead @ self.model.rises.T)
            after = ahead + rising + self._odds[index] * (ahead @ self.model.falls.T)
            joint = self._before[index] * after
            rises.append(min(1.0, float((self._before[index] * rising).sum() / joint.sum())))
            levels.append(self._mean_level(joint))
            after /= after.max()
        return rises[::-1], levels[::-1]

    def _mean_level(self, joint: Floats) -> float:
        return float(joint.sum(axis=0) @ self.model.levels / joint.sum())

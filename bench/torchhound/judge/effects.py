"""Tests one metric's observations, and decides whether more are needed. Every quantity is a log ratio."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Literal, Self

from torchhound.judge.sequential import critical_t, discovery_threshold, t_evidence
from torchhound.records.metrics import Policy

EffectVerdict = Literal["regressed", "improved", "unchanged", "inconclusive"]

# Each end of the 95% interval may be wrong one time in 40.
_INTERVAL_EVIDENCE = 40.0

# Equal readings do not prove that there is no noise: we assume at least this share of the floor.
_RESOLUTION = 1 / 50
_ROUNDING = 1e-9
# Where a small change is expected, a case gets up to this many times the minimum of pairs to show it.
_PATIENCE = 3


@dataclass(frozen=True)
class Effect:
    pairs: int
    harm: float
    """The mean observation, positive when the treatment is worse."""
    noise: float
    """The standard deviation of one observation."""
    floor: float
    tolerance: float
    weight: float = 1.0
    """Its share of a test in the false discovery rate. A smaller weight needs more evidence."""
    spread: float = 0.0
    """The standard deviation of the difference that two builds show for no reason. More pairs do not help."""

    @classmethod
    def of(cls, observations: Sequence[float], floor: float, tolerance: float, weight: float = 1.0) -> Self:
        """`floor` and `tolerance` are fractions here, as in the settings."""
        pairs = len(observations)
        harm = math.fsum(observations) / max(pairs, 1)
        noise = math.dist(observations, [harm] * pairs) / math.sqrt(max(pairs - 1, 1))
        floor, tolerance = math.log1p(floor), math.log1p(tolerance)
        return cls(pairs, harm, max(noise, floor * _RESOLUTION, _ROUNDING), floor, tolerance, weight)

    @property
    def error(self) -> float:
        return self.noise / math.sqrt(max(self.pairs, 1))

    @property
    def over_floor(self) -> bool:
        # Memory comes in blocks, so a change can sit exactly on the floor. Rounding must not decide it.
        return abs(self.harm) > self.floor * (1 - _ROUNDING)

    @property
    def evidence(self) -> float:
        """The e-value that the change, in the direction of its estimate, exceeds half the floor."""
        return t_evidence((abs(self.harm) - self.floor / 2) * math.sqrt(self.pairs) / self.noise, self.pairs)

    @property
    def is_suspect(self) -> bool:
        """Whether the estimate is over the floor, and the pairs favour a change over none."""
        return self.over_floor and self.evidence > 1

    def beyond(self, main: "Effect") -> "Effect":
        """What is left of this effect once a change that `main` shows in the same direction is taken away."""
        if not (main.over_floor and main.harm * self.harm > 0):
            return self
        return replace(self, harm=math.copysign(max(abs(self.harm) - abs(main.harm), 0), self.harm))

    def weighted_evidence(self, policy: Policy) -> float:
        is_candidate = self.pairs >= policy.min_pairs and self.over_floor and not self.within_spread(policy)
        return self.weight * self.evidence if is_candidate else 0.0

    def within_spread(self, policy: Policy) -> bool:
        """Whether a harmless difference between the builds could explain the estimate."""
        return abs(self.harm) < self._harmless(policy, self.error)

    def margin(self, policy: Policy) -> float:
        """Half the interval's width. A discovery's interval always lies beyond half the floor."""
        return self._margin_at(_interval_evidence(policy))

    def detectable(self, policy: Policy) -> float:
        """The smallest estimate that would be a discovery at this noise, with no help from other tests."""
        return max(self.floor, self._convincing(policy), self._harmless(policy, self.error))

    def is_settled(self, policy: Policy) -> bool:
        if self.pairs < policy.min_pairs:
            return False
        size = abs(self.harm)
        reach = size + self.margin(policy)
        if self.over_floor:
            hopeless = self._harmless(policy, error=0)  # no number of pairs makes a signal of less
            is_convincing = size >= self._convincing(policy)
            return reach < hopeless or (is_convincing and (size < hopeless or not self.within_spread(policy)))
        return reach < self.floor or (size <= self.floor / 2 and reach < self.tolerance)

    def may_be_at_floor(self, policy: Policy) -> bool:
        """Whether it is too early to dismiss a change of the floor's size, where one is expected."""
        is_early = self.pairs < _PATIENCE * policy.min_pairs
        return is_early and not self.over_floor and abs(self.harm) + self.margin(policy) > self.floor

    def pairs_needed(self, policy: Policy) -> float:
        """Roughly how many pairs would settle it, if the estimate and the noise stayed as they are."""
        size = abs(self.harm)
        if size > self.floor / 2:
            evidence, gap = _lone_evidence(policy) / self.weight, size - self.floor / 2
        else:
            evidence, gap = _INTERVAL_EVIDENCE, self.tolerance - size
        pairs = min(policy.max_pairs, 10_000)  # critical_t takes time in proportion to the pairs
        return (critical_t(pairs, evidence) * self.noise / max(gap, _ROUNDING)) ** 2

    def _convincing(self, policy: Policy) -> float:
        return self.floor / 2 + self._margin_at(_lone_evidence(policy) / self.weight)

    def _harmless(self, policy: Policy, error: float) -> float:
        """The largest estimate that the spread explains, allowing for the number of tests in the run."""
        if not self.spread:
            return 0.0
        return -NormalDist().inv_cdf(1 / _lone_evidence(policy)) * math.hypot(self.spread, error)

    def _margin_at(self, evidence: float) -> float:
        return critical_t(self.pairs, evidence) * self.error


def error_from_interval(low: float, high: float, pairs: int, policy: Policy) -> float:
    """The standard error of a stored verdict, from the bounds of its ratio."""
    return math.log(high / low) / 2 / critical_t(pairs, _interval_evidence(policy))


def effect_verdicts(effects: Sequence[Effect], policy: Policy) -> list[EffectVerdict]:
    """Judges a whole run. Each direction is tested separately, so speed-ups never help to flag a slowdown."""
    tests = with_enough_tests(effects, policy).tests
    evidence = [each.weighted_evidence(policy) for each in effects]
    thresholds = {
        worse: discovery_threshold(
            [value for effect, value in zip(effects, evidence, strict=True) if (effect.harm > 0) == worse],
            tests,
            policy.false_discovery_rate,
        )
        for worse in (True, False)
    }
    return [
        _verdict(effect, value >= thresholds[effect.harm > 0], policy)
        for effect, value in zip(effects, evidence, strict=True)
    ]


def with_enough_tests(effects: Sequence[Effect], policy: Policy) -> Policy:
    """The policy, with `tests` raised to the sum of these effects' weights if it is lower."""
    weight = math.ceil(math.fsum(effect.weight for effect in effects) - _ROUNDING)
    return replace(policy, tests=max(policy.tests, weight))


def _verdict(effect: Effect, discovered: bool, policy: Policy) -> EffectVerdict:
    if discovered:
        return "regressed" if effect.harm > 0 else "improved"
    within = not effect.over_floor and abs(effect.harm) + effect.margin(policy) < effect.tolerance
    return "unchanged" if within and effect.pairs >= policy.min_pairs else "inconclusive"


def _interval_evidence(policy: Policy) -> float:
    return min(_INTERVAL_EVIDENCE, 1 / policy.false_discovery_rate)


def _lone_evidence(policy: Policy) -> float:
    """The e-value that e-BH requires of a run's only discovery. It is enough whatever other shards find."""
    return max(policy.tests, 1) / policy.false_discovery_rate

"""A case's relative speed and its gates. A gate fails only when the whole interval is on the wrong side."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from torchhound.judge.effects import Effect
from torchhound.judge.failures import failure_outcome
from torchhound.judge.observations import LARGEST_LOG, log_level, observation
from torchhound.records.metrics import Policy, time_metric
from torchhound.records.results import CaseResult


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float | None
    high: float | None
    """A 95% interval that is valid whenever the measuring stops. None while there are too few pairs."""


@dataclass(frozen=True)
class GateCheck:
    limit: float
    result: Literal["passed", "failed", "undecided"]


@dataclass(frozen=True)
class Speed:
    case: str
    pairs: int
    control: Estimate | None
    treatment: Estimate | None
    """Seconds per call. None where no pair ran in both arms."""
    relative: Estimate | None
    """The control's time over the treatment's."""
    least_ratio: GateCheck | None
    greatest_seconds: GateCheck | None

    @property
    def checks(self) -> list[GateCheck]:
        return [check for check in (self.least_ratio, self.greatest_seconds) if check]

    @property
    def is_undecided(self) -> bool:
        return any(check.result == "undecided" for check in self.checks)


def speed(result: CaseResult, policy: Policy) -> Speed:
    pairs = () if failure_outcome(result.pairs, policy) else result.pairs
    read = ((observation(pair, "latency"), log_level(pair, "latency")) for pair in pairs)
    observed = [(harm, level) for harm, level in read if harm is not None and level is not None]
    floor, _ = policy.floor_and_tolerance(result.case, time_metric(result.case))
    control = _estimate([level - harm / 2 for harm, level in observed], floor, policy)
    treatment = _estimate([level + harm / 2 for harm, level in observed], floor, policy)
    relative = _estimate([-harm for harm, _ in observed], floor, policy)
    least, greatest = policy.gates(result.case)
    return Speed(
        case=result.case.name,
        pairs=len(observed),
        control=control,
        treatment=treatment,
        relative=relative,
        least_ratio=_check(relative, least, is_least=True),
        greatest_seconds=_check(treatment, greatest, is_least=False),
    )


def gate_in_doubt(result: CaseResult, policy: Policy) -> bool:
    """Whether another pair could decide one of the case's gates."""
    if not any(policy.gates(result.case)) or len(result.pairs) >= policy.max_pairs:
        return False
    found = speed(result, policy)
    return found.pairs > 0 and found.is_undecided


def _estimate(logs: Sequence[float], floor: float, policy: Policy) -> Estimate | None:
    if not logs:
        return None
    mean, margin = fmean(logs), Effect.of(logs, floor, floor).margin(policy)
    if len(logs) < policy.min_pairs or abs(mean) + margin > LARGEST_LOG:
        return Estimate(math.exp(mean), None, None)
    return Estimate(math.exp(mean), math.exp(mean - margin), math.exp(mean + margin))


def _check(estimate: Estimate | None, limit: float | None, is_least: bool) -> GateCheck | None:
    if limit is None:
        return None
    if not (estimate and estimate.low and estimate.high) or estimate.low <= limit <= estimate.high:
        return GateCheck(limit, "undecided")
    return GateCheck(limit, "passed" if (estimate.low > limit) == is_least else "failed")

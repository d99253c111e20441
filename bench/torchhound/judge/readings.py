"""One metric of one case, read off its pairs."""

import math
from dataclasses import dataclass
from statistics import fmean

from torchhound.judge.effects import Effect
from torchhound.judge.metrics import METRICS, Metric, Policy, time_metric
from torchhound.judge.observations import is_negligible, is_sound, log_level, observation, samples
from torchhound.measure.results import Case, CaseResult, Pair

_LARGEST_LOG = 700.0


@dataclass(frozen=True)
class Reading:
    metric: Metric
    effect: Effect
    log_level: float | None
    floor: float
    """The fraction that was applied."""
    negligible: bool
    """Both arms are so near zero that the metric is unchanged, whatever their ratio."""
    exhausted: bool
    """The latest pairs gave no observation, so more would not help."""

    def in_doubt(self, policy: Policy) -> bool:
        return not (self.negligible or self.exhausted or self.effect.is_settled(policy))


def readings(result: CaseResult, policy: Policy) -> list[Reading]:
    """The case's time metric, then each memory metric that was measured."""
    sound = [pair for pair in result.pairs if is_sound(pair)]
    arms = [arm for pair in sound for arm in (pair.control, pair.treatment)]
    memory = [
        metric
        for metric in METRICS.values()
        if metric.kind == "memory" and any(samples(arm, metric.name) for arm in arms)
    ]
    return [_read(result.case, metric, sound, policy) for metric in (time_metric(result.case), *memory)]


def _read(case: Case, metric: Metric, sound: list[Pair], policy: Policy) -> Reading:
    observed = [observation(pair, metric.name) for pair in sound]
    harms = [harm for harm in observed if harm is not None]
    levels = [level for pair in sound if (level := log_level(pair, metric.name)) is not None]
    floor, tolerance = policy.floor_and_tolerance(case, metric)
    if harms and metric.least:
        # As a share of the smaller arm, `least` bounds the absolute change in either direction.
        log_smaller = fmean(levels) - abs(fmean(harms)) / 2
        least = math.exp(min(math.log(metric.least) - log_smaller, _LARGEST_LOG))
        floor, tolerance = max(floor, least), max(tolerance, 2 * least)
    enough = len(sound) >= policy.min_pairs
    return Reading(
        metric=metric,
        effect=Effect.of(harms, floor, tolerance),
        log_level=fmean(levels) if levels else None,
        floor=floor,
        negligible=enough and all(is_negligible(pair, metric.name) for pair in sound),
        exhausted=enough and all(harm is None for harm in observed[-policy.min_pairs :]),
    )

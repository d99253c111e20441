"""Estimates each metric's change in one case, and chooses the secondary metrics to measure further."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean, median_low

from torchhound.judge.effects import Effect
from torchhound.judge.observations import (
    LARGEST_LOG,
    both_ran,
    is_negligible,
    least_change,
    log_level,
    observation,
    samples,
)
from torchhound.judge.repeats import InstructionEffect
from torchhound.records.counts import has_changed_count
from torchhound.records.metrics import METRICS, Metric, Policy, main_metric, time_metric
from torchhound.records.results import CaseResult, Pair

SECONDARY = frozenset(metric.name for metric in METRICS.values() if metric.secondary_to)
CLOCKED = frozenset({"latency", "throughput"})
"""The main metrics that a clock measures. Only these have a spread between builds."""
NEED_LONG_PAIRS = frozenset({"mean_latency", "memory_growth"})

# A changed count shows that the call runs other code, so a smaller change in its time can be believed.
FLOOR_IF_COUNT_CHANGED = 0.01


@dataclass(frozen=True)
class Reading:
    metric: Metric
    effect: Effect
    log_level: float | None
    floor: float
    """The floor that was applied, as a fraction."""
    negligible: bool
    """Both arms are so near zero that the metric is unchanged, whatever their ratio."""
    exhausted: bool
    """The latest pairs gave no observation, so more would not help."""
    excess: Effect | None = None
    """For a secondary metric: the part of its effect that the main metric does not show."""
    watched: bool = False

    @property
    def is_suspect(self) -> bool:
        """Whether this is a secondary metric that seems to show a change of its own."""
        return self.excess is not None and self.excess.is_suspect

    @property
    def is_reported(self) -> bool:
        """A secondary metric gets neither a row nor more pairs unless it is suspect or watched."""
        return not self.metric.secondary_to or self.is_suspect or self.watched

    def in_doubt(self, policy: Policy) -> bool:
        return self.is_reported and not (self.negligible or self.exhausted or self.effect.is_settled(policy))


def readings(result: CaseResult, policy: Policy) -> list[Reading]:
    """The case's time metric, then each other metric that was measured."""
    case, ran = result.case, [pair for pair in result.pairs if both_ran(pair)]
    arms = [arm for pair in ran for arm in (pair.control, pair.treatment)]
    others = [
        metric
        for metric in METRICS.values()
        if (metric.secondary_to or metric.kind == "memory") and any(samples(arm, metric.name) for arm in arms)
    ]
    has_secondary = any(metric.secondary_to for metric in others)
    read = {
        metric.name: _read(result, metric, ran, policy, metric.weight if has_secondary else 1)
        for metric in (time_metric(case), *others)
    }
    for name, each in read.items():
        if each.metric.secondary_to:
            main = read.get(main_metric(case, each.metric).name)
            excess = each.effect.beyond(main.effect) if main else each.effect
            read[name] = replace(each, excess=excess, watched=policy.is_watched(case, name))
    return list(read.values())


def worth_a_closer_look(result: CaseResult, policy: Policy) -> set[str]:
    """The secondary metrics on which the next pair should spend extra time. At first that is all of them."""
    ran = [pair for pair in result.pairs if both_ran(pair)]
    if not ran:
        return measurable(SECONDARY if result.pairs else {*SECONDARY, "counts"}, result.pairs)
    wanted = {
        each.metric.name
        for each in readings(result, policy)
        if each.excess and (each.watched or each.excess.over_floor)
    }
    # Short pairs may miss what a long one saw, and must not outvote it.
    floor, _ = policy.floor_and_tolerance(result.case, METRICS["memory_growth"])
    if any(_grew_differently(pair, floor) for pair in ran):
        wanted.add("memory_growth")
    return measurable(wanted, result.pairs)


def measurable(metrics: Iterable[str], pairs: Sequence[Pair]) -> set[str]:
    """Drops the metrics that need a long pair once both arms have failed: the case's input may run out."""
    both_failed = any("ok" not in (pair.control.status, pair.treatment.status) for pair in pairs)
    return set(metrics) - NEED_LONG_PAIRS if both_failed else set(metrics)


def _grew_differently(pair: Pair, floor: float) -> bool:
    if samples(pair.control, "late_peak") != samples(pair.treatment, "late_peak"):
        return True
    return abs(observation(pair, "memory_growth") or 0) > math.log1p(floor)


def _read(result: CaseResult, metric: Metric, ran: list[Pair], policy: Policy, weight: float) -> Reading:
    observed = [observation(pair, metric.name) for pair in ran]
    harms = [harm for harm in observed if harm is not None]
    usable = [pair for pair, harm in zip(ran, observed, strict=True) if harm is not None]
    levels = [level for pair in usable if (level := log_level(pair, metric.name)) is not None]
    spread = policy.spreads.get(result.case.name, 0) if metric.name in CLOCKED else 0
    if metric.name in CLOCKED and has_changed_count(result):
        metric = replace(metric, floor=FLOOR_IF_COUNT_CHANGED)  # only the default: a user's own floor stays
    floor, tolerance = policy.floor_and_tolerance(result.case, metric)
    if least := median_low([least_change(pair, metric.name) for pair in usable] or [0]):
        # As a share of the smaller arm, `least` bounds the absolute change in either direction.
        log_smaller = fmean(levels) - abs(fmean(harms)) / 2
        share = math.exp(min(math.log(least) - log_smaller, LARGEST_LOG))
        floor, tolerance = max(floor, share), max(tolerance, 2 * share)
    kind = InstructionEffect if metric.name == "instructions" else Effect
    enough = len(ran) >= policy.min_pairs
    return Reading(
        metric=metric,
        effect=replace(kind.of(harms, floor, tolerance, weight), spread=spread),
        log_level=fmean(levels) if levels else None,
        floor=floor,
        negligible=enough and all(is_negligible(pair, metric.name) for pair in ran),
        exhausted=enough and all(harm is None for harm in observed[-policy.min_pairs :]),
    )

"""Verdicts on cases, and the decision to measure a case again. docs/reference/verdicts.md has the rules."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median
from typing import Literal

from torchhound.base.errors import InputError
from torchhound.judge.effects import EffectVerdict, effect_verdicts, with_enough_tests
from torchhound.judge.failures import (
    SKIPPED,
    count_failures,
    count_mismatches,
    failure_outcome,
    output_in_doubt,
    output_outcome,
    output_pairs,
)
from torchhound.judge.observations import LARGEST_LOG
from torchhound.judge.readings import CLOCKED, Reading, readings
from torchhound.judge.screen import glance
from torchhound.judge.spread import with_spread_of_run
from torchhound.judge.warnings import warnings
from torchhound.records.counts import Count, counts_of, has_changed_count
from torchhound.records.metrics import METRICS, Policy, main_metric, time_metric
from torchhound.records.results import CaseResult, Screening

VerdictName = EffectVerdict | Literal["screened", "broken", "fixed", "failing", "added", "removed"]
SignalKind = Literal["time", "memory", "failure", "output"]

SIGNALS = ("regressed", "broken")
QUIET = ("unchanged", "screened")
"""Reports count these rows, and do not list them."""

# The integer part of a case's priority. The fractional part grows as its verdict comes closer.
_HOPELESS, _QUIET, _IMPROVEMENT, _REGRESSION, _FAILURE, _UNDER_MINIMUM = range(1, 7)


@dataclass(frozen=True)
class Verdict:
    case: str
    metric: str
    verdict: VerdictName
    control: float | None
    treatment: float | None
    unit: str
    ratio: float | None
    """Treatment over control. `low` and `high` are a 95% interval that is valid whenever measuring stops."""
    low: float | None
    high: float | None
    pairs: int
    definition: str = ""
    floor: float | None = None
    detectable: float | None = None
    """The smallest change, as a fraction, that these pairs would have confirmed at this noise."""
    detail: str = ""
    failures: int = 0
    """The number of pairs in which the treatment failed, minus those in which the control did.

    On the metric `output`, the pairs whose outputs differed.
    """
    counts: tuple[Count, ...] = ()
    """Only the row of a case's main time metric has them."""

    @property
    def is_not_run(self) -> bool:
        """Whether the case chose not to run with either build."""
        return self.verdict == "failing" and self.detail.startswith(SKIPPED)

    @property
    def is_signal(self) -> bool:
        return self.verdict in SIGNALS

    @property
    def harm(self) -> float:
        """The log ratio, positive when the treatment is worse, and 0 where there is no ratio."""
        if not self.ratio:
            return 0.0
        higher_is_better = self.metric in METRICS and METRICS[self.metric].higher_is_better
        return -math.log(self.ratio) if higher_is_better else math.log(self.ratio)

    @property
    def kind(self) -> SignalKind:
        if self.metric == "output":
            return "output"
        if self.verdict in ("broken", "fixed", "failing", "added", "removed"):
            return "failure"
        return METRICS[self.metric].kind if self.metric in METRICS else "time"


def judge(results: Sequence[CaseResult], policy: Policy) -> list[Verdict]:
    """A run's verdicts: broken rows first, then by harm."""
    rows: list[Verdict] = []
    measured: list[tuple[CaseResult, Reading]] = []
    for result in results:
        if result.screening:
            rows.append(_screened_row(result, result.screening))
        elif failure := failure_outcome(result.pairs, policy):
            metric = time_metric(result.case)
            row = _bare_row(result, metric.name, metric.unit, failure.verdict, failure.detail)
            rows.append(replace(row, failures=count_failures(result.pairs).excess))
        else:
            measured += [(result, reading) for reading in readings(result, policy)]
        rows += _output_rows(result, policy)
    policy = with_enough_tests([reading.effect for _, reading in measured], policy)
    suspects = {
        (result.case.name, main_metric(result.case, reading.metric).name): reading.metric.name
        for result, reading in reversed(measured)
        if reading.is_suspect
    }
    measured = _with_spreads([(result, reading) for result, reading in measured if reading.is_reported])
    found = effect_verdicts([reading.effect for _, reading in measured], policy)
    for (result, reading), verdict in zip(measured, found, strict=True):
        row = _measured_row(result, reading, verdict, policy)
        secondary = suspects.get((row.case, row.metric))
        rows.append(_made_inconclusive(row, secondary) if secondary and row.verdict == "unchanged" else row)
    return sorted(rows, key=lambda row: (row.verdict != "broken", -row.harm, row.case, row.metric))


def _with_spreads(measured: list[tuple[CaseResult, Reading]]) -> list[tuple[CaseResult, Reading]]:
    timed = {
        number: reading.effect
        for number, (_, reading) in enumerate(measured)
        if reading.metric.name in CLOCKED and reading.effect.pairs > 1
    }
    effects = dict(zip(timed, with_spread_of_run(list(timed.values())), strict=True))
    return [
        (result, replace(reading, effect=effects.get(number, reading.effect)))
        for number, (result, reading) in enumerate(measured)
    ]


def undecided(verdicts: Sequence[Verdict]) -> list[Verdict]:
    """The inconclusive rows of one comparison, except where another row reports the case's change.

    A main metric is inconclusive, and not unchanged, when a secondary metric of the same kind has changed.
    """
    changed = {
        (row.case, row.kind)
        for row in verdicts
        if row.verdict in ("regressed", "improved")
        and row.metric in METRICS
        and METRICS[row.metric].secondary_to
    }
    return [row for row in verdicts if row.verdict == "inconclusive" and (row.case, row.kind) not in changed]


def check_any_ran(verdicts: Sequence[Verdict]) -> None:
    """Raises if every case fails with both builds, so that such a run cannot pass for a clean one."""
    if verdicts and all(verdict.verdict == "failing" for verdict in verdicts):
        raise InputError(f"No case ran with either build. {verdicts[0].case}: {verdicts[0].detail}")


def in_doubt(result: CaseResult, policy: Policy) -> bool:
    """Whether the case needs another pair."""
    return priority(result, policy) > 0


def priority(result: CaseResult, policy: Policy) -> float:
    """How much another pair of this case is worth, for ranking cases. It is 0 when none is needed."""
    pairs = result.pairs
    if len(pairs) >= policy.max_pairs or failure_outcome(pairs, policy):
        return 0.0
    if len(pairs) < policy.min_pairs:
        return _UNDER_MINIMUM + 1 / (len(pairs) + 2)
    if (failures := count_failures(pairs)).in_doubt or output_in_doubt(pairs):
        return _FAILURE
    is_clean = not (failures.excess or count_mismatches(pairs))
    if is_clean and len(pairs) < policy.clean_pairs_wanted(result.case):
        return _QUIET
    read = readings(result, policy)
    policy = with_enough_tests([reading.effect for reading in read], policy)
    time = read[0]
    is_open = has_changed_count(result) and not time.exhausted and time.effect.may_be_at_floor(policy)
    least = _QUIET if is_open else 0.0
    return max([least, *(_priority(reading, policy) for reading in read if reading.in_doubt(policy))])


def _priority(reading: Reading, policy: Policy) -> float:
    effect = reading.effect
    needed = effect.pairs_needed(policy)
    nearness = 1 / (2 + max(needed - effect.pairs, 0))
    if needed > policy.max_pairs or effect.pairs < 2:
        return _HOPELESS + nearness
    if abs(effect.harm) <= effect.floor / 2:
        return _QUIET + nearness
    return (_REGRESSION if effect.harm > 0 else _IMPROVEMENT) + nearness


def _output_rows(result: CaseResult, policy: Policy) -> list[Verdict]:
    """Outputs that agree get a row only if an open incident is about this case's output."""
    if mismatch := output_outcome(result.pairs):
        row = _bare_row(result, "output", "", mismatch.verdict, mismatch.detail)
        return [replace(row, failures=count_mismatches(result.pairs))]
    compared = [pair.output for pair in output_pairs(result.pairs)]
    if policy.is_watched(result.case, "output") and set(compared) == {"same"}:
        return [replace(_bare_row(result, "output", "", "unchanged", ""), pairs=len(compared))]
    return []


def _made_inconclusive(row: Verdict, secondary: str) -> Verdict:
    what = "a typical call takes as long as before" if row.kind == "time" else "the peak is as high as before"
    detail = "; ".join(filter(None, (f"{what}, but see {secondary}", row.detail)))
    return replace(row, verdict="inconclusive", detectable=None, detail=detail)


def _bare_row(result: CaseResult, metric: str, unit: str, verdict: VerdictName, detail: str) -> Verdict:
    """A row with no values and no ratio."""
    case = result.case
    row = Verdict(case.name, metric, verdict, None, None, unit, None, None, None, len(result.pairs))
    return replace(row, definition=case.definition, detail=detail)


def _screened_row(result: CaseResult, screening: Screening) -> Verdict:
    """The values are rough, and come with no interval."""
    metric, seen = time_metric(result.case), glance(screening)
    change, control = seen.harm, math.log(median(screening.control))
    if metric.higher_is_better:
        change, control = -change, _log(result.case.items) - control
    return replace(
        _bare_row(result, metric.name, metric.unit, "screened", ""),
        control=_exp(control),
        treatment=_exp(control + change),
        ratio=_exp(change),
        detectable=round(seen.detectable, 4),
    )


def _measured_row(result: CaseResult, reading: Reading, verdict: EffectVerdict, policy: Policy) -> Verdict:
    metric, effect = reading.metric, reading.effect
    failures = count_failures(result.pairs)
    verdict = "unchanged" if reading.negligible else verdict
    reason = _why_inconclusive(result, reading, policy) if verdict == "inconclusive" else ""
    is_main_time = metric.name == time_metric(result.case).name
    if is_main_time and failures.suspect and verdict in ("unchanged", "improved"):
        verdict = "inconclusive"
    notes = (reason, failures.detail, *warnings(result)) if is_main_time else (reason,)
    row = _bare_row(result, metric.name, metric.unit, verdict, "; ".join(filter(None, notes)))
    pairs = row.pairs if reading.negligible and not effect.pairs else effect.pairs
    row = replace(row, pairs=pairs, floor=reading.floor, failures=failures.excess)
    row = replace(row, counts=counts_of(result)) if is_main_time else row
    if reading.log_level is None:
        return row
    change, level = effect.harm, reading.log_level
    if metric.higher_is_better:
        change, level = -change, _log(result.case.items) - level if metric.sampled_as else level
    margin, detectable = effect.margin(policy), effect.detectable(policy)
    return replace(
        row,
        control=_exp(level - change / 2),
        treatment=_exp(level + change / 2),
        ratio=_exp(change),
        low=_exp(change - margin),
        high=_exp(change + margin),
        detectable=_fraction(detectable) if verdict in ("unchanged", "inconclusive") else None,
    )


def _why_inconclusive(result: CaseResult, reading: Reading, policy: Policy) -> str:
    effect = reading.effect
    if not result.pairs:
        return "not measured"
    if not effect.pairs:
        return "no pair gave a usable value in both arms"
    if effect.pairs < policy.min_pairs:
        return f"only {effect.pairs} of the {policy.min_pairs} pairs that a verdict needs"
    if effect.over_floor and effect.within_spread(policy):
        return f"builds differ by about {effect.spread:.1%} for no known reason, which could explain it"
    if effect.over_floor:
        return "the estimate is over the floor, but noise could explain it in a run of this size"
    return "too noisy to rule out a change as large as the tolerance"


def _log(value: float | None) -> float:
    return math.log(value) if value and value > 0 else math.nan


def _fraction(log: float) -> float | None:
    return None if (ratio := _exp(log)) is None else round(ratio - 1, 9)


def _exp(log: float) -> float | None:
    """None if a float cannot hold it. Rounding to 12 digits removes the float error of log and exp."""
    return float(f"{math.exp(log):.12g}") if abs(log) < LARGEST_LOG else None

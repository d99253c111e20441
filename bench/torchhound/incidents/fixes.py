"""Whether a build fixes an incident, from its comparisons with the incident's good and bad builds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from torchhound.incidents.model import CheckedSignal, FixOutcome, Incident
from torchhound.incidents.recovery import FEWEST_FAILURES, clean_pairs_needed
from torchhound.incidents.steps import harm_bounds, log_floor
from torchhound.judge.failures import count_mismatches, output_pairs
from torchhound.judge.verdicts import Verdict
from torchhound.records.results import CaseResult, Pair

# What is left of a small slowdown may be under the floor. If it is measurable, this much must be gone.
_LEAST_SHARE = 0.75
_NOT_REPRODUCED = "the bad build is no worse than the good one on this machine"

_FixVerdict = tuple[FixOutcome, float | None, str]
"""The outcome, the share of the regression that is gone, and a note for the report."""


@dataclass(frozen=True)
class FixComparison:
    """One comparison, in which the proposed fix is the treatment."""

    results: Sequence[CaseResult] = ()
    verdicts: Sequence[Verdict] = ()

    def rows(self, case: str) -> list[Verdict]:
        return [row for row in self.verdicts if row.case == case]

    def pairs(self, case: str) -> Sequence[Pair]:
        return next((each.pairs for each in self.results if each.case.name == case), ())

    def row_on(self, signal: Verdict) -> Verdict | None:
        """The verdict on the signal's metric, or else the one that says that the case did not run."""
        rows = self.rows(signal.case)
        own = (row for row in rows if row.metric == signal.metric)
        return next(own, None) or next((row for row in rows if row.kind == "failure"), None)


def judge_signal(signal: Verdict, good: FixComparison, bad: FixComparison) -> CheckedSignal:
    outcome, share, detail = _fix_verdict(signal, good, bad)
    rows = good.row_on(signal), bad.row_on(signal)
    return CheckedSignal(signal.case, signal.metric, outcome, share, *rows, detail)


def overall_outcome(signals: Sequence[CheckedSignal]) -> FixOutcome:
    outcomes = {each.outcome for each in signals}
    if "broken" in outcomes:
        return "broken"
    if outcomes & {"partial", "not_fixed"}:
        return "partial" if outcomes & {"partial", "fixed"} else "not_fixed"
    return "fixed" if outcomes == {"fixed"} else "inconclusive"


def other_signals(incident: Incident, good: FixComparison) -> tuple[Verdict, ...]:
    """The signals of the fix against the good build that are not part of the incident."""
    return tuple(row for row in good.verdicts if row.is_signal and not incident.holds(row))


def _fix_verdict(signal: Verdict, good: FixComparison, bad: FixComparison) -> _FixVerdict:
    if not good.rows(signal.case):
        return "inconclusive", None, "the suite has no such case"
    if breakage := _breakage(signal, good, bad):
        return "broken", None, breakage
    if signal.kind == "failure":
        return _judge_failure(signal, good.pairs(signal.case), bad.pairs(signal.case), bad.row_on(signal))
    if signal.kind == "output":
        return _judge_output(signal, good.pairs(signal.case), bad.pairs(signal.case))
    return _judge_slowdown(signal, good, bad)


def _breakage(signal: Verdict, good: FixComparison, bad: FixComparison) -> str:
    """How the fix breaks the case in a way that the incident is not about, if it does."""
    rows = [*good.rows(signal.case), *bad.rows(signal.case)]
    for row in rows:
        if row.verdict == "removed":
            return f"the case skips this build: {row.detail}"
        if row.kind == "failure" and row.is_signal and signal.kind != "failure":
            return row.detail
    # An output that the bad build gives too belongs to another incident.
    is_as_bad = any(row.kind == "output" and row.verdict == "unchanged" for row in bad.rows(signal.case))
    wrong = (row.detail for row in good.rows(signal.case) if row.kind == "output" and row.is_signal)
    return "" if signal.kind == "output" or is_as_bad else next(wrong, "")


def _judge_slowdown(signal: Verdict, good: FixComparison, bad: FixComparison) -> _FixVerdict:
    to_good, to_bad = good.row_on(signal), bad.row_on(signal)
    if not (to_good and to_bad):
        return "inconclusive", None, f"{signal.metric} was not measured"
    for row in (to_good, to_bad):
        if row.kind == "failure":
            return "inconclusive", None, f"the case does not run with the incident's own builds: {row.detail}"
    floor = log_floor(to_good)
    is_reproduced = to_good.harm - to_bad.harm > floor / 2
    # In seconds or bytes, with the good build's as 1.
    fix, worst = math.exp(to_good.harm), math.exp(to_good.harm - to_bad.harm)
    share = (worst - fix) / (worst - 1) if is_reproduced else None
    helps = to_bad.verdict == "improved" or harm_bounds(to_bad)[1] < -floor / 2
    unfixed: FixOutcome = "partial" if helps else "not_fixed"
    least, most = harm_bounds(to_good)
    if to_good.is_signal or (least > floor / 2 and share is not None and share < _LEAST_SHARE):
        return unfixed, share, ""
    if to_good.verdict == "inconclusive":
        # The cost may have moved, say from every call to a stall now and then.
        for row in good.rows(signal.case):
            if row.is_signal and row.kind == signal.kind:
                return unfixed, share, f"{row.metric} is worse than the good build's"
        if to_good.failures or most >= floor:
            return "inconclusive", share, to_good.detail
    if not is_reproduced:
        return "inconclusive", None, _NOT_REPRODUCED
    if not helps:
        return "inconclusive", share, "it is not clearly better than the bad build"
    return "fixed", share, ""


def _judge_failure(
    signal: Verdict, with_good: Sequence[Pair], with_bad: Sequence[Pair], to_bad: Verdict | None
) -> _FixVerdict:
    runs = [pair.treatment for pair in (*with_good, *with_bad)]
    failed = [arm for arm in runs if arm.status != "ok"]
    of_bad = sum(pair.control.status != "ok" for pair in with_bad)
    share = 1 - (len(failed) / len(runs)) / (of_bad / len(with_bad)) if of_bad else None
    counts = f"it failed in {len(failed)} of {len(runs)} runs"
    counts += f", and the bad build in {of_bad} of {len(with_bad)}" if with_bad else ""
    if failed:
        if all(pair.control.status == "ok" for pair in with_good):
            outcome: FixOutcome = "partial" if to_bad and to_bad.verdict == "fixed" else "not_fixed"
            return outcome, share, f"{counts}: {failed[-1].detail or failed[-1].status}"
        return "inconclusive", share, f"{counts}, but the good build fails on this machine too"
    if of_bad < FEWEST_FAILURES:
        return "inconclusive", None, f"{counts}, which is too seldom to tell them apart"
    return _fixed_if_enough(signal, len(runs), counts)


def _judge_output(signal: Verdict, with_good: Sequence[Pair], with_bad: Sequence[Pair]) -> _FixVerdict:
    agreeing = sum(pair.output == "same" for pair in output_pairs(with_good))
    wrong = count_mismatches(with_good)
    if not agreeing + wrong:
        return "inconclusive", None, "its output could not be compared with the good build's"
    counts = f"its output differed from the good build's in {wrong} of {agreeing + wrong} pairs"
    if wrong:
        rate = signal.failures / signal.pairs if signal.failures else 1
        return "not_fixed", 1 - wrong / (agreeing + wrong) / rate, counts
    if count_mismatches(with_bad) < FEWEST_FAILURES:
        return "inconclusive", None, _NOT_REPRODUCED
    return _fixed_if_enough(signal, agreeing, counts)


def _fixed_if_enough(signal: Verdict, clean: int, counts: str) -> _FixVerdict:
    if clean < (needed := clean_pairs_needed(signal.failures, signal.pairs)):
        detail = f"{counts}, and it takes {needed} to rule out the rate that the night saw"
        return "inconclusive", None, detail
    return "fixed", 1.0, counts

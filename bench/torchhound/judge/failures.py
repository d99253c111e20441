"""Verdicts on cases that crash, skip a build, or return different outputs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from torchhound.judge.observations import both_ran
from torchhound.judge.sequential import sign_evidence
from torchhound.records.metrics import Policy
from torchhound.records.results import ArmResult, Pair

SKIPPED = "unsupported in both arms"
"""How the detail of a `failing` row starts when the case chose not to run, and nothing went wrong."""

_STREAK = 4
_TIMEOUT_STREAK = 3

# An output that sometimes varies is as likely to do so in either arm, so the treatment's varies 8 times
# before the control's does in under 1 run of 256. Fewer mismatches will do if no pair agreed.
_MISMATCHES, _UNANIMOUS_MISMATCHES = 8, 3
_PAIRS_PER_MISMATCH = 20  # a rarer mismatch is not pursued
_PAIRS_AFTER_UNSTABLE = 6  # they replace the pairs that were cancelled

# Failures are ignored as stray once there is at most one in this many pairs.
_PAIRS_PER_STRAY = 10

# Only a flaky case can fail the sign test by chance, so the error rate is shared by this many, not by all.
_FLAKY_CASES = 10


@dataclass(frozen=True)
class FailureVerdict:
    verdict: Literal["broken", "fixed", "failing", "added", "removed", "inconclusive", "unchanged"]
    detail: str


@dataclass(frozen=True)
class Failures:
    """How often each arm failed."""

    pairs: int
    control_alone: int
    treatment_alone: int
    both: int
    detail: str

    @property
    def evidence(self) -> float:
        """The e-value that the arm which failed more often is the flakier one."""
        fewer, more = sorted((self.control_alone, self.treatment_alone))
        return sign_evidence(more, fewer)

    @property
    def excess(self) -> int:
        """How many more pairs the treatment failed in than the control did."""
        return max(self.treatment_alone - self.control_alone, 0)

    @property
    def in_doubt(self) -> bool:
        excess = abs(self.treatment_alone - self.control_alone)
        return self.evidence > 1 and excess * _PAIRS_PER_STRAY > self.pairs

    @property
    def suspect(self) -> bool:
        """Whether one arm failed so much more often that the case cannot be called unchanged."""
        return self.in_doubt and abs(self.treatment_alone - self.control_alone) > 1


def count_failures(pairs: Sequence[Pair]) -> Failures:
    failed = [(pair.control.status != "ok", pair.treatment.status != "ok") for pair in pairs]
    notes = (_note(arm, [getattr(pair, arm) for pair in pairs]) for arm in ("treatment", "control"))
    return Failures(
        pairs=len(pairs),
        control_alone=failed.count((True, False)),
        treatment_alone=failed.count((False, True)),
        both=failed.count((True, True)),
        detail="; ".join(filter(None, notes)),
    )


def failure_outcome(pairs: Sequence[Pair], policy: Policy) -> FailureVerdict | None:
    """The verdict of a case that does not run in both arms. None if it does, or while that is in doubt."""
    for pair in pairs:
        if "unsupported" in (pair.control.status, pair.treatment.status):
            return _unsupported(pair)
    failures = count_failures(pairs)
    if _is_streak([(pair.treatment, pair.control) for pair in pairs]):
        return FailureVerdict("broken", failures.detail)
    if _is_streak([(pair.control, pair.treatment) for pair in pairs]):
        return FailureVerdict("fixed", failures.detail)
    if failures.evidence >= _FLAKY_CASES / policy.false_discovery_rate:
        worse = failures.treatment_alone > failures.control_alone
        return FailureVerdict("broken" if worse else "fixed", failures.detail)
    if not failures.in_doubt and not any(map(both_ran, pairs)):
        hung = any(pair.control.status == pair.treatment.status == "timeout" for pair in pairs)
        if hung or failures.both >= 2:
            return FailureVerdict("failing", failures.detail)
    return None


def output_outcome(pairs: Sequence[Pair]) -> FailureVerdict | None:
    """None where the outputs agree, or cannot be judged."""
    counted = output_pairs(pairs)
    if not (mismatches := [pair for pair in counted if pair.output == "different"]):
        return None
    summary = f"outputs differ in {len(mismatches)} of {len(counted)} pairs"
    detail = _join(summary, mismatches[-1].output_detail)
    return FailureVerdict("broken" if _is_output_wrong(pairs) else "inconclusive", detail)


def output_pairs(pairs: Sequence[Pair]) -> list[Pair]:
    """The pairs whose outputs count. An `unstable` pair cancels itself and those before it."""
    start = max((number + 1 for number, pair in enumerate(pairs) if pair.output == "unstable"), default=0)
    return [pair for pair in pairs[start:] if pair.output]


def count_mismatches(pairs: Sequence[Pair]) -> int:
    return sum(pair.output == "different" for pair in output_pairs(pairs))


def output_in_doubt(pairs: Sequence[Pair]) -> bool:
    if any(pair.output == "unstable" for pair in pairs[-_PAIRS_AFTER_UNSTABLE:]):
        return True
    is_frequent = count_mismatches(pairs) * _PAIRS_PER_MISMATCH > len(output_pairs(pairs))
    return is_frequent and not _is_output_wrong(pairs)


def _is_output_wrong(pairs: Sequence[Pair]) -> bool:
    is_unanimous = all(pair.output in (None, "different") for pair in pairs)
    return count_mismatches(pairs) >= (_UNANIMOUS_MISMATCHES if is_unanimous else _MISMATCHES)


def _is_streak(arms: Sequence[tuple[ArmResult, ArmResult]]) -> bool:
    """Whether the first arm alone failed in each of the opening pairs."""
    timeouts = all(arm.status == "timeout" for arm, _ in arms[:_TIMEOUT_STREAK])
    length = _TIMEOUT_STREAK if timeouts else _STREAK
    alone = [arm.status != "ok" and other.status == "ok" for arm, other in arms[:length]]
    return sum(alone) == length


def _unsupported(pair: Pair) -> FailureVerdict:
    control, treatment = pair.control, pair.treatment
    if treatment.status == "ok":
        return FailureVerdict("added", _describe(control))
    if control.status == "ok":
        return FailureVerdict("removed", _describe(treatment))
    if control.status == treatment.status:
        return FailureVerdict("failing", _join(SKIPPED, treatment.detail or control.detail))
    return FailureVerdict("failing", f"treatment: {_describe(treatment)}; control: {_describe(control)}")


def failure_mode(failure: ArmResult | str) -> str:
    """How an arm failed, or how the treatment did according to a `broken` row's detail.

    It is `import`, an exception's name, or `died`: one bug can show as a crash, a hang or lack of memory.
    """
    text = failure.partition(" pairs: ")[2] if isinstance(failure, str) else _describe(failure)
    status, _, detail = text.partition(": ")
    if detail.startswith("on import: "):
        return "import"
    return re.split(r"\W", detail)[0] if status == "error" else "died"


def _note(name: str, arms: Sequence[ArmResult]) -> str:
    failed = [arm for arm in arms if arm.status != "ok"]
    if not failed:
        return ""
    return f"the {name} failed in {len(failed)} of {len(arms)} pairs: {_describe(failed[-1])}"


def _describe(arm: ArmResult) -> str:
    return _join(arm.status.replace("_", " "), arm.detail)


def _join(summary: str, detail: str) -> str:
    return f"{summary}: {detail}" if detail else summary

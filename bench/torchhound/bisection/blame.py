"""Turns the findings of a bisection's searches into its stored result."""

import math
from collections.abc import Sequence
from statistics import median

from torchhound.bisection.checks import PairedCheck
from torchhound.bisection.findings import Finding
from torchhound.bisection.journal import Journal
from torchhound.bisection.state import Signal
from torchhound.builds.commits import Repo
from torchhound.records.bisection import BisectionOutcome, BisectionResult, CaseEffect, Culprit

_PRECEDENCE: tuple[BisectionOutcome, ...] = ("found", "environment", "inconclusive", "not_reproduced")
_MOST_DESCRIBED = 10


def case_effect(signal: Signal, checked: PairedCheck, total_harm: float | None = None) -> CaseEffect:
    """The effect's share is of the signal's harm or, if the signal has none, of `total_harm`."""
    fresh, batches, total = checked.contrast, checked.batches, signal.harm or total_harm
    values = [pair for batch in batches for pair in batch.values]
    ratio = low = high = None
    if not (signal.failures or signal.scale) and fresh.harm is not None:
        sign = -1 if signal.higher_is_better else 1
        ratio = math.exp(sign * fresh.harm)
        if fresh.low is not None and fresh.high is not None:
            low, high = sorted(math.exp(min(sign * bound, 700)) for bound in (fresh.low, fresh.high))
    return CaseEffect(
        case=signal.case,
        metric=signal.metric,
        pairs=sum(len(batch.harms) for batch in batches),
        ratio=ratio,
        low=low,
        high=high,
        failure_rate=fresh.harm if signal.failures else None,
        values=(median(v[0] for v in values), median(v[1] for v in values)) if values else None,
        share=fresh.harm / total if total and fresh.harm is not None and not signal.failures else None,
    )


def culprit_of(finding: Finding, signal: Signal, repo: Repo | None) -> Culprit:
    assert finding.check
    control, treatment = finding.arms
    case = case_effect(signal, finding.check, finding.total_harm)
    errors = [batch.error for batch in finding.check.batches if batch.error and signal.failures]
    return Culprit(
        commits=finding.commits,
        probability=finding.probability,
        ratio=case.ratio,
        control=control,
        treatment=treatment,
        cases=(case,),
        details=tuple(map(repo.describe, finding.commits[-_MOST_DESCRIBED:])) if repo else (),
        error=errors[-1] if errors else "",
        dependency=finding.dependency,
        inside=finding.inside,
        inside_details=tuple(map(repo.describe, (finding.inside or ())[-_MOST_DESCRIBED:])) if repo else (),
    )


def result_of(findings: Sequence[Finding], culprits: Sequence[Culprit], journal: Journal) -> BisectionResult:
    outcome = min((finding.outcome for finding in findings), key=_PRECEDENCE.index)
    # Beside a culprit, the reasons also say what became of the changes that have none.
    reported = ("found", "environment", "inconclusive") if outcome == "found" else (outcome,)
    ordered = sorted(findings, key=lambda finding: finding.outcome != outcome)
    reasons = [finding.reason for finding in ordered if finding.outcome in reported]
    doubtful = (finding.commits for finding in findings if finding.outcome == "inconclusive")
    return BisectionResult(
        outcome=outcome,
        reason="; ".join(filter(None, dict.fromkeys(reasons))),
        culprits=tuple(culprits),
        suspects=tuple(filter(None, dict.fromkeys(doubtful))),
        blocked=all(finding.blocked for finding in findings),
        builds=len(journal.builds),
        compilations=len(journal.compilations),
        measurements=sum(batch.measurements - batch.reused for batch in journal.batches),
    )

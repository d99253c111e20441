"""From findings to the stored result."""

import math
from collections.abc import Sequence
from statistics import median

from torchhound.bisection.findings import Finding
from torchhound.bisection.journal import Batch, Journal
from torchhound.bisection.state import Signal
from torchhound.builds.commits import Repo
from torchhound.planner.contrast import Contrast
from torchhound.planner.evidence import Gap
from torchhound.records.bisection import BisectionOutcome, BisectionResult, CaseEffect, Culprit

_PRECEDENCE: tuple[BisectionOutcome, ...] = ("found", "environment", "inconclusive", "not_reproduced")
_MOST_DESCRIBED = 10


def explained(
    signal: Signal, fresh: Gap | Contrast, batches: Sequence[Batch], whole: float | None
) -> CaseEffect:
    """`whole` stands in for the incident's harm where the signal has none."""
    values = [pair for batch in batches for pair in batch.values]
    whole = signal.harm or whole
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
        share=fresh.harm / whole if whole and fresh.harm is not None and not signal.failures else None,
    )


def culprit_of(finding: Finding, signal: Signal, repo: Repo | None) -> Culprit:
    assert finding.gap
    assert finding.sides
    control, treatment = finding.sides
    case = explained(signal, finding.gap, finding.confirmation, finding.whole)
    errors = [batch.error for batch in finding.confirmation if batch.error and signal.failures]
    return Culprit(
        commits=finding.commits,
        probability=finding.gap.probability,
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
    reasons = [finding.reason for finding in findings if finding.outcome == outcome]
    if outcome == "found":
        reasons += [
            finding.reason for finding in findings if finding.outcome in ("environment", "inconclusive")
        ]
    doubtful = (finding.commits for finding in findings if finding.outcome == "inconclusive")
    return BisectionResult(
        outcome=outcome,
        reason="; ".join(filter(None, dict.fromkeys(reasons))),
        culprits=tuple(culprits),
        suspects=tuple(filter(None, dict.fromkeys(doubtful))),
        blocked=all(finding.blocked for finding in findings),
        builds=len(journal.builds),
        compilations=len(journal.compilations),
        measurements=sum(batch.measurements for batch in journal.batches),
    )

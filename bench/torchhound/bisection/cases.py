"""Bisects a suite's cases: searches on the case that changed most, then tries its culprit on the others."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field

from torchhound.base.wording import counted
from torchhound.bisection.blame import case_effect, culprit_of, result_of
from torchhound.bisection.checks import check
from torchhound.bisection.explanation import difference, explain_culprit
from torchhound.bisection.findings import Finding
from torchhound.bisection.instructions import InstructionSampler
from torchhound.bisection.journal import Journal
from torchhound.bisection.loop import search_floor
from torchhound.bisection.reverting import try_revert
from torchhound.bisection.samplers import SuiteSampler
from torchhound.bisection.stages import Stages
from torchhound.bisection.state import Signal
from torchhound.bisection.survey import survey
from torchhound.builds.workspace import Workspace
from torchhound.comparisons.reproduce import reproduce_command
from torchhound.planner.models import smallest_step
from torchhound.planner.search import MOST_PAIRS
from torchhound.records.bisection import BisectionResult, CaseEffect, Culprit
from torchhound.records.jobs import Job
from torchhound.records.operators import operator_of, representatives

log = logging.getLogger(__name__)

_WORST_FIRST = ("failure", "output", "time", "memory")
# A case gets a search of its own unless the causes found so far account for this share of its change.
_ENOUGH_SHARE = 0.5
# After this many searches with no culprit, the remaining signals of that kind are not searched.
_MOST_FAILED_SEARCHES = 3


@dataclass
class _Cause:
    """A finding, the signal that it was found on, and its effect on each signal that it explains."""

    finding: Finding
    signal: Signal
    cases: dict[Signal, CaseEffect] = field(default_factory=dict)


def _strongest(signals: Sequence[Signal]) -> tuple[list[Signal], list[Signal]]:
    """The signals to bisect, the worst first, and those to leave out."""
    ordered = sorted(signals, key=lambda each: (_WORST_FIRST.index(each.kind), -each.harm))
    cases = {
        kind: representatives(each.case for each in ordered if each.kind == kind) for kind in _WORST_FIRST
    }
    return (
        [each for each in ordered if each.case in cases[each.kind]],
        [each for each in ordered if each.case not in cases[each.kind]],
    )


class SuiteBisection:
    def __init__(self, job: Job, journal: Journal, workspace: Workspace) -> None:
        self._job = job
        self._journal = journal
        self._sampler = (InstructionSampler if job.instructions else SuiteSampler)(job, journal, workspace)
        self._stages = Stages(self._sampler)
        self._findings: list[Finding] = []
        self._causes: dict[tuple[str, ...], _Cause] = {}
        self._dismissed: set[Signal] = set()
        """Signals that need no cause: false alarms, and faint ones in a case that has its culprit."""

    def result(self) -> BisectionResult:
        if isinstance(ends := self._stages.ends, Finding):
            return result_of([ends], [], self._journal)
        signals = self._journal.request.signals or survey(ends, self._sampler)
        if isinstance(signals, Finding):
            return result_of([signals], [], self._journal)
        signals, left_out = _strongest(signals)
        # The cases that were left out are taken to share a cause with those of the same operator.
        tried = {(operator_of(each.case), each.kind) for each in signals}
        untried = [each for each in left_out if (operator_of(each.case), each.kind) not in tried]
        skipped = {*self._search(signals), *untried}
        culprits = [self._culprit(each) for each in self._causes.values() if each.finding.outcome == "found"]
        wheels = dict.fromkeys(each.wheels for each in self._findings if each.wheels)
        unexplained = dict.fromkeys(
            signal.case
            for signal in (*signals, *untried)
            if signal not in self._dismissed
            if signal in skipped or (self._causes and not self._shares(signal))
        )
        differences = tuple(difference(*each, self._sampler.workspace) for each in wheels)
        result = result_of(self._findings, culprits, self._journal)
        sample = f"{len(signals)} of the {len(signals) + len(left_out)} signals were chosen to stand for all"
        reason = "; ".join(filter(None, (result.reason, sample if left_out else "")))
        return result.model_copy(
            update={"differences": differences, "unexplained": tuple(unexplained), "reason": reason}
        )

    def _search(self, signals: Sequence[Signal]) -> list[Signal]:
        """Search for each signal that no earlier cause explains. Returns those that were skipped."""
        failed_searches, skipped = dict.fromkeys(_WORST_FIRST, 0), []
        pending = list(signals)
        while pending:
            signal = pending.pop(0)
            if failed_searches[signal.kind] == _MOST_FAILED_SEARCHES:
                skipped.append(signal)
                continue
            log.info("Bisecting %s, %s", signal.case, signal.metric, extra={"keep": True})
            # Noise may have made a culprit's share look low. Trying that culprit first can save a search.
            partly = [each.finding.commits for each in self._causes.values() if signal in each.cases]
            findings = self._stages.follow(signal, [commits[0] for commits in partly if len(commits) == 1])
            self._findings += findings
            causes = [each for each in findings if each.check and each.outcome in ("found", "environment")]
            failed_searches[signal.kind] += not causes
            if findings[0].outcome == "not_reproduced":
                self._dismissed.add(signal)
            for finding in causes:
                self._add_cause(finding, signal, pending)
            pending = [each for each in pending if self._needs_search(each)]
        return skipped

    def _needs_search(self, signal: Signal) -> bool:
        return signal not in self._dismissed and sum(self._shares(signal)) < _ENOUGH_SHARE

    def _shares(self, signal: Signal) -> list[float]:
        cases = (cause.cases.get(signal) for cause in self._causes.values())
        return [1.0 if case.share is None else case.share for case in cases if case]

    def _add_cause(self, finding: Finding, signal: Signal, others: Sequence[Signal]) -> None:
        """Record the finding and, if it is new, measure its effect on the other signals."""
        assert finding.check
        name = finding.commits or tuple(build.name for build in finding.arms)
        is_new = name not in self._causes
        cause = self._causes.setdefault(name, _Cause(finding, signal))
        cause.cases[signal] = case_effect(signal, finding.check, finding.total_harm)
        if not (is_new and others):
            return
        log.info("Trying the culprit on %s", counted(len(others), "other case"))
        steps = {other: smallest_step(search_floor(other), other.harm) for other in others}
        checks = check(finding.arms, steps, self._sampler)
        named = {signal.case, *(other.case for other in steps if checks[other].is_worse)}
        doubtful = [other for other in steps if checks[other].may_be_worse and not checks[other].is_worse]
        # A faint signal on one more metric of a case that has its culprit is not worth hours of pairs.
        self._dismissed |= {other for other in doubtful if other.case in named}
        # For any other case, even many pairs cost less than the search that it would get.
        longer = {other: steps[other] for other in doubtful if other.case not in named}
        checks |= check(finding.arms, longer, self._sampler, MOST_PAIRS)
        steps = {other: step for other, step in steps.items() if checks[other].is_worse}
        second = check(finding.other_arms, steps, self._sampler) if finding.other_arms else checks
        for other in steps:
            if second[other].may_be_worse:  # otherwise the change shows on only one of the two wheels
                cause.cases[other] = case_effect(other, checks[other])

    def _culprit(self, cause: _Cause) -> Culprit:
        finding, signal, ends = cause.finding, cause.signal, self._stages.ends
        assert not isinstance(ends, Finding)
        control, treatment, base = finding.reproduction or (*finding.arms, None)
        extras: dict[str, object] = {
            "cases": tuple(cause.cases.values()),
            "reproduce": reproduce_command(self._job, control, treatment, signal.case, base),
        }
        if finding.commits:
            extras["revert"] = try_revert(finding, signal, ends, self._sampler)
        repo = self._stages.repo if finding.commits else None
        if signal.kind != "failure" and self._journal.may_measure:
            extras |= explain_culprit(finding, signal, self._sampler, repo)
        return culprit_of(finding, signal, repo).model_copy(update=extras)

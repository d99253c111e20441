"""One bisection for all of an incident's cases: search on the strongest, and try its culprit on the rest."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field

from torchhound.base.wording import counted
from torchhound.bisection.blame import culprit_of, explained, result_of
from torchhound.bisection.checks import check
from torchhound.bisection.explanation import difference, operators
from torchhound.bisection.findings import Finding
from torchhound.bisection.journal import Journal
from torchhound.bisection.loop import search_floor
from torchhound.bisection.reverting import newest_wheel, try_revert
from torchhound.bisection.samplers import SuiteSampler
from torchhound.bisection.stages import Stages
from torchhound.bisection.state import BisectionRequest, Signal
from torchhound.bisection.survey import survey
from torchhound.builds.workspace import Workspace
from torchhound.comparisons.comparison import reproduce_command
from torchhound.planner.models import smallest_step
from torchhound.planner.search import MOST_PAIRS
from torchhound.records.bisection import BisectionResult, CaseEffect, Culprit
from torchhound.records.jobs import Job

log = logging.getLogger(__name__)

_GRAVEST_FIRST = ("failure", "output", "time", "memory")
# A case gets a search of its own unless the causes found so far account for this share of its change.
_ENOUGH_SHARE = 0.5
# After this many searches with no culprit, the weaker cases of that kind are not worth theirs.
_MOST_FRUITLESS = 3


@dataclass
class _Blame:
    finding: Finding
    signal: Signal
    cases: dict[Signal, CaseEffect] = field(default_factory=dict)


class CaseWork:
    def __init__(self, request: BisectionRequest, job: Job, journal: Journal, workspace: Workspace) -> None:
        self._request = request
        self._job = job
        self._journal = journal
        self._workspace = workspace
        self._sampler = SuiteSampler(job, journal, workspace)
        self._stages = Stages(self._sampler, journal, workspace)
        self._findings: list[Finding] = []
        self._gone: list[Signal] = []
        self._skipped: list[Signal] = []
        self._settled: list[Signal] = []
        self._blames: dict[tuple[str, ...], _Blame] = {}

    def result(self) -> BisectionResult:
        if isinstance(ends := self._stages.ends, Finding):
            return result_of([ends], [], self._journal)
        signals = self._request.signals or survey(ends, self._sampler, self._journal, self._workspace)
        if isinstance(signals, Finding):
            return result_of([signals], [], self._journal)
        self._search(sorted(signals, key=lambda signal: (_GRAVEST_FIRST.index(signal.kind), -signal.harm)))
        culprits = [
            self._culprit(blame) for blame in self._blames.values() if blame.finding.outcome == "found"
        ]
        wheels = dict.fromkeys(each.wheels for each in self._findings if each.wheels)
        real = [signal for signal in signals if signal not in (*self._gone, *self._settled)]
        left = dict.fromkeys(
            signal.case
            for signal in real
            if signal in self._skipped or (self._blames and not self._shares(signal))
        )
        extras = {
            "differences": tuple(difference(*each, self._workspace) for each in wheels),
            "unexplained": tuple(left),
        }
        return result_of(self._findings, culprits, self._journal).model_copy(update=extras)

    def _search(self, pending: list[Signal]) -> None:
        fruitless = dict.fromkeys(_GRAVEST_FIRST, 0)
        while pending:
            signal, *pending = pending
            if fruitless[signal.kind] == _MOST_FRUITLESS:
                self._skipped.append(signal)
                continue
            log.info("Bisecting %s, %s", signal.case, signal.metric, extra={"keep": True})
            # A culprit whose share came out low by noise is confirmed again, and spares the case a search.
            partly = [each.finding.commits for each in self._blames.values() if signal in each.cases]
            findings = self._stages.follow(signal, [commits[0] for commits in partly if len(commits) == 1])
            self._findings += findings
            causes = [each for each in findings if each.gap and each.outcome in ("found", "environment")]
            fruitless[signal.kind] += not causes
            if findings[0].outcome == "not_reproduced":
                self._gone.append(signal)
            for finding in causes:
                self._blame(finding, signal, pending)
            pending = [
                other
                for other in pending
                if other not in self._settled and sum(self._shares(other)) < _ENOUGH_SHARE
            ]

    def _shares(self, signal: Signal) -> list[float]:
        cases = (blame.cases.get(signal) for blame in self._blames.values())
        return [1.0 if case.share is None else case.share for case in cases if case]

    def _blame(self, finding: Finding, signal: Signal, others: Sequence[Signal]) -> None:
        assert finding.gap
        assert finding.sides
        name = finding.commits or tuple(build.name for build in finding.sides)
        is_new = name not in self._blames
        blame = self._blames.setdefault(name, _Blame(finding, signal))
        blame.cases[signal] = explained(signal, finding.gap, finding.confirmation, finding.whole)
        if not (is_new and others):
            return
        log.info("Trying the culprit on %s", counted(len(others), "other case"))
        steps = {other: smallest_step(search_floor(other), other.harm) for other in others}
        checks = check(finding.sides, steps, self._sampler, self._journal)
        named = {signal.case, *(other.case for other in steps if checks[other].is_worse)}
        doubtful = [other for other in steps if checks[other].may_be_worse and not checks[other].is_worse]
        # A faint signal on one more metric of a case that has its culprit is not worth hours of pairs.
        self._settled += [other for other in doubtful if other.case in named]
        # For any other case, even many pairs cost less than the search that it would get.
        longer = {other: steps[other] for other in doubtful if other.case not in named}
        checks |= check(finding.sides, longer, self._sampler, self._journal, MOST_PAIRS)
        steps = {other: step for other, step in steps.items() if checks[other].is_worse}
        second = (
            check(finding.other_sides, steps, self._sampler, self._journal) if finding.other_sides else checks
        )
        for other in steps:
            if second[other].may_be_worse:  # or it is slow only in a probe
                blame.cases[other] = explained(other, checks[other].contrast, checks[other].batches, None)

    def _culprit(self, blame: _Blame) -> Culprit:
        finding, signal, ends = blame.finding, blame.signal, self._stages.ends
        assert finding.sides
        assert not isinstance(ends, Finding)
        control, treatment, base = finding.reproduction or (*finding.sides, None)
        extras: dict[str, object] = {
            "cases": tuple(blame.cases.values()),
            "reproduce": reproduce_command(self._job, control, treatment, signal.case, base),
        }
        if finding.commits:
            newest = newest_wheel(ends[1], self._journal, self._workspace)
            good = self._sampler.locked(ends[0])
            extras["revert"] = try_revert(finding, signal, good, newest, self._sampler, self._journal)
        if signal.kind != "failure" and self._journal.may_measure:
            job = self._sampler.job(*finding.sides, "profile")
            found, traces = operators(job, signal, self._sampler, self._journal, self._workspace)
            extras |= {"operators": found, "traces": traces}
        repo = self._stages.repo if finding.commits else None
        return culprit_of(finding, signal, repo).model_copy(update=extras)

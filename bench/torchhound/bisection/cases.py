"""One bisection for all of an incident's cases: search on the strongest, and try its culprit on the rest."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from torchhound.bisection.blame import builds_of, culprit_of, explained, result_of
from torchhound.bisection.contrast import Contrast, contrast_failures, contrast_values
from torchhound.bisection.explanation import difference, operators
from torchhound.bisection.gauges import SuiteGauge, Trial
from torchhound.bisection.journal import Batch, Journal
from torchhound.bisection.loop import BATCH_SECONDS, Finding, batch_of
from torchhound.bisection.models import smallest_step
from torchhound.bisection.results import Culprit, Explained, Result
from torchhound.bisection.stages import Stages
from torchhound.bisection.state import Request, Signal
from torchhound.bisection.survey import survey
from torchhound.comparison import reproduce_command
from torchhound.ids import digest
from torchhound.measure.jobs import Job
from torchhound.report.phrases import counted
from torchhound.workspace import Workspace

log = logging.getLogger(__name__)

# A case gets a search of its own unless the culprits account for this share of its change.
_ENOUGH_SHARE = 0.5
# After this many searches with no culprit, the weaker cases are not worth theirs.
_MOST_FRUITLESS = 3
_MOST_PAIRS = 32
_MOST_MISSES = 3


@dataclass
class _Blame:
    finding: Finding
    signal: Signal
    cases: dict[Signal, Explained] = field(default_factory=dict)


class CaseWork:
    def __init__(self, request: Request, job: Job, journal: Journal, workspace: Workspace) -> None:
        self._request = request
        self._job = job
        self._journal = journal
        self._workspace = workspace
        self._gauge = SuiteGauge(job, journal, workspace)
        self._stages = Stages(request, self._gauge, journal, workspace)
        self._findings: list[Finding] = []
        self._gone: list[Signal] = []
        self._blames: dict[tuple[str, ...], _Blame] = {}

    def result(self) -> Result:
        signals: Sequence[Signal] | Finding = self._request.signals
        if not signals:
            line = self._stages.line(self._request.commits, self._request.bases)
            signals = survey(line, self._gauge, self._journal, self._workspace)
        if isinstance(signals, Finding):
            return result_of([signals], [], self._journal)
        self._search(sorted(signals, key=lambda signal: -signal.harm))
        culprits = [self._culprit(blame) for blame in self._blames.values()]
        wheels = dict.fromkeys(builds_of(each) for each in self._findings if each.outcome == "environment")
        real = [signal for signal in signals if signal not in self._gone]
        left = dict.fromkeys(signal.case for signal in real if culprits and not self._shares(signal))
        extras = {
            "differences": tuple(
                difference(*each, self._job.requirements, self._workspace) for each in wheels
            ),
            "unexplained": tuple(left),
        }
        return result_of(self._findings, culprits, self._journal).model_copy(update=extras)

    def _search(self, pending: list[Signal]) -> None:
        fruitless = 0
        while pending and fruitless < _MOST_FRUITLESS:
            signal, *pending = pending
            log.info("Bisecting %s, %s", signal.case, signal.metric, extra={"keep": True})
            findings = self._stages.follow(signal)
            self._findings += findings
            found = [finding for finding in findings if finding.outcome == "found"]
            fruitless += not found
            if findings[0].outcome == "not_reproduced":
                self._gone.append(signal)
            for finding in found:
                self._blame(finding, signal, pending)
            pending = [other for other in pending if sum(self._shares(other)) < _ENOUGH_SHARE]

    def _shares(self, signal: Signal) -> list[float]:
        cases = (blame.cases.get(signal) for blame in self._blames.values())
        return [1.0 if case.share is None else case.share for case in cases if case]

    def _blame(self, finding: Finding, signal: Signal, others: Sequence[Signal]) -> None:
        assert finding.gap
        name = finding.commits or tuple(build.name for build in builds_of(finding))
        is_new = name not in self._blames
        blame = self._blames.setdefault(name, _Blame(finding, signal))
        blame.cases[signal] = explained(signal, finding.gap, finding.confirmation, finding.whole)
        if not is_new:
            return
        self._try_on(finding, others)
        for other in others:
            batches = self._batches(finding, other)
            if (fresh := _contrast(other, batches)).finding == "worse":
                blame.cases[other] = explained(other, fresh, batches, None)

    def _try_on(self, finding: Finding, signals: Sequence[Signal]) -> None:
        """Measure the culprit against its parent. The cases share each pair's start-up."""
        while self._journal.seconds_left > 0:
            self._journal.check_open()
            if not (doubtful := [each for each in signals if _in_doubt(each, self._batches(finding, each))]):
                return
            log.info("Trying the culprit on %s", counted(len(doubtful), "other case"))
            start = time.monotonic()
            pairs: list[list[Trial]] = []
            with self._gauge.open(*builds_of(finding)) as take_pair:
                while not pairs or (len(pairs) < 2 and time.monotonic() - start < BATCH_SECONDS):
                    pairs.append(take_pair(doubtful))
            seconds = (time.monotonic() - start) / len(doubtful)
            for signal, trials in zip(doubtful, zip(*pairs, strict=True), strict=True):
                self._journal.add_batch(batch_of(_check_id(finding, signal), trials, seconds))

    def _batches(self, finding: Finding, signal: Signal) -> list[Batch]:
        return self._journal.batches_of(_check_id(finding, signal))

    def _culprit(self, blame: _Blame) -> Culprit:
        finding, signal = blame.finding, blame.signal
        assert finding.sides
        control, treatment = builds_of(finding)
        bases = {side.base for side in finding.sides}
        base = bases.pop() if len(bases) == 1 else None
        extras: dict[str, object] = {
            "cases": tuple(blame.cases.values()),
            "reproduce": reproduce_command(self._job, control, treatment, signal.case, base),
        }
        if signal.kind != "failure":
            job = self._gauge.job(control, treatment, "profile")
            found, traces = operators(job, signal, self._gauge, self._journal, self._workspace)
            extras |= {"operators": found, "traces": traces}
        repo = self._stages.repo if finding.commits else None
        return culprit_of(finding, signal, repo).model_copy(update=extras)


def _check_id(finding: Finding, signal: Signal) -> str:
    return digest([(build.name, build.id) for build in builds_of(finding)], signal.case, signal.metric)


def _contrast(signal: Signal, batches: Sequence[Batch]) -> Contrast:
    harms = [harm for batch in batches for harm in batch.harms]
    if signal.failures:
        return contrast_failures(harms)
    return contrast_values(harms, smallest_step(signal.floor, signal.harm))


def _in_doubt(signal: Signal, batches: Sequence[Batch]) -> bool:
    pairs = sum(batch.measurements for batch in batches) // 2
    is_mute = pairs >= _MOST_MISSES and not any(batch.harms for batch in batches)
    return pairs < _MOST_PAIRS and not is_mute and _contrast(signal, batches).finding == "open"

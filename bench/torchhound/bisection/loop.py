"""Runs one search: carries out the planner's steps and stores their results, until the planner stops."""

import logging
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from torchhound.base.ids import digest
from torchhound.base.models import Model
from torchhound.base.wording import counted
from torchhound.bisection.candidates import Candidates
from torchhound.bisection.checks import PairedCheck
from torchhound.bisection.findings import Finding
from torchhound.bisection.journal import Batch, observations
from torchhound.bisection.ranges import record_range
from torchhound.bisection.samplers import BATCH_SECONDS, Progress, Sampler, TakePair, Trial, batch_of
from torchhound.bisection.state import Signal
from torchhound.judge.readings import CLOCKED
from torchhound.planner.contrast import Contrast
from torchhound.planner.evidence import (
    REFERENCE,
    Budget,
    BuildStep,
    CountStep,
    Evidence,
    MeasureStep,
    NextStep,
    StopStep,
    SuspectRange,
)
from torchhound.planner.planner import plan, suspects
from torchhound.planner.search import contrast
from torchhound.records.build import InstallError
from torchhound.records.counts import Count
from torchhound.records.metrics import METRICS

log = logging.getLogger(__name__)

# A build is untestable after this many pairs in a row with no observation. One that has worked gets more.
_MISSES, _MISSES_IF_IT_WORKED = 3, 12
_BAR_CELLS = 48
_NAMED_RANGES = 2
_FLOORS_PER_HARM = 4


class _SearchEnd(Model):
    stop: StopStep
    blocked: bool


class SearchLoop:
    def __init__(self, candidates: Candidates, signal: Signal, sampler: Sampler) -> None:
        self._candidates = candidates
        self._signal = signal
        self._sampler = sampler
        self._journal = sampler.journal
        self._id = digest(candidates.scope, candidates.names, signal.case, signal.metric, signal.kind)
        self._drawn: tuple[tuple[int, int], ...] = ()

    def findings(self) -> list[Finding]:
        record_range(self._journal, self._id, self._candidates, self._signal)
        ended = self._journal.once(f"conclusions/{self._id}", _SearchEnd, self._run)
        stop = ended.stop
        overall = Finding(stop.outcome, stop.reason, total_harm=stop.harm, blocked=ended.blocked)
        return [self._finding(suspect, overall) for suspect in stop.culprits] or [overall]

    def _finding(self, suspect: SuspectRange, overall: Finding) -> Finding:
        good, bad, names = suspect.good, suspect.bad, self._candidates.names
        timed = (batch for batch in self._journal.batches_of(self._id) if batch.counts is None)
        direct = [batch for batch in timed if (batch.control, batch.treatment) == (good, bad)]
        checked = PairedCheck(
            (self._candidates.build(good), self._candidates.build(bad)),
            tuple([batch for batch in direct if batch.confirming] or direct),
            Contrast("worse" if suspect.confirmed else "open", suspect.harm, suspect.low, suspect.high),
        )
        commits = tuple(names[good + 1 : bad + 1])
        return replace(
            overall, commits=commits, before=names[good], check=checked, probability=suspect.probability
        )

    def _run(self) -> _SearchEnd:
        while True:
            self._journal.check_open()
            evidence = self._evidence()
            self._draw(evidence)
            match self._plan(evidence):
                case StopStep() as stop:
                    return self._conclude(stop)
                case BuildStep(positions):
                    self._candidates.make_builds(positions)
                case CountStep(position):
                    self._count(position)
                case MeasureStep() as step:
                    self._measure(step, evidence)

    def _plan(self, evidence: Evidence) -> NextStep:
        """The planner does not accept a step that noise between builds could explain. A search among wheels
        blames no commit, so there it is enough that the night's signal is reproduced.
        """
        builds = len(evidence.built) + max(self._journal.builds_left, 0)
        is_late = self._journal.seconds_left <= 0
        step = plan(evidence, Budget(builds=builds, width=self._candidates.width, out_of_time=is_late))
        is_stuck = evidence.size == 2 or (isinstance(step, StopStep) and step.outcome == "inconclusive")
        if self._candidates.noun == "wheel" and is_stuck:
            last = evidence.size - 1
            ends = contrast(evidence, evidence.probes.get(last, ()))
            if ends.outcome == "worse":
                everything = SuspectRange(
                    REFERENCE, last, 1.0, ends.harm, ends.low, ends.high, confirmed=True
                )
                return StopStep("found", (everything,), harm=ends.harm)
        return step

    def _untestable(self) -> dict[int, str]:
        reasons = {at: each.failure for at, each in self._candidates.outcomes().items() if not each.build}
        for batch in self._journal.batches_of(self._id):
            reasons |= batch.untestable
        return reasons

    def _evidence(self) -> Evidence:
        untestable = frozenset(self._untestable())
        probes, confirmations = observations(self._journal.batches_of(self._id), untestable)
        return Evidence(
            size=len(self._candidates.names),
            built=frozenset(self._candidates.outcomes()) - untestable,
            untestable=untestable,
            probes=probes,
            confirmations=confirmations,
            floor=search_floor(self._signal),
            failures=self._signal.failures,
            may_repeat=self._signal.may_repeat,
            ranks=self._candidates.ranks,
            is_compiled=self._candidates.is_compiled,
            reverts=self._candidates.reverts,
            counts=self._counts(),
        )

    def _counts(self) -> dict[int, dict[str, float]] | None:
        """A count may mislead, so no commit is compiled just to be counted."""
        is_time = self._signal.metric in (*CLOCKED, "instructions")
        if self._candidates.is_compiled or self._signal.failures or not is_time:
            return None
        batches = self._journal.batches_of(self._id)
        return {batch.treatment: batch.counts for batch in batches if batch.counts is not None}

    def _count(self, position: int) -> None:
        start = time.monotonic()
        counts: Sequence[Count] = ()
        builds = self._candidates.build(REFERENCE), self._candidates.build(position)
        with suppress(InstallError):  # it is dealt with if the position is ever timed
            counts = self._sampler.counts(*builds, self._signal.case)
        shares = {each.count: (each.treatment - each.control) / max(each.control, 1) for each in counts}
        seconds = time.monotonic() - start
        self._journal.add_batch(Batch(search=self._id, treatment=position, counts=shares, seconds=seconds))

    def _conclude(self, stop: StopStep) -> _SearchEnd:
        untestable = self._untestable()
        causes = [
            untestable[end] for end in (REFERENCE, len(self._candidates.names) - 1) if end in untestable
        ]
        reason = ": ".join([stop.reason, *causes[:1]])
        return _SearchEnd(stop=replace(stop, reason=reason), blocked=bool(causes))

    def _measure(self, step: MeasureStep, evidence: Evidence) -> None:
        start = time.monotonic()
        arms = step.control, step.treatment
        try:
            if not (builds := self._candidates.arms(step)):
                return
            log.info("Measuring %s against %s", *(self._name(position) for position in reversed(arms)))
            with self._sampler.open(*builds, self._progress(step)) as take_pair:
                trials = list(self._trials(take_pair, step, evidence, start))
        except InstallError as error:
            treatment = self._candidates.outcomes()[step.treatment].build
            side = int(bool(treatment and error.build.name == treatment.name))
            if not self._candidates.may_skip(arms[side], error):
                raise
            trials = [Trial(None, ("", str(error)) if side else (str(error), ""))]
        untestable = {}
        if (last := trials[-1]).harm is None:
            side = _failing_side(last)
            untestable[arms[side]] = last.errors[side] or "it gives no value to compare"
            log.warning("%s cannot be tested: %s", self._name(arms[side]), untestable[arms[side]])
        where = {"control": step.control, "treatment": step.treatment, "confirming": step.confirming}
        batch = batch_of(self._id, trials, time.monotonic() - start)
        self._journal.add_batch(batch.model_copy(update={**where, "untestable": untestable}))

    def _progress(self, step: MeasureStep) -> Progress:
        same = (
            batch
            for batch in self._journal.batches_of(self._id)
            if (batch.control, batch.treatment, batch.confirming)
            == (step.control, step.treatment, step.confirming)
        )
        is_probe = not step.confirming and step.treatment < len(self._candidates.names) - 1
        return Progress({self._signal: sum(batch.measurements // 2 for batch in same)}, is_probe)

    def _trials(
        self, take_pair: TakePair, step: MeasureStep, evidence: Evidence, start: float
    ) -> Iterator[Trial]:
        """The step's pairs. If the last one has no harm, one of the two builds is untestable."""
        working = {REFERENCE, *evidence.probes} if evidence.probes else set()
        observed = misses = 0
        while observed < step.pairs:
            (trial,) = take_pair([self._signal])
            yield trial
            if trial.harm is not None:
                observed, misses = observed + 1, 0
                if time.monotonic() - start > BATCH_SECONDS:
                    return
                continue
            misses += 1
            has_worked = observed or (step.control, step.treatment)[_failing_side(trial)] in working
            if trial.declined or misses >= (_MISSES_IF_IT_WORKED if has_worked else _MISSES):
                return

    def _name(self, position: int) -> str:
        name = self._candidates.names[position]
        return name[:12] if self._candidates.noun == "commit" else name

    def _draw(self, evidence: Evidence) -> None:
        ranges = suspects(evidence)
        if ranges and ranges != self._drawn:
            left = counted(sum(bad - good for good, bad in ranges), self._candidates.noun)
            ends = ", ".join(f"{self._name(good)}..{self._name(bad)}" for good, bad in ranges)
            if len(ranges) > _NAMED_RANGES:
                ends = f"{len(ranges)} ranges"
            log.info("%s %s: %s", bar(evidence.size - 1, ranges), left, ends, extra={"keep": True})
        self._drawn = ranges


def search_floor(signal: Signal) -> float:
    """The planner expects builds to differ by up to a floor for no reason, so the harm must be far larger.

    A secondary metric's floor is wide because small changes in it do not matter, not because of noise.
    """
    if signal.harm > 0 and signal.metric in METRICS and METRICS[signal.metric].secondary_to:
        return min(signal.floor, math.expm1(signal.harm / _FLOORS_PER_HARM))
    return signal.floor


def bar(steps: int, ranges: Sequence[tuple[int, int]]) -> str:
    """Draws the range from the good end to the bad one, with # for the steps that are still suspected."""
    cells = ["."] * min(steps, _BAR_CELLS)
    for good, bad in ranges:
        for step in range(good, bad):
            cells[step * len(cells) // steps] = "#"
    return f"[{''.join(cells)}]"


def _failing_side(trial: Trial) -> int:
    return 0 if trial.errors[0] and not trial.errors[1] else 1

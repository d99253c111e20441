"""One search: the planner's steps, carried out and stored until it stops."""

import logging
import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

from torchhound.base.ids import digest
from torchhound.base.models import Model
from torchhound.base.wording import counted
from torchhound.bisection.candidates import Candidates
from torchhound.bisection.findings import Finding
from torchhound.bisection.journal import Batch, Journal, observations
from torchhound.bisection.ranges import record_range
from torchhound.bisection.samplers import Sampler, TakePair, Trial
from torchhound.bisection.state import Signal
from torchhound.planner.evidence import (
    REFERENCE,
    Budget,
    BuildStep,
    Evidence,
    Gap,
    MeasureStep,
    NextStep,
    StopStep,
)
from torchhound.planner.planner import plan, suspects
from torchhound.planner.search import contrast
from torchhound.records.build import InstallError
from torchhound.records.metrics import METRICS

log = logging.getLogger(__name__)

# A kill loses little more than this much measuring.
BATCH_SECONDS = 5
# Pairs in a row with no observation that make a build untestable: if it never gave one, and if it did.
_PATIENCE, _PATIENCE_ONCE_PROVEN = 3, 12
_BAR_CELLS = 48
_NAMED_RANGES = 2
_FLOORS_PER_HARM = 4


class _SearchEnd(Model):
    stop: StopStep
    blocked: bool


class Loop:
    def __init__(self, line: Candidates, signal: Signal, sampler: Sampler, journal: Journal) -> None:
        self._line = line
        self._signal = signal
        self._sampler = sampler
        self._journal = journal
        self._id = digest(line.scope, line.names, signal.case, signal.metric, signal.kind)
        self._drawn: tuple[tuple[int, int], ...] = ()

    def findings(self) -> list[Finding]:
        record_range(self._journal, self._id, self._line, self._signal)
        ended = self._journal.once(f"conclusions/{self._id}", _SearchEnd, self._run)
        stop = ended.stop
        whole = Finding(stop.outcome, stop.reason, whole=stop.harm, blocked=ended.blocked)
        return [self._about(gap, whole) for gap in stop.culprits] or [whole]

    def _about(self, gap: Gap, whole: Finding) -> Finding:
        direct = [
            b for b in self._journal.batches_of(self._id) if (b.control, b.treatment) == (gap.good, gap.bad)
        ]
        return replace(
            whole,
            commits=tuple(self._line.names[gap.good + 1 : gap.bad + 1]),
            before=self._line.names[gap.good],
            sides=(self._line.build(gap.good), self._line.build(gap.bad)),
            gap=gap,
            confirmation=tuple([batch for batch in direct if batch.confirming] or direct),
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
                    self._line.make(positions)
                case MeasureStep() as step:
                    self._measure(step, evidence)

    def _plan(self, evidence: Evidence) -> NextStep:
        """The planner doubts a step that noise between builds could explain. To say that two published wheels
        differ blames no commit, so there it is enough that the night's signal comes back.
        """
        step = plan(evidence, self._budget(evidence))
        is_stuck = evidence.size == 2 or (isinstance(step, StopStep) and step.outcome == "inconclusive")
        if self._line.noun == "wheel" and is_stuck:
            last = evidence.size - 1
            ends = contrast(evidence, evidence.probes.get(last, ()))
            if ends.finding == "worse":
                whole = Gap(REFERENCE, last, 1.0, ends.harm, ends.low, ends.high, confirmed=True)
                return StopStep("found", (whole,), harm=ends.harm)
        return step

    def _untestable(self) -> dict[int, str]:
        reasons = {position: made.failure for position, made in self._line.made().items() if not made.build}
        for batch in self._journal.batches_of(self._id):
            reasons |= batch.untestable
        return reasons

    def _evidence(self) -> Evidence:
        untestable = frozenset(self._untestable())
        probes, confirmations = observations(self._journal.batches_of(self._id), untestable)
        return Evidence(
            size=len(self._line.names),
            built=frozenset(self._line.made()) - untestable,
            untestable=untestable,
            probes=probes,
            confirmations=confirmations,
            floor=search_floor(self._signal),
            failures=self._signal.failures,
            ranks=self._line.ranks,
            is_compiled=self._line.is_compiled,
            reverts=self._line.reverts,
        )

    def _budget(self, evidence: Evidence) -> Budget:
        builds = len(evidence.built) + max(self._journal.builds_left, 0)
        return Budget(builds=builds, width=self._line.width, out_of_time=self._journal.seconds_left <= 0)

    def _conclude(self, stop: StopStep) -> _SearchEnd:
        untestable = self._untestable()
        causes = [untestable[end] for end in (REFERENCE, len(self._line.names) - 1) if end in untestable]
        return _SearchEnd(
            stop=replace(stop, reason=": ".join([stop.reason, *causes[:1]])), blocked=bool(causes)
        )

    def _measure(self, step: MeasureStep, evidence: Evidence) -> None:
        start = time.monotonic()
        arms = step.control, step.treatment
        try:
            if not (builds := self._line.arms(step)):
                return
            log.info("Measuring %s against %s", *(self._name(position) for position in reversed(arms)))
            with self._sampler.open(*builds) as take_pair:
                trials = list(self._trials(take_pair, step, evidence, start))
        except InstallError as error:
            treatment = self._line.made()[step.treatment].build
            side = int(bool(treatment and error.build.name == treatment.name))
            if not self._line.may_skip(arms[side], error):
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

    def _trials(
        self, take_pair: TakePair, step: MeasureStep, evidence: Evidence, start: float
    ) -> Iterator[Trial]:
        """The last has no harm only where an arm is to be given up."""
        proven = {REFERENCE, *evidence.probes} if evidence.probes else set()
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
            has_worked = observed or (step.control, step.treatment)[_failing_side(trial)] in proven
            if trial.declined or misses >= (_PATIENCE_ONCE_PROVEN if has_worked else _PATIENCE):
                return

    def _name(self, position: int) -> str:
        name = self._line.names[position]
        return name[:12] if self._line.noun == "commit" else name

    def _draw(self, evidence: Evidence) -> None:
        ranges = suspects(evidence)
        if ranges and ranges != self._drawn:
            left = counted(sum(bad - good for good, bad in ranges), self._line.noun)
            ends = ", ".join(f"{self._name(good)}..{self._name(bad)}" for good, bad in ranges)
            if len(ranges) > _NAMED_RANGES:
                ends = f"{len(ranges)} ranges"
            log.info("%s %s: %s", bar(evidence.size - 1, ranges), left, ends, extra={"keep": True})
        self._drawn = ranges


def search_floor(signal: Signal) -> float:
    """The planner expects builds to differ by up to a floor for no reason, so the harm must dwarf it.

    A secondary metric's floor is wide because small changes in it do not matter, not because of noise.
    """
    if signal.harm > 0 and signal.metric in METRICS and METRICS[signal.metric].secondary_to:
        return min(signal.floor, math.expm1(signal.harm / _FLOORS_PER_HARM))
    return signal.floor


def batch_of(search: str, trials: Sequence[Trial], seconds: float) -> Batch:
    return Batch(
        search=search,
        harms=tuple(trial.harm for trial in trials if trial.harm is not None),
        values=tuple(trial.values for trial in trials if trial.values),
        error=next((trial.errors[1] for trial in reversed(trials) if trial.errors[1]), ""),
        measurements=2 * len(trials),
        seconds=seconds,
    )


def bar(steps: int, ranges: Sequence[tuple[int, int]]) -> str:
    """A cell for each step from the good end to the bad one, or for several, filled while in play."""
    cells = ["."] * min(steps, _BAR_CELLS)
    for good, bad in ranges:
        for step in range(good, bad):
            cells[step * len(cells) // steps] = "#"
    return f"[{''.join(cells)}]"


def _failing_side(trial: Trial) -> int:
    return 0 if trial.errors[0] and not trial.errors[1] else 1

"""Measures pairs of any two builds, and reduces each pair to what the planner needs."""

import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Protocol

from torchhound.base.ids import digest
from torchhound.base.models import Model
from torchhound.bisection.journal import Batch, Journal
from torchhound.bisection.state import Signal
from torchhound.builds.workspace import Workspace
from torchhound.judge.failures import failure_mode
from torchhound.judge.observations import observation
from torchhound.judge.readings import SECONDARY, measurable
from torchhound.measure.experiment import open_runner
from torchhound.measure.judged import Judged
from torchhound.measure.locking import requirements_of, stored_lock
from torchhound.measure.pairs import PairRunner
from torchhound.records.build import Build, Pin
from torchhound.records.counts import Count
from torchhound.records.jobs import Job
from torchhound.records.results import ArmResult, Case, CaseResult, Pair
from torchhound.store.samples import write_result

# Pairs are stored about this often, so a killed job loses little more than this much measuring.
BATCH_SECONDS = 5

Arms = tuple[Build, Build]


@dataclass(frozen=True)
class Trial:
    """What one pair says about one signal."""

    harm: float | None
    errors: tuple[str, str] = ("", "")
    """The control's and the treatment's."""
    declined: bool = False
    """An arm said that it cannot be tested, so another try would not help."""
    values: tuple[float, float] | None = None
    reused: int = 0
    """How many of its two measurements were taken earlier, for another comparison."""


@dataclass(frozen=True)
class Progress:
    """How far a comparison has come, for a sampler that reuses measurements."""

    pairs: Mapping[Signal, int]
    is_probe: bool = False
    """Its pairs help to choose a suspect."""


TakePair = Callable[[Sequence[Signal]], list[Trial]]


def batch_of(search: str, trials: Sequence[Trial], seconds: float) -> Batch:
    return Batch(
        search=search,
        harms=tuple(trial.harm for trial in trials if trial.harm is not None),
        values=tuple(trial.values for trial in trials if trial.values),
        error=next((trial.errors[1] for trial in reversed(trials) if trial.errors[1]), ""),
        measurements=2 * len(trials),
        reused=sum(trial.reused for trial in trials),
        seconds=seconds,
    )


class Sampler(Protocol):
    journal: Journal

    def open(
        self, control: Build, treatment: Build, progress: Progress
    ) -> AbstractContextManager[TakePair]: ...

    def counts(self, control: Build, treatment: Build, case: str) -> Sequence[Count]:
        """The exact counts of one call, where there are any."""
        return ()


class _Cases(Model):
    cases: tuple[Case, ...]


class _Pins(Model):
    pins: tuple[Pin, ...]


class _Files(Model):
    names: tuple[str, ...]


class SuiteSampler:
    def __init__(self, job: Job, journal: Journal, workspace: Workspace) -> None:
        self._job = job
        self.journal = journal
        self.workspace = workspace
        self._locks: dict[str, _Pins] = {}

    def job(self, control: Build, treatment: Build, step: str) -> Job:
        run = f"{self.journal.id}-{step}"
        builds = dict(zip(("control", "treatment"), self.locked_arms(control, treatment), strict=True))
        return self._job.model_copy(update={"run": run, "role": "bisection", **builds})

    def locked_arms(self, control: Build, treatment: Build) -> Arms:
        """The treatment is locked first, as in any comparison."""
        treatment = self.locked(treatment)
        return self.locked(control), treatment

    def locked(self, build: Build, like: Build | None = None) -> Build:
        """The build with the same dependencies as the bisection's other builds, wherever it allows them.

        With `like`, it gets that build's versions instead, even of packages that it does not require.
        A published wheel may need some that the same commit, compiled here, does not declare.
        """
        if build.wheel is None or build.pins is not None:
            return build
        name = digest(build.model_copy(update={"overlay": None}).id, like and like.id)
        if name not in self._locks:
            self._locks[name] = self.journal.once(f"locks/{name}", _Pins, lambda: self._lock(build, like))
        return build.with_pins(self._locks[name].pins)

    def _lock(self, build: Build, like: Build | None) -> _Pins:
        wheel = build.wheel
        assert wheel
        earlier = list(like.pins or ()) if like else self._earlier_pins()
        if like:  # a commit between two nightlies may pin what only their index has
            build = build.model_copy(update={"variant": like.variant})
        pins = self.workspace.environments.locks.lock(build, requirements_of(self._job, build), earlier).pins
        present = {pin.package for pin in pins or ()} | {each.package for each in (wheel, *build.libraries)}
        return _Pins(pins=(*(pins or ()), *(pin for pin in earlier if like and pin.package not in present)))

    def _earlier_pins(self) -> list[Pin]:
        """The pins of this bisection's builds or, until it has any, those that the night measured with."""
        pins = [pin for lock in self.journal.all_of("locks", _Pins) for pin in lock.pins]
        night = None if pins else stored_lock(self.workspace.store, self._job)
        return [*(night.treatment or ()), *(night.control or ())] if night else pins

    def executed_files(self, good: Build, bad: Build, case: str) -> set[str]:
        """The installed Python files that a case runs with either build, by their names in the wheel."""

        def trace() -> _Files:
            self.journal.check_open()
            with open_runner(self.job(good, bad, "trace"), self.workspace) as (runner, _):
                return _Files(names=tuple(sorted(runner.executed_files(self.case(runner, case)))))

        return set(self.journal.once(f"executed/{digest(case)}", _Files, trace).names)

    def counts(self, control: Build, treatment: Build, case: str) -> Sequence[Count]:
        with open_runner(self.job(control, treatment, "counts"), self.workspace) as (runner, _):
            return runner.counts(self.case(runner, case))

    def case(self, runner: PairRunner, name: str) -> Case:
        known = self.journal.once("cases", _Cases, lambda: _Cases(cases=tuple(runner.cases())))
        return next((case for case in known.cases if case.name == name), Case(name))

    def known_case(self, name: str) -> Case:
        """Like `case`, for when pairs have been measured already."""
        known = self.journal.find("cases", _Cases)
        return next((case for case in (known.cases if known else ()) if case.name == name), Case(name))

    def reuse(self, job: Job, survey: Judged) -> None:
        """Keep the survey's measurements for later comparisons. A time cannot be reused."""

    @contextmanager
    def open(self, control: Build, treatment: Build, progress: Progress) -> Iterator[TakePair]:
        job = self.job(control, treatment, uuid.uuid4().hex).model_copy(update={"instructions": False})
        results: dict[str, CaseResult] = {}

        def take_pair(signals: Sequence[Signal]) -> list[Trial]:
            names = dict.fromkeys(signal.case for signal in signals)
            results.update({name: CaseResult(self.case(runner, name)) for name in names.keys() - results})
            closer = {name: closer_look(results[name], signals) for name in names}
            # An extra first pair finds the parts of an output that vary, or every commit would look bad.
            wrong = dict.fromkeys(each.case for each in signals if each.kind == "output")
            if new := [results[name].case for name in wrong if not results[name].pairs]:
                runner.pair(new)
            pairs = runner.pair([results[name].case for name in names], closer)
            if unstable := [results[name].case for name in wrong if pairs[name].output == "unstable"]:
                pairs |= runner.pair(unstable, closer)
            for name, pair in pairs.items():
                results[name] = CaseResult(results[name].case, (*results[name].pairs, pair))
            return [trial_of(pairs[signal.case], signal) for signal in signals]

        with open_runner(job, self.workspace) as (runner, conditions):
            yield take_pair
        for result in results.values():
            write_result(self.workspace.store, job, result, conditions)


def closer_look(result: CaseResult, signals: Sequence[Signal]) -> set[str]:
    """A failure may show only in a long pair, or only with the default allocator."""
    own = [signal for signal in signals if signal.case == result.case.name]
    is_failure = any(signal.kind == "failure" for signal in own)
    return measurable(SECONDARY if is_failure else {signal.metric for signal in own}, result.pairs)


def trial_of(pair: Pair, signal: Signal) -> Trial:
    errors = _error(pair.control), _error(pair.treatment)
    if "unsupported" in (pair.control.status, pair.treatment.status):
        return Trial(None, errors, declined=True)
    if signal.manner and errors[1] and not errors[0] and failure_mode(pair.treatment) != signal.manner:
        return Trial(None, errors)
    if signal.kind == "failure":
        return Trial(bool(errors[1]) - bool(errors[0]), errors)
    if signal.kind == "output" and pair.output in ("same", "different"):
        return Trial(1.0, ("", pair.output_detail)) if pair.output == "different" else Trial(0.0)
    return Trial(None if signal.failures else observation(pair, signal.metric), errors)


def _error(arm: ArmResult) -> str:
    return "" if arm.status == "ok" else arm.detail or arm.status.replace("_", " ")

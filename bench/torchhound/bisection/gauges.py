"""Pairs of any two builds, reduced to what the planner needs."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Protocol

from torchhound.bisection.journal import Journal
from torchhound.bisection.state import Signal
from torchhound.builds.build import Build
from torchhound.judge.observations import observation
from torchhound.measure.experiment import open_bench
from torchhound.measure.jobs import Job
from torchhound.measure.pairs import Bench
from torchhound.measure.results import ArmResult, Case, CaseResult, Pair
from torchhound.models import Model
from torchhound.store.samples import write_result
from torchhound.workspace import Workspace


@dataclass(frozen=True)
class Trial:
    """What one pair says about one signal."""

    harm: float | None
    errors: tuple[str, str] = ("", "")
    """The control's and the treatment's."""
    declined: bool = False
    """An arm said that it cannot be tested, so another try would not help."""
    values: tuple[float, float] | None = None


TakePair = Callable[[Sequence[Signal]], list[Trial]]


class Gauge(Protocol):
    def open(self, control: Build, treatment: Build) -> AbstractContextManager[TakePair]: ...


class _Cases(Model):
    cases: tuple[Case, ...]


class SuiteGauge:
    def __init__(self, job: Job, journal: Journal, workspace: Workspace) -> None:
        self._job = job
        self._journal = journal
        self._workspace = workspace

    def job(self, control: Build, treatment: Build, step: str) -> Job:
        run = f"{self._journal.id}-{step}"
        builds = {"control": control, "treatment": treatment}
        return self._job.model_copy(update={"run": run, "role": "bisection", **builds})

    def case(self, bench: Bench, name: str) -> Case:
        known = self._journal.once("cases", _Cases, lambda: _Cases(cases=tuple(bench.cases())))
        return next((case for case in known.cases if case.name == name), Case(name))

    @contextmanager
    def open(self, control: Build, treatment: Build) -> Iterator[TakePair]:
        job = self.job(control, treatment, uuid.uuid4().hex)
        results: dict[str, CaseResult] = {}

        def take_pair(signals: Sequence[Signal]) -> list[Trial]:
            names = dict.fromkeys(signal.case for signal in signals)
            results.update({name: CaseResult(self.case(bench, name)) for name in names.keys() - results})
            pairs = bench.pair([results[name].case for name in names])
            for name, pair in pairs.items():
                results[name] = CaseResult(results[name].case, (*results[name].pairs, pair))
            return [_trial(pairs[signal.case], signal) for signal in signals]

        with open_bench(job, self._workspace) as (bench, conditions):
            yield take_pair
        for result in results.values():
            write_result(self._workspace.store, job, result, conditions)


def _trial(pair: Pair, signal: Signal) -> Trial:
    errors = _error(pair.control), _error(pair.treatment)
    if "unsupported" in (pair.control.status, pair.treatment.status):
        return Trial(None, errors, declined=True)
    if signal.kind == "failure":
        return Trial(bool(errors[1]) - bool(errors[0]), errors)
    if signal.kind == "output" and pair.output in ("same", "different"):
        return Trial(float(pair.output == "different"), ("", pair.output_detail))
    return Trial(None if signal.failures else observation(pair, signal.metric), errors)


def _error(arm: ArmResult) -> str:
    return "" if arm.status == "ok" else arm.detail or arm.status.replace("_", " ")

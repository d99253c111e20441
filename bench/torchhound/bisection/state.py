"""A bisection's first and last records: what was asked, and the answer."""

import datetime as dt
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, Self

from torchhound.bisection.results import Result as Result
from torchhound.builds.build import Build
from torchhound.builds.commits import public_location
from torchhound.errors import TorchhoundError
from torchhound.judge.metrics import METRICS
from torchhound.measure.jobs import Job
from torchhound.models import Model
from torchhound.settings import Bisecting
from torchhound.store import Store
from torchhound.store.records import create_record, find_record
from torchhound.store.view import View

if TYPE_CHECKING:
    from torchhound.judge.verdicts import Verdict
    from torchhound.workspace import Workspace

# Kept apart from the evidence, so that listing the open bisections does not list all of that.
_SCHEDULED = "bisections/_scheduled/"


class Signal(Model):
    """What one search looks for."""

    case: str
    metric: str
    kind: Literal["time", "memory", "failure", "output"]
    floor: float
    harm: float = 0.0
    """The incident's, or 0 where it has none."""
    higher_is_better: bool = False
    scale: float | None = None
    """For values that are not all positive: harms are differences in this unit, and not log ratios."""

    @classmethod
    def of(cls, verdict: "Verdict") -> Self:
        metric = METRICS.get(verdict.metric, METRICS["latency"])
        return cls(
            case=verdict.case,
            metric=verdict.metric,
            kind=verdict.kind,
            floor=metric.floor if verdict.floor is None else verdict.floor,
            harm=verdict.harm,
            higher_is_better=metric.higher_is_better,
        )

    @property
    def failures(self) -> bool:
        return self.kind in ("failure", "output")


class Command(Model):
    run: str
    build: str | None = None
    higher_is_better: bool = False
    floor: float


class Request(Model):
    workload: Job | Command
    """Of a job, all but the two builds serves every step."""
    limits: Bisecting
    repo: str | None
    signals: tuple[Signal, ...] = ()
    """With none, the ends are compared first to learn them."""
    wheels: tuple[Build, ...] = ()
    """Published wheels from the good end to the bad one. With none, the ends are those of `commits`."""
    commits: tuple[str, ...] = ()
    bases: tuple[Build, ...] = ()
    """Wheels that `commits` may be laid over."""


def key(bisection_id: str, name: str) -> str:
    return f"bisections/{bisection_id}/{name}"


def result_key(bisection_id: str) -> str:
    return key(bisection_id, "result.json")


def open_bisection(workspace: "Workspace", bisection_id: str, job: Job, signals: Sequence["Verdict"]) -> None:
    """Store the request to bisect an incident, unless there is one."""
    if len({signal.kind for signal in signals}) != 1:
        raise TorchhoundError("A bisection needs signals, all of one kind.")
    settings = workspace.settings
    request = Request(
        workload=job,
        limits=settings.bisecting,
        repo=settings.repo and public_location(settings.repo),
        signals=tuple(map(Signal.of, signals)),
        wheels=(job.control, *_nightlies_between(workspace, job.control, job.treatment), job.treatment),
    )
    save_request(workspace.store, bisection_id, request)
    workspace.store.create(f"{_SCHEDULED}{bisection_id}", b"")


def save_request(store: Store, bisection_id: str, request: Request) -> None:
    create_record(store, key(bisection_id, "request.json"), request)


def read_request(store: Store, bisection_id: str) -> Request:
    if request := find_record(store, key(bisection_id, "request.json"), Request):
        return request
    raise TorchhoundError(f"The store {store.location} has no bisection {bisection_id}.")


def save_result(store: Store, bisection_id: str, result: Result) -> None:
    create_record(store, result_key(bisection_id), result)


def read_result(store: Store, bisection_id: str) -> Result | None:
    return find_record(store, result_key(bisection_id), Result)


def is_finished(store: Store, bisection_id: str) -> bool:
    return store.exists(result_key(bisection_id))


def scheduled(store: Store) -> list[str]:
    """The incidents' bisections."""
    return [name.removeprefix(_SCHEDULED) for name in store.keys(_SCHEDULED)]


def unfinished(store: Store) -> list[str]:
    """The incidents' bisections that have no result yet."""
    view = View(store)
    return [bisection_id for bisection_id in scheduled(store) if not is_finished(view, bisection_id)]


def cancel(store: Store, bisection_id: str, reason: str) -> None:
    """End a bisection that has no result. A job that is measuring stops after its current step."""
    save_result(store, bisection_id, Result(outcome="inconclusive", reason=reason))


def _nightlies_between(workspace: "Workspace", control: Build, treatment: Build) -> list[Build]:
    if not (control.variant and control.variant == treatment.variant):
        return []
    first, last = (dt.date.fromisoformat(build.name.partition(":")[2]) for build in (control, treatment))
    mirror = workspace.mirror(control.variant)
    return [mirror.build(night) for night in mirror.mirrored() if first < night < last]

"""Stores a bisection's request and its result, and lists the bisections that are scheduled."""

import datetime as dt
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Literal, Self

from torchhound.base.errors import TorchhoundError
from torchhound.base.models import Model
from torchhound.bisection.activity import note_progress
from torchhound.builds.branch import Branch
from torchhound.builds.commits import public_location
from torchhound.judge.failures import failure_mode
from torchhound.planner.repeats import is_narrow
from torchhound.records.bisection import BisectionResult
from torchhound.records.build import Build
from torchhound.records.jobs import Job
from torchhound.records.metrics import METRICS
from torchhound.settings.model import Bisecting
from torchhound.store import Store
from torchhound.store.catalog import Entry, add_to_catalog
from torchhound.store.copies import copy_key, create_copied, has_copied, prefetch_copied, read_copied
from torchhound.store.records import read_record
from torchhound.store.snapshot import Snapshot, prefetched
from torchhound.suites.shipping import suite_requirements

if TYPE_CHECKING:
    from torchhound.builds.workspace import Workspace
    from torchhound.judge.verdicts import Verdict

# Kept apart from the evidence, so that listing the open bisections does not list all of that.
SCHEDULED = "bisections/_scheduled/"
_FEW = 8


class Signal(Model):
    """What one search looks for."""

    case: str
    metric: str
    kind: Literal["time", "memory", "failure", "output"]
    floor: float
    harm: float = 0.0
    """The harm that raised the signal, or 0 if there is no figure for it."""
    higher_is_better: bool = False
    scale: float | None = None
    """For values that are not all positive: harms are differences in this unit, and not log ratios."""
    manner: str = ""
    """How the case fails, where that is known. A build that fails in another way cannot be tested."""
    may_repeat: bool = False
    """Its pairs of instruction counts all gave the same harm, so later comparisons may need few."""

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
            manner=failure_mode(verdict.detail) if verdict.kind == "failure" else "",
            may_repeat=verdict.metric == "instructions"
            and is_narrow(verdict.low, verdict.high, verdict.floor),
        )

    @property
    def failures(self) -> bool:
        return self.kind in ("failure", "output")


class Command(Model):
    run: str
    build: str | None = None
    higher_is_better: bool = False
    floor: float


class BisectionRequest(Model):
    workload: Job | Command
    """Every step uses this job, with its own two builds in place of the job's."""
    limits: Bisecting
    repo: str | None
    signals: tuple[Signal, ...] = ()
    """If there are none, the ends are compared first to find them."""
    wheels: tuple[Build, ...] = ()
    """Published wheels from the good end to the bad one. With none, the ends are those of `commits`."""
    commits: tuple[str, ...] = ()
    bases: tuple[Build, ...] = ()
    """Wheels that `commits` may be copied over, as overlays."""

    @property
    def follows_branch(self) -> bool:
        """Whether it is for a night of a branch, whose wheels were compiled here and not published."""
        return isinstance(self.workload, Job) and bool(self.workload.source and self.workload.source.branch)


def key(bisection_id: str, name: str) -> str:
    return f"bisections/{bisection_id}/{name}"


def result_key(bisection_id: str) -> str:
    return key(bisection_id, "result.json")


def open_bisection(workspace: "Workspace", bisection_id: str, job: Job, signals: Sequence["Verdict"]) -> None:
    """Store the request to bisect an incident, unless there is one."""
    if workspace.store.exists(f"{SCHEDULED}{bisection_id}"):
        return
    if len({signal.kind for signal in signals}) != 1:
        raise TorchhoundError("A bisection needs signals, all of one kind.")
    workspace = workspace.for_target(job.target)
    settings = workspace.settings
    request = BisectionRequest(
        workload=job,
        limits=settings.bisecting,
        repo=settings.repo and public_location(settings.repo),
        signals=tuple(map(Signal.of, signals)),
        wheels=(job.control, *_nightlies_between(workspace, job), job.treatment),
    )
    if isinstance(branch := workspace.nightlies("cpu"), Branch) and request.follows_branch:
        with suppress(TorchhoundError):  # an outage must not hold up the announcement
            request = _along_branch(request, job, branch)
    save_request(workspace.store, bisection_id, request)
    schedule(workspace.store, bisection_id)


def schedule(store: Store, bisection_id: str) -> None:
    """Make each night restart the bisection, until it has a result."""
    store.create(f"{SCHEDULED}{bisection_id}", b"")


def save_request(store: Store, bisection_id: str, request: BisectionRequest) -> None:
    note_progress(store, bisection_id)
    if create_copied(store, key(bisection_id, "request.json"), request):
        add_to_catalog(store, "bisections", Entry(dt.datetime.now(dt.UTC), bisection_id))


def read_request(store: Store, bisection_id: str) -> BisectionRequest:
    where = key(bisection_id, "request.json")
    if not (has_copied(store, where) or store.keys(key(bisection_id, ""))):
        raise TorchhoundError(f"The store {store.location} has no bisection {bisection_id}.")
    # With no copy to use, reading it again raises the error that names it.
    return read_copied(store, where, BisectionRequest) or read_record(store, where, BisectionRequest)


def has_request(store: Store, bisection_id: str) -> bool:
    return has_copied(store, key(bisection_id, "request.json"))


def save_result(store: Store, bisection_id: str, result: BisectionResult) -> None:
    create_copied(store, result_key(bisection_id), result)


def read_result(store: Store, bisection_id: str) -> BisectionResult | None:
    """None if there is none yet, or if it cannot be read, in which case the damage is reported."""
    if not is_finished(store, bisection_id):
        return None
    return read_copied(store, result_key(bisection_id), BisectionResult)


def is_finished(store: Store, bisection_id: str) -> bool:
    return has_copied(store, result_key(bisection_id))


def incident_of(bisection_id: str) -> str:
    """An incident's first bisection has the incident's id. Its later ones are ID-2, ID-3 and so on."""
    return bisection_id.partition("-")[0]


def number_of(bisection_id: str) -> int:
    """Which of its incident's bisections it is, counting from 1."""
    number = bisection_id.partition("-")[2]
    return int(number) if number.isdecimal() else 1


def scheduled(store: Store, incident_id: str = "") -> list[str]:
    """The bisections of one incident, or of all. Each incident's oldest comes first."""
    names = (name.removeprefix(SCHEDULED) for name in store.keys(f"{SCHEDULED}{incident_id}"))
    own = (name for name in names if incident_id in ("", incident_of(name)))
    return sorted(own, key=lambda name: (incident_of(name), number_of(name)))


def unfinished(store: Store, incident_id: str = "") -> list[str]:
    """The scheduled bisections that have no result yet."""
    names = scheduled(store, incident_id)
    view = with_results(store, names)
    return [name for name in names if not is_finished(view, name)]


def with_results(store: Store, bisections: Sequence[str]) -> Snapshot:
    """A snapshot that has fetched in parallel what shows whether these bisections are finished."""
    view = prefetched(store, [])
    # An incident from a backfill is never bisected. Two listings show that for all of them.
    if sum(result_key(name) not in view.packed for name in bisections) > _FEW:
        view.list_folders_ahead("bisections/")
        view.list_folders_ahead(copy_key("bisections/"))
    prefetch_copied(view, [result_key(name) for name in bisections])
    return view


def cancel(store: Store, bisection_id: str, reason: str) -> None:
    """End a bisection that has no result. A job that is measuring stops after its current step."""
    save_result(store, bisection_id, BisectionResult(outcome="inconclusive", reason=reason))


def _nights(job: Job) -> list[dt.date]:
    return [dt.date.fromisoformat(build.name.partition(":")[2]) for build in (job.control, job.treatment)]


def _along_branch(request: BisectionRequest, job: Job, branch: Branch) -> BisectionRequest:
    """Add the nights in between, which are compiled already. After a force push, search the new commits."""
    (first, last), repo = _nights(job), branch.days.repo
    good, bad = str(job.control.commit), repo.resolve(str(job.treatment.commit))
    if (fork := branch.days.fork(first, bad)) is None or fork == bad:
        return request
    commits = repo.first_parents(fork, bad)
    if fork != good:
        return request.model_copy(update={"wheels": (), "commits": tuple(commits), "bases": (job.treatment,)})
    nights = {commit: night for night, commit in reversed(branch.mirrored().items()) if first < night < last}
    requirements = [*job.requirements, *suite_requirements(job.selection)]
    between = [
        branch.prepare(nights[commit], requirements)
        for commit in commits[1:-1]
        if commit in nights and branch.is_compiled(branch.compilation(commit, requirements))
    ]
    return request.model_copy(update={"wheels": (job.control, *between, job.treatment)})


def _nightlies_between(workspace: "Workspace", job: Job) -> list[Build]:
    """The installable nightlies between the job's builds. A missing one only means more commits to search."""
    control, treatment = job.control, job.treatment
    if not (control.variant and control.variant == treatment.variant):
        return []
    first, last = _nights(job)
    mirror, builds = workspace.mirror(control.variant), []
    nights = list(mirror.mirrored())
    if sum(first <= night <= last for night in nights) <= (last - first).days:
        with suppress(TorchhoundError):  # a night that did not run has its wheel only on the index
            nights = mirror.nights()
    for night in nights:
        if first < night < last:
            with suppress(TorchhoundError):
                builds.append(workspace.prepare_nightly(control.variant, night, job.requirements))
    return builds

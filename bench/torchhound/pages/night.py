"""The page of one run of a night, with its comparisons."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
from pyarrow.compute import field

from torchhound.base.wording import package_changes
from torchhound.builds.workspace import Workspace
from torchhound.comparisons.reproduce import reproduce_command
from torchhound.incidents.lifecycle import still_shown
from torchhound.judge.rows import Row
from torchhound.judge.table import IS_CHECK, IS_SCREENED, IS_SIGNAL, distinct, to_rows
from torchhound.judge.verdicts import QUIET, Verdict
from torchhound.nights.history import without_repeated_cases
from torchhound.nights.judging import AGAINST
from torchhound.nights.plan import stored_targets
from torchhound.pages.incidents import stored_incidents
from torchhound.pages.paths import NoPageError
from torchhound.pages.read_ahead import NEAR, list_incidents, list_nights
from torchhound.pages.runs import Day, RunView, night_after, night_before, plan_of, read_days
from torchhound.pages.search import MOST_ROWS
from torchhound.records.jobs import Job
from torchhound.records.results import CaseResult
from torchhound.report.incidents import IncidentStatus, read_statuses
from torchhound.store.jobs import completed_cases, completion_key
from torchhound.store.objects import if_intact
from torchhound.store.samples import Conditions, has_result, read_result, result_key
from torchhound.store.screens import read_screen_conditions, screen_key
from torchhound.store.snapshot import Snapshot

_TITLES = {role: f"Against {build}" for role, build in AGAINST.items()}
_TITLES["self_check"] = "Self-check: the control against itself"


@dataclass(frozen=True)
class ComparisonView:
    role: str
    control: dt.date
    shards: Sequence[Job]
    """Empty where the plan is absent or damaged."""
    rows: Sequence[Row]
    left_out: int
    """How many unchanged rows are not shown. They are those with the smallest changes."""
    screened: Sequence[float]
    """For each case that passed the screen, the change that it could have seen. These have no rows."""
    machines: Sequence[str]

    @property
    def title(self) -> str:
        return _TITLES.get(self.role, self.role)

    @cached_property
    def verdicts(self) -> list[Verdict]:
        """The worst first."""
        verdicts = (row.verdict for row in self.rows)
        return sorted(verdicts, key=lambda each: (each.verdict != "broken", not each.is_signal, -each.harm))

    @property
    def case_count(self) -> int:
        return len({row.verdict.case for row in self.rows}) + self.left_out + len(self.screened)

    def reproduce(self, case: str = "") -> str:
        return "".join(reproduce_command(job, job.control, job.treatment, case) for job in self.shards[:1])


@dataclass(frozen=True)
class OtherRun:
    """What another run of the night adds to the main run's page."""

    run: RunView
    added: ComparisonView | None
    """Its cases that no run before it in rank measured. They are part of the night's result."""
    other_signals: Sequence[str]
    """The cases on which it has a signal that the night's result lacks."""


@dataclass(frozen=True)
class NightView:
    target: str
    day: Day
    run: RunView | None
    comparisons: Sequence[ComparisonView]
    other_runs: Sequence[OtherRun]
    """Empty unless `run` is the main run."""
    finished: Sequence[int]
    """For a run with no verdicts: how many shards of each comparison are stored."""
    packages: Sequence[str]
    """How the dependencies of the night's build and its control differ."""
    incidents: Sequence[IncidentStatus]
    earlier: dt.date | None
    later: dt.date | None


def read_night(
    workspace: Workspace, snapshot: Snapshot, target: str, night: dt.date, run_id: str, today: dt.date
) -> NightView:
    list_incidents(snapshot)
    list_nights(snapshot, target, night - NEAR, night + NEAR)
    if target not in workspace.settings.targets and target not in stored_targets(snapshot):
        raise NoPageError(f"There is no target {target}.")
    (day,) = read_days(snapshot, target, night, night, today)
    run = named_run(day.runs, run_id) if run_id else next(iter(day.runs), None)
    comparisons = read_comparisons(snapshot, run) if run else []
    is_main = run is not None and run is day.runs[0]
    # A signal opens an incident whichever run it is in, so the night's own page lists those of every run.
    runs = [each for each in day.runs if is_main or each is run]
    signals = [row for each in runs for row in each.rows(IS_SIGNAL & ~IS_CHECK)]
    known = [incident for incident in stored_incidents(snapshot) if incident.target == target]
    seen = {each.id for each in still_shown(known, signals)}
    incidents = (
        each for each in known if each.id in seen or (each.recovery and each.recovery.night == night)
    )
    waiting = comparisons if run and run.table is None else []
    snapshot.fetch_ahead(completion_key(job) for each in waiting for job in each.shards)
    return NightView(
        target=target,
        day=day,
        run=run,
        comparisons=comparisons,
        other_runs=_other_runs(runs) if len(runs) > 1 else [],
        finished=[sum(snapshot.exists(completion_key(job)) for job in each.shards) for each in waiting],
        packages=[
            line for each in comparisons if each.role == "night" for line in read_packages(snapshot, each)
        ],
        incidents=read_statuses(snapshot, incidents),
        earlier=night_before(snapshot, target, night),
        later=night_after(snapshot, target, night),
    )


def named_run(runs: Sequence[RunView], run_id: str) -> RunView:
    for run in runs:
        if run.id == run_id:
            return run
    raise NoPageError(f"This night has no run {run_id}.")


def read_comparisons(snapshot: Snapshot, run: RunView, case: str | None = None) -> list[ComparisonView]:
    plan = plan_of(snapshot, run)
    shards = {(each.shards[0].role, each.control): each.shards for each in (plan.comparisons if plan else ())}
    table = run.verdicts if case is None else run.verdicts.filter(field("case") == case)
    found = (
        _comparison(table, role, control, shards.get((role, control), ()))
        for role, control in {*shards, *distinct(table, "role", "control_date")}
    )
    order = {role: rank for rank, role in enumerate(_TITLES)}
    return sorted(found, key=lambda each: (order.get(each.role, 1), each.control, each.role))


def _other_runs(runs: Sequence[RunView]) -> list[OtherRun]:
    results = without_repeated_cases(run.verdicts for run in runs)
    shown = {case for table in (runs[0].verdicts, *results) for case in _signalled_cases(table)}
    return [
        OtherRun(
            run,
            _comparison(rows, "night", rows["control_date"][0].as_py(), ()) if rows else None,
            sorted(_signalled_cases(run.verdicts) - shown),
        )
        for run, rows in zip(runs[1:], results[1:], strict=True)
    ]


def _signalled_cases(verdicts: pa.Table) -> set[str]:
    return {case for (case,) in distinct(verdicts, "case", where=IS_SIGNAL & ~IS_CHECK)}


def _comparison(table: pa.Table, role: str, control: dt.date, shards: Sequence[Job]) -> ComparisonView:
    own = table.filter((field("role") == role) & (field("control_date") == control))
    quiet = own.filter(field("verdict") == "unchanged")
    largest = np.argsort(-np.abs(np.log(quiet["ratio"].to_numpy())), kind="stable")[:MOST_ROWS]
    rows = to_rows(own, ~field("verdict").isin(QUIET)) + to_rows(quiet.take(largest))
    places = ((machine, host and f"host {host}") for machine, host in distinct(own, "machine_class", "host"))
    return ComparisonView(
        role=role,
        control=control,
        shards=shards,
        rows=rows,
        left_out=len(quiet) - len(largest),
        screened=own.filter(IS_SCREENED)["detectable"].to_pylist(),
        machines=sorted({", ".join(filter(None, each)) for each in places} - {""}),
    )


def read_samples(
    snapshot: Snapshot, compared: ComparisonView, case: str
) -> tuple[CaseResult, Conditions] | None:
    snapshot.fetch_ahead(result_key(job, case) for job in compared.shards)
    stored = (job for job in compared.shards if has_result(snapshot, job, case))
    completed = (job for job in compared.shards if case in completed_cases(snapshot, job))
    job = next(stored, None) or next(completed, None)
    return if_intact(partial(read_result, snapshot, job, case)) if job else None


def read_packages(snapshot: Snapshot, compared: ComparisonView) -> list[str]:
    """How the dependencies of the two builds differ. They are stored with each case, and with the screen."""
    stored = read_samples(snapshot, compared, compared.rows[0].verdict.case) if compared.rows else None
    conditions = stored[1] if stored else _screen_conditions(snapshot, compared)
    return package_changes(conditions.control, conditions.treatment) if conditions else []


def _screen_conditions(snapshot: Snapshot, compared: ComparisonView) -> Conditions | None:
    jobs = (job for job in compared.shards if compared.screened and snapshot.exists(screen_key(job)))
    job = next(jobs, None)
    return if_intact(partial(read_screen_conditions, snapshot, job)) if job else None

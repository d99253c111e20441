"""One run of a night: its comparisons, and for one case their raw pairs."""

import datetime as dt
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from torchhound.comparison import reproduce_command
from torchhound.judge.incidents import Row
from torchhound.judge.verdicts import Verdict
from torchhound.measure.jobs import Job, completion_key
from torchhound.measure.results import CaseResult
from torchhound.pages.days import Day, mirrored_nights, read_days
from torchhound.pages.incidents import Followed, follow, stored_incidents
from torchhound.pages.runs import Run, plan_of, stored_nights
from torchhound.pages.snapshot import NoPageError, Snapshot
from torchhound.report.phrases import package_changes
from torchhound.store.samples import Conditions, has_result, read_result
from torchhound.workspace import Workspace

_TITLES = {
    "night": "Against its control",
    "follow_up": "Against the last good build",
    "drift": "Against the build before a suspected step",
    "anchor": "Against the anchor",
    "self_check": "Self-check: the control against itself",
}


@dataclass(frozen=True)
class Compared:
    role: str
    control: dt.date
    shards: Sequence[Job]
    """Empty where the plan is absent or damaged."""
    rows: Sequence[Row]

    @property
    def title(self) -> str:
        return _TITLES.get(self.role, self.role)

    @property
    def verdicts(self) -> list[Verdict]:
        """The worst first."""
        verdicts = (row.verdict for row in self.rows)
        return sorted(verdicts, key=lambda each: (each.verdict != "broken", not each.is_signal, -each.harm))

    @property
    def machines(self) -> list[str]:
        named = ((row.machine_class, row.host and f"host {row.host}") for row in self.rows)
        return sorted({", ".join(filter(None, each)) for each in named} - {""})

    def reproduce(self, case: str = "") -> str:
        return "".join(reproduce_command(job, job.control, job.treatment, case) for job in self.shards[:1])


@dataclass(frozen=True)
class NightView:
    target: str
    day: Day
    run: Run | None
    comparisons: Sequence[Compared]
    finished: Sequence[int]
    """For a run with no verdicts: how many shards of each comparison are stored."""
    packages: Sequence[str]
    """How the dependencies of the night's build and its control differ."""
    incidents: Sequence[Followed]
    earlier: dt.date | None
    later: dt.date | None


def read_night(
    workspace: Workspace, snapshot: Snapshot, target: str, night: dt.date, run_id: str, today: dt.date
) -> NightView:
    nights = stored_nights(snapshot).get(target, [])
    if not nights and target not in workspace.settings.targets:
        raise NoPageError(f"There is no target {target}.")
    (day,) = read_days(snapshot, target, mirrored_nights(workspace, snapshot, target), night, night, today)
    run = named_run(day.runs, run_id) if run_id else next(iter(day.runs), None)
    comparisons = read_comparisons(snapshot, run) if run else []
    signals = [row for row in run.measured if row.verdict.is_signal] if run else []
    incidents = (
        incident
        for incident in stored_incidents(snapshot)
        if incident.target == target
        and (any(map(incident.explains, signals)) or (incident.recovery and incident.recovery.night == night))
    )
    waiting = comparisons if run and run.state == "unfinished" else []
    return NightView(
        target=target,
        day=day,
        run=run,
        comparisons=comparisons,
        finished=[sum(snapshot.exists(completion_key(job)) for job in each.shards) for each in waiting],
        packages=[
            line for each in comparisons if each.role == "night" for line in read_packages(snapshot, each)
        ],
        incidents=follow(snapshot, incidents),
        earlier=max((other for other in nights if other < night), default=None),
        later=min((other for other in nights if other > night), default=None),
    )


def named_run(runs: Sequence[Run], run_id: str) -> Run:
    for run in runs:
        if run.id == run_id:
            return run
    raise NoPageError(f"This night has no run {run_id}.")


def read_comparisons(snapshot: Snapshot, run: Run) -> list[Compared]:
    plan = plan_of(snapshot, run)
    shards = {(each.shards[0].role, each.control): each.shards for each in (plan.comparisons if plan else ())}
    rows = defaultdict(list)
    for row in run.rows or ():
        rows[row.role, row.control].append(row)
    found = (Compared(*each, shards.get(each, ()), rows[each]) for each in {*shards, *rows})
    order = {role: rank for rank, role in enumerate(_TITLES)}
    return sorted(found, key=lambda each: (order.get(each.role, 1), each.control, each.role))


def read_samples(snapshot: Snapshot, compared: Compared, case: str) -> tuple[CaseResult, Conditions] | None:
    job = next((job for job in compared.shards if has_result(snapshot, job, case)), None)
    if job is None:
        return None
    return snapshot.attempt(f"{case} of {job.id}", partial(read_result, snapshot, job, case))


def read_packages(snapshot: Snapshot, compared: Compared) -> list[str]:
    stored = read_samples(snapshot, compared, compared.rows[0].verdict.case) if compared.rows else None
    return package_changes(stored[1].control, stored[1].treatment) if stored else []

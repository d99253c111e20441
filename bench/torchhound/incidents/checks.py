"""Measures a proposed fix beside an incident's good and bad builds, and records the result.

A check has four steps: plan, build, measure and conclude. `check_fix` does them in one process, and the DAG
`check_fix` has a task for each.
"""

import datetime as dt
import logging
import uuid
from dataclasses import replace

from torchhound.base.ids import digest
from torchhound.base.models import Model
from torchhound.builds.resolve import pinned_requirement, resolve
from torchhound.builds.workspace import Workspace
from torchhound.comparisons.comparison import comparison_of
from torchhound.comparisons.stored import save_comparison, save_run
from torchhound.incidents.fixes import FixComparison, judge_signal, other_signals, overall_outcome
from torchhound.incidents.model import FixCheck, Incident
from torchhound.incidents.records import record_check
from torchhound.incidents.recovery import watch_of
from torchhound.judge.failures import failure_mode
from torchhound.measure.experiment import run_experiment
from torchhound.measure.judged import Judged, judge_experiments
from torchhound.measure.on_demand_verdicts import store_verdicts
from torchhound.records.build import Build
from torchhound.records.jobs import ON_DEMAND, Job
from torchhound.records.metrics import WatchedSeries
from torchhound.store import Store
from torchhound.store.jobs import save_job
from torchhound.suites.shipping import suite_requirements

log = logging.getLogger(__name__)

# A pair that shows which parts of an output vary does not count, and nor do those before it.
_SPARE_PAIRS = 3


class CheckPlan(Model):
    job: Job
    """What both comparisons measure, and how. Its builds are the incident's good and bad ones."""
    target: str
    variant: str
    build: str
    base: str | None = None
    """Both are as the user wrote them."""


class CheckBuilds(Model):
    good: Build
    bad: Build
    fix: Build
    native: Build
    """The build that gives the fix its compiled code."""


def check_fix(
    workspace: Workspace, incident: Incident, job: Job, written: str, base: str | None, user: str
) -> FixCheck:
    """`job` compares the incident's good and bad builds. `written` and `base` are builds as typed."""
    plan = plan_check(workspace, incident, job, uuid.uuid4().hex, written, base)
    builds = resolve_builds(workspace, plan)
    measure_fix(workspace, plan, builds)
    check = replace(judge_fix(workspace.store, incident, plan, builds), user=user)
    record_check(workspace.store, incident, check)
    return check


def plan_check(
    workspace: Workspace, incident: Incident, job: Job, name: str, written: str, base: str | None
) -> CheckPlan:
    """Plans with the same `name` share their samples, so a retry resumes and a new check measures again."""
    variant = job.treatment.variant or workspace.settings.target(job.target).variant
    template = _template(incident, job, f"check-{incident.id}-{name}")
    return CheckPlan(job=template, target=incident.target, variant=variant, build=written, base=base)


def resolve_builds(workspace: Workspace, plan: CheckPlan, is_isolated: bool = False) -> CheckBuilds:
    """Fetch or compile the fix. An isolated store lacks the incident's builds, so it gets those too."""
    workspace, job = workspace.for_target(plan.target), plan.job
    requirements = [*job.requirements, *suite_requirements(job.selection)]

    def fetch(written: str, base: Build | None = None) -> Build:
        return resolve(written, workspace, plan.variant, base, requirements)

    ends = {
        each.name: fetch(job.portable_name(each)) if is_isolated else each
        for each in (job.control, job.treatment)
    }
    base = (ends.get(plan.base) or fetch(plan.base)) if plan.base else None
    fix = fetch(plan.build, base)
    native = base if base and fix.name.startswith("git:") else fix
    return CheckBuilds(good=ends[job.control.name], bad=ends[job.treatment.name], fix=fix, native=native)


def measure_fix(workspace: Workspace, plan: CheckPlan, builds: CheckBuilds) -> None:
    workspace, (with_good, with_bad) = workspace.for_target(plan.target), _jobs(plan, builds)

    def measure(job: Job) -> None:
        log.info("Measuring %s against %s", job.treatment.name, job.control.name, extra={"keep": True})
        run_experiment(save_job(workspace.store, job), workspace)

    measure(with_good)
    if not _fails_to_import(judge_experiments(workspace.store, [with_good])):
        measure(with_bad)


def judge_fix(
    store: Store, incident: Incident, plan: CheckPlan, builds: CheckBuilds, trusted: Store | None = None
) -> FixCheck:
    """`store` holds the samples. This installs nothing, so it is safe on an isolated store.

    For an isolated store, `trusted` is the one in which the two comparisons get their pages.
    """

    def judge(job: Job, against: str) -> Judged:
        judged = judge_experiments(store, [job])
        store_verdicts(store, job, judged)
        if trusted:
            run = f"check-{incident.id}-{digest(store.location, against)}"
            save_run(trusted, run, comparison_of(job, judged), is_isolated=True)
        else:
            save_comparison(store, comparison_of(job, judged))
        return judged

    with_good, with_bad = _jobs(plan, builds)
    first = judge(with_good, "good")
    good, bad = FixComparison(first.results, first.verdicts), FixComparison()
    if not _fails_to_import(first):
        second = judge(with_bad, "bad")
        bad = FixComparison(second.results, second.verdicts)
    signals = tuple(judge_signal(row.verdict, good, bad) for row in incident.signals)
    return FixCheck(
        build=builds.fix,
        time=dt.datetime.now(dt.UTC),
        outcome=overall_outcome(signals),
        signals=signals,
        other_signals=other_signals(incident, good),
        machine_class=first.any_conditions.machine.machine_class if first.any_conditions else "",
        warning=_warning(incident, builds.native),
    )


def _template(incident: Incident, job: Job, run: str) -> Job:
    """The job for both comparisons. Its target is `on-demand`, so it adds to no night's series."""
    watched = [watch_of(row) for row in incident.signals]
    if incident.kind == "output":
        watched = [WatchedSeries(each.case, each.metric, each.pairs + _SPARE_PAIRS) for each in watched]
    else:
        watched += [WatchedSeries(case, "output") for case in incident.cases]
    max_pairs = max(job.judging.max_pairs, *(each.pairs for each in watched))
    cases = {"names": tuple(incident.cases), "keyword": "", "sample": None}
    return job.model_copy(
        update={
            "run": run,
            "role": "compare",
            "target": ON_DEMAND,
            "date": dt.datetime.now(dt.UTC).date(),
            "selection": job.selection.model_copy(update=cases),
            "shard": 0,
            "shards": 1,
            "comparisons": 2,
            "budget_seconds": None,
            "judging": job.judging.model_copy(update={"max_pairs": max_pairs}),
            "watched": tuple(watched),
        }
    )


def _jobs(plan: CheckPlan, builds: CheckBuilds) -> list[Job]:
    """The fix against the good build, and against the bad one."""
    arms = ({"control": control, "treatment": builds.fix} for control in (builds.good, builds.bad))
    return [plan.job.model_copy(update=each) for each in arms]


def _fails_to_import(against_good: Judged) -> bool:
    """Then the fix is not measured against the bad build, which may not import either."""
    return any(row.is_signal and failure_mode(row.detail) == "import" for row in against_good.verdicts)


def _warning(incident: Incident, native: Build) -> str:
    if incident.kind not in ("time", "memory") or native.variant or pinned_requirement(native.name):
        return ""
    if incident.source and incident.source.branch:  # its own builds were compiled by the same recipe
        return ""
    return (
        "A build that was compiled with other tools or options than the published wheels can be faster or "
        "slower than they are, whatever the fix does. If the fix changes only Python files, give it as "
        f"git:REPO@REV with --base nightly:{incident.night}."
    )

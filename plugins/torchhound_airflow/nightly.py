"""The tasks of the `nightly` DAG. They import the engine when they run, which keeps parsing quick."""

import datetime as dt
import logging
from typing import Any

from airflow.sdk import get_current_context, task
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from torchhound.base.names import night_of_run
from torchhound.builds.workspace import Workspace
from torchhound.cluster.orders import Order, experiment_order
from torchhound.nights.runs import NightRun
from torchhound.store import Store
from torchhound_airflow.notices import AlreadyReportedError, log_report, publish_pending
from torchhound_airflow.reasons import logging_reason
from torchhound_airflow.triggers import Trigger, next_attempt

log = logging.getLogger(__name__)

_POKE_MINUTES = 10


def _night_run(store: Store, target: str, context: Any = None) -> NightRun:
    """The stored run that this Airflow run works on."""
    from torchhound.nights.reruns import latest_run

    return latest_run(store, _requested_run(target, context))


def _requested_run(target: str, context: Any = None) -> NightRun:
    context = context or get_current_context()
    params, run = context["params"], context["dag_run"]
    return NightRun(
        target,
        night_of_run(run.run_type, params, run.logical_date or run.run_after),
        run.run_id,
        is_backfill=run.run_type == "backfill" or bool(params["as_backfill"]),
        alerts_on_backfill=bool(params["alert_on_backfill"]),
        retakes=params["retake"],
    )


def record_failure(context: Any) -> None:
    """Called after a task's last try, so that the pages and the digest can say why the night failed."""
    from torchhound.nights.problems import read_problem, record_problem

    target, _, step = context["ti"].task_id.partition(".")
    store, error = Workspace().store, context.get("exception")
    run = _night_run(store, target, context)
    is_outage = step == "wait_for_wheel" and (known := read_problem(store, run)) and known.kind == "outage"
    if not (is_outage or isinstance(error, AirflowFailException)):  # the night's status already shows these
        record_problem(store, run, "failed", str(error or f"The task {step} was ended from outside."))


@task.sensor(mode="reschedule", poke_interval=60 * _POKE_MINUTES, timeout=7 * 24 * 3600)
@logging_reason()
def wait_for_wheel(target: str) -> bool:
    from torchhound.nights.plan import NoNightError, is_published, last_moment_for_wheel
    from torchhound.nights.problems import read_problem

    if (only := get_current_context()["params"]["target"]) not in (None, target):
        raise AirflowSkipException(f"This run is only for {only}.")
    workspace = Workspace()
    run = _night_run(workspace.store, target)
    try:
        if is_published(workspace, run, dt.datetime.now(dt.UTC)):
            return True
    except NoNightError as reason:
        raise AirflowSkipException(str(reason)) from None
    problem = read_problem(workspace.store, run)
    log.warning(
        "%s This task looks again every %d minutes, until %s UTC.",
        problem.reason
        if problem and problem.kind == "outage"
        else f"The build of {run.night} is not out yet.",
        _POKE_MINUTES,
        f"{last_moment_for_wheel(workspace.settings, run.night):%Y-%m-%d %H:%M}",
    )
    return False


@task
@logging_reason()
def plan_builds(target: str) -> list[Order]:
    """For a target that follows a branch: the commits that tonight's plan needs and the store lacks."""
    from torchhound.nights.compiling import night_builds

    workspace = Workspace()
    jobs = night_builds(workspace, _night_run(workspace.store, target))
    return [{"job": job, "label": commit[:12], "target": None} for commit, job in jobs.items()]


@task
@logging_reason()
def plan(target: str) -> list[Order]:
    """Where the jobs will run on this machine, their builds are installed too, while the device is free."""
    from torchhound.measure.preparing import prepare_jobs
    from torchhound.nights.plan import NoNightError, plan_night
    from torchhound.nights.reruns import run_to_plan

    workspace = Workspace(compiles_nights=False)
    try:
        jobs = plan_night(workspace, run_to_plan(workspace.store, _requested_run(target))).jobs
    except NoNightError as reason:
        raise AirflowSkipException(str(reason)) from None
    if workspace.settings.runner == "local":
        prepare_jobs(jobs, workspace)
    return list(map(experiment_order, jobs))


@task
@logging_reason()
def plan_second_look(target: str) -> list[Order]:
    from torchhound.nights.sequence import second_look

    workspace = Workspace()
    return list(map(experiment_order, second_look(workspace, _night_run(workspace.store, target))))


@task
@logging_reason()
def judge(target: str) -> list[Trigger]:
    """Judge, update incidents and report. Returns the run that measures the night again, if it needs one."""
    from torchhound.nights.sequence import conclude_night, mark_reported
    from torchhound.report.night import nights_document, read_report

    workspace = Workspace()
    conclusion = conclude_night(workspace, _night_run(workspace.store, target))
    level = logging.WARNING if conclusion.announced or conclusion.night.status.notes else logging.INFO
    log_report(nights_document([read_report(workspace.store, conclusion)]), level)
    mark_reported(workspace.store, conclusion)
    if conclusion.failure:
        error = AirflowFailException if conclusion.night.is_complete else AlreadyReportedError
        raise error(conclusion.failure)
    if (retake := conclusion.retake) is None:
        return []
    conf = {
        "night": retake.night.isoformat(),
        "target": retake.target,
        "retake": retake.retakes,
        "as_backfill": retake.is_backfill,
        "alert_on_backfill": retake.alerts_on_backfill,
    }
    return [{"trigger_run_id": retake.run, "conf": conf}]


# These two also run after a skipped or failed night. The task `retake` then still fails the run.
@task(trigger_rule="all_done")
@logging_reason()
def publish(target: str) -> None:
    if (run := _requested_run(target)).may_alert:
        publish_pending(target, run.night)


@task(trigger_rule="all_done")
@logging_reason()
def due_bisections(target: str, ti: Any = None) -> list[Trigger]:
    """Returns a run for each unfinished bisection that has none going: it is new, or its run failed."""
    from torchhound.bisection.state import incident_of
    from torchhound.incidents import lifecycle
    from torchhound.incidents.records import read_incidents

    store = Workspace().store
    if not (_requested_run(target).may_alert and (due := lifecycle.due_bisections(store, target))):
        return []
    requests = {incident.id: incident.requests for incident in read_incidents(store, target)}
    attempts = (next_attempt(ti, each, requests[each]) for each in dict.fromkeys(map(incident_of, due)))
    return list(filter(None, attempts))

"""The tasks of the `nightly` DAG. They import the engine when they run, which keeps parsing quick."""

import datetime as dt
import logging
from typing import TYPE_CHECKING, Any

from airflow.sdk import get_current_context, task
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from torchhound.cluster.orders import Order, experiment_order
from torchhound.errors import TorchhoundError
from torchhound.ids import digest
from torchhound_airflow.logs import log_report
from torchhound_airflow.triggers import Trigger, next_attempt

if TYPE_CHECKING:
    from torchhound.nights.plan import NightRun

_MOST_RETAKES = 2


def _night_run(target: str) -> "NightRun":
    from torchhound.nights.plan import NightRun

    context = get_current_context()
    asked, run = context["params"]["night"], context["dag_run"]
    night = (
        dt.date.fromisoformat(asked)
        if asked
        else (run.logical_date or run.run_after).astimezone(dt.UTC).date()
    )
    return NightRun(target, night, run.run_id)


def _is_backfill() -> bool:
    context = get_current_context()
    return context["dag_run"].run_type == "backfill" or bool(context["params"]["as_backfill"])


def _may_alert() -> bool:
    return not _is_backfill() or bool(get_current_context()["params"]["alert_on_backfill"])


@task.sensor(mode="reschedule", poke_interval=600, timeout=7 * 24 * 3600)
def wait_for_wheel(target: str) -> bool:
    from torchhound.nights.plan import NoNightError, is_published
    from torchhound.workspace import Workspace

    if (only := get_current_context()["params"]["target"]) not in (None, target):
        raise AirflowSkipException(f"This run is only for {only}.")
    try:
        return is_published(Workspace(), target, _night_run(target).night, dt.datetime.now(dt.UTC))
    except NoNightError as reason:
        raise AirflowSkipException(str(reason)) from None


@task
def plan(target: str) -> list[Order]:
    from torchhound.nights.plan import NoNightError, plan_night
    from torchhound.workspace import Workspace

    try:
        jobs = plan_night(Workspace(), _night_run(target), _is_backfill()).jobs
    except NoNightError as reason:
        raise AirflowSkipException(str(reason)) from None
    return list(map(experiment_order, jobs))


@task
def plan_second_look(target: str) -> list[Order]:
    from torchhound.nights.conclude import second_look
    from torchhound.workspace import Workspace

    return list(map(experiment_order, second_look(Workspace(), _night_run(target))))


# A quiet night skips `second_look`.
@task(trigger_rule="none_failed_min_one_success")
def judge(target: str) -> list[Trigger]:
    """Judge, update incidents and report. Returns the run that measures the night again, if it needs one."""
    from torchhound.nights import conclude
    from torchhound.nights.retention import prune_mirror
    from torchhound.nights.summaries import refresh_summaries
    from torchhound.report.incidents import incident_text
    from torchhound.report.night import night_text
    from torchhound.workspace import Workspace

    workspace = Workspace()
    night = conclude.judge_night(workspace.store, _night_run(target))
    report = night_text(night, conclude.machine_record(workspace.store, night))
    log_report(report, logging.INFO if night.is_sound else logging.WARNING)
    refresh_summaries(workspace.store, target, night.run.night)
    if not night.is_sound:
        return [_retake(night.run)]
    incidents = conclude.update_incidents(workspace.store, night)
    news = conclude.raise_alerts(workspace, night, incidents) if _may_alert() else []
    for incident in incidents:
        log_report(incident_text(incident), logging.WARNING if incident in news else logging.INFO)
    try:
        conclude.check_something_ran(night)
    except TorchhoundError as error:
        raise AirflowFailException(str(error)) from None
    if not _is_backfill():
        prune_mirror(workspace, workspace.settings.target(target).variant, night.run.night)
    return []


def _retake(night_run: "NightRun") -> Trigger:
    params = get_current_context()["params"]
    if params["retake"] >= _MOST_RETAKES:
        raise AirflowFailException(
            f"{night_run.target} failed its self-check {_MOST_RETAKES + 1} times in a row."
        )
    return {
        "trigger_run_id": f"retake-{night_run.target}-{night_run.night}-{digest(night_run.run)}",
        "conf": {
            "night": night_run.night.isoformat(),
            "target": night_run.target,
            "retake": params["retake"] + 1,
            "as_backfill": _is_backfill(),
            "alert_on_backfill": params["alert_on_backfill"],
        },
    }


# It runs after a skipped or failed night too. The triggers after `judge` keep a failure visible.
@task(trigger_rule="all_done")
def due_bisections(target: str, ti: Any = None) -> list[Trigger]:
    """A run for each unfinished bisection that has none: the new ones, and those whose run has failed."""
    from torchhound.bisection.state import unfinished
    from torchhound.store.incidents import read_incidents
    from torchhound.workspace import Workspace

    if not _may_alert():
        return []
    store = Workspace().store
    due = {incident.id for incident in read_incidents(store, target)}.intersection(unfinished(store))
    return list(filter(None, (next_attempt(ti, bisection) for bisection in sorted(due))))

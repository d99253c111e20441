"""The tasks of the `check_fix` DAG."""

from dataclasses import replace
from typing import TYPE_CHECKING

from airflow.sdk import get_current_context, task

from torchhound.base.ids import digest
from torchhound.builds.workspace import Workspace
from torchhound.cluster.orders import Order, is_trusted, request_of, store_of
from torchhound.store import open_store
from torchhound_airflow.incident_records import record_trigger, triggering_user
from torchhound_airflow.notices import log_report, publish_pending
from torchhound_airflow.reasons import logging_reason

if TYPE_CHECKING:
    from torchhound.incidents.model import Incident


def _incident(workspace: Workspace) -> "Incident":
    from torchhound.incidents.decisions import find_incident

    return find_incident(workspace.store, get_current_context()["params"]["incident"])


# A failure here is nearly always a mistake in the form, so a retry would only delay the message.
@task(retries=0)
@logging_reason()
def plan() -> list[Order]:
    from torchhound.cluster.trust import submit_check
    from torchhound.incidents.check_requests import validate_fix
    from torchhound.incidents.checks import plan_check
    from torchhound.nights.incident_jobs import incident_job

    context, workspace = get_current_context(), Workspace()
    build, base = context["params"]["build"].strip(), (context["params"]["base"] or "").strip()
    validate_fix(build, base)
    incident = _incident(workspace)
    record_trigger(workspace.store, incident, context, build, base)
    job = incident_job(workspace, incident, incident.signals)
    planned = plan_check(workspace, incident, job, digest(context["run_id"]), build, base or None)
    return [submit_check(workspace, planned)]


@task
@logging_reason()
def plan_measuring(prepared: list[Order]) -> list[Order]:
    target = _incident(Workspace()).target
    return [
        {**prepared[0], "job": f"check/{request_of(prepared[0])}", "label": f"on {target}", "target": target}
    ]


@task(trigger_rule="none_failed")
@logging_reason()
def report(prepared: list[Order]) -> None:
    from torchhound.incidents.check_requests import as_untrusted, judge_requested
    from torchhound.incidents.records import record_check
    from torchhound.report.checks import check_document

    context, workspace = get_current_context(), Workspace()
    incident, samples = _incident(workspace), open_store(store_of(prepared[0], workspace.settings))
    trusted = None if is_trusted(prepared[0]) else workspace.store
    judged = judge_requested(samples, incident, request_of(prepared[0]), trusted)
    if not is_trusted(prepared[0]):
        judged = as_untrusted(judged, context["params"]["build"].strip())
    check = replace(judged, user=triggering_user(context), run=context["run_id"])
    record_check(workspace.store, incident, check)
    log_report(check_document(check))
    publish_pending(incident.target)

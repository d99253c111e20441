"""The tasks of the `bisection` DAG. Its parameter names an incident, which may have several bisections."""

import logging
from functools import partial
from itertools import takewhile
from typing import TYPE_CHECKING, Any

from airflow.sdk import get_current_context, task

from torchhound.builds.workspace import Workspace
from torchhound.cluster.orders import Order
from torchhound.records.jobs import Job
from torchhound_airflow.incident_records import record_trigger
from torchhound_airflow.notices import log_report, publish_pending
from torchhound_airflow.reasons import logging_reason
from torchhound_airflow.triggers import Trigger, bisection_round, next_attempt

if TYPE_CHECKING:
    from torchhound.incidents.model import Incident

log = logging.getLogger(__name__)


def _is_from_the_form(context: Any) -> bool:
    """A run that a night or an earlier round triggered has an id that is made from its parameters."""
    params = context["params"]
    triggered = bisection_round(params["bisection"], params["attempt"], params["round"])
    return bool(context["run_id"] != triggered["trigger_run_id"])


def measuring_order(workspace: Workspace, bisection_id: str) -> Order:
    """The round runs on its incident's target, and avoids the same nodes as the night did."""
    from torchhound.bisection.state import read_request

    workload = read_request(workspace.store, bisection_id).workload
    target, avoid = (workload.target, workload.avoid) if isinstance(workload, Job) else ("on-demand", ())
    workspace.settings.target(target)
    return Order(job=f"bisection/{bisection_id}", label=f"on {target}", target=target, avoid=list(avoid))


@task
@logging_reason()
def start() -> str:
    """The id of the bisection that this run works on. It is empty if another run is doing that."""
    from torchhound.bisection.state import scheduled, unfinished

    context, workspace = get_current_context(), Workspace()
    incident = str(context["params"]["bisection"])
    if _is_from_the_form(context):
        found = _open_unanswered(workspace, incident)
        # Of two runs that people started, the earlier one goes on.
        incident, earlier = found.id, takewhile(lambda each: each.run != context["run_id"], found.requests)
        if next_attempt(context["ti"], incident, earlier) is None:
            log.info("Another run is already bisecting the incident %s", incident)
            return ""
    due = unfinished(workspace.store, incident)
    return due[0] if due else (scheduled(workspace.store, incident) or [incident])[-1]


def _open_unanswered(workspace: Workspace, prefix: str) -> "Incident":
    """Opens the bisections that the incident needs. Returns it with this run's request."""
    from torchhound.incidents.bisecting import bisect_unanswered
    from torchhound.incidents.decisions import find_incident
    from torchhound.incidents.records import reread
    from torchhound.nights.incident_jobs import incident_job

    incident = find_incident(workspace.store, prefix)
    if bisect_unanswered(workspace, incident, partial(incident_job, workspace, incident)):
        record_trigger(workspace.store, incident, get_current_context())
    return reread(workspace.store, incident)


@task
@logging_reason()
def plan(bisection: str) -> list[Order]:
    from torchhound.bisection.rounds import next_builds

    jobs = next_builds(Workspace(), bisection) if bisection else []
    return [{"job": job, "label": job.rpartition("/")[2][:12], "target": None} for job in jobs]


# A round with nothing to compile skips `build`.
@task(trigger_rule="none_failed")
@logging_reason()
def plan_measuring(bisection: str) -> list[Order]:
    from torchhound.bisection.state import is_finished

    workspace = Workspace()
    is_due = bisection and not is_finished(workspace.store, bisection)
    return [measuring_order(workspace, bisection)] if is_due else []


@task(trigger_rule="none_failed")
@logging_reason()
def report(bisection: str) -> list[Trigger]:
    """Report the incident's answer once the bisection has ended. Returns the next round, if one is needed."""
    from torchhound.bisection.answers import read_answer
    from torchhound.bisection.culprit_table import write_culprits
    from torchhound.bisection.state import incident_of, is_finished, scheduled, unfinished
    from torchhound.report.bisection import bisection_document

    if not bisection:
        return []
    context, workspace, incident = get_current_context(), Workspace(), incident_of(bisection)
    store, params = workspace.store, context["params"]
    write_culprits(store, bisection)
    if is_finished(store, bisection) and (answer := read_answer(store, scheduled(store, incident))):
        log_report(bisection_document(answer))
        publish_pending(str(measuring_order(workspace, bisection)["target"]))
    if not unfinished(store, incident):
        return []
    if _is_from_the_form(context):  # its later rounds need ids that no earlier attempt has used
        return list(filter(None, [next_attempt(context["ti"], incident)]))
    return [bisection_round(incident, params["attempt"], params["round"] + 1)]

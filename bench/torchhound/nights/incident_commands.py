"""Bisects an incident or checks a fix in this process, without waiting for a night or for Airflow."""

import datetime as dt
import logging
from collections.abc import Sequence

from torchhound.base.errors import TorchhoundError
from torchhound.base.names import CHECK_FIX
from torchhound.bisection.answers import read_answer
from torchhound.bisection.rounds import run_to_end
from torchhound.bisection.state import read_request, read_result, scheduled
from torchhound.builds.workspace import Workspace
from torchhound.incidents.bisecting import bisect_unanswered
from torchhound.incidents.checks import check_fix
from torchhound.incidents.model import FixCheck, Incident, Request
from torchhound.incidents.records import record_request
from torchhound.judge.rows import Row
from torchhound.measure.counters import counter_for
from torchhound.measure.gpu import NoGpuError, find_gpu
from torchhound.nights.incident_jobs import incident_job
from torchhound.nights.local import Publish
from torchhound.records.bisection import BisectionResult
from torchhound.records.jobs import Job

log = logging.getLogger(__name__)


def bisect_here(workspace: Workspace, publish: Publish, incident: Incident, user: str) -> BisectionResult:
    """Returns the incident's answer. If a bisection could not test its ends, it returns that one's result."""
    store = workspace.store
    in_a_pod = (
        "trigger the DAG `bisection`, from its form or with "
        f"""`airflow dags trigger bisection --conf '{{"bisection": "{incident.id}"}}'`"""
    )

    def job_for(signals: Sequence[Row]) -> Job:
        return _for_this_machine(workspace, incident_job(workspace, incident, signals), in_a_pod)

    due = bisect_unanswered(workspace, incident, job_for)
    if due:
        record_request(store, incident, Request(user, dt.datetime.now(dt.UTC)))
    else:
        log.info("The incident %s already has its answer", incident.id, extra={"keep": True})
    for name in due:
        request = read_request(store, name)
        if isinstance(request.workload, Job):
            _for_this_machine(workspace, request.workload, in_a_pod)
        if request.repo is None:
            log.warning("This bisection was opened with no `repo` setting, so it ends between two wheels.")
        log.info("Running the bisection %s", name, extra={"keep": True})
        run_to_end(workspace, name)
        _publish(workspace, publish, incident)
    blocked = [result for name in due if (result := read_result(store, name)) and result.blocked]
    answer = blocked[0] if blocked else read_answer(store, scheduled(store, incident.id))
    if answer is None:
        raise TorchhoundError(f"The result of the bisection {incident.id} cannot be read.")
    return answer


def check_here(
    workspace: Workspace, publish: Publish, incident: Incident, build: str, base: str | None, user: str
) -> FixCheck:
    in_a_pod = f"check it from the incident's page, or trigger the DAG `{CHECK_FIX}`"
    job = _for_this_machine(workspace, incident_job(workspace, incident, incident.signals), in_a_pod)
    check = check_fix(workspace, incident, job, build, base, user)
    _publish(workspace, publish, incident)
    return check


def _for_this_machine(workspace: Workspace, job: Job, in_a_pod: str) -> Job:
    """`in_a_pod` says how to have the cluster do the work."""
    try:
        find_gpu(job.device)
    except NoGpuError as error:
        other_way = f", or {in_a_pod}" if workspace.settings.runner == "kubernetes" else ""
        raise TorchhoundError(
            f"{error} Run this command on a machine like those of the target {job.target}{other_way}."
        ) from None
    counter_for(job)  # so that a missing one is reported before anything is built
    return job


def _publish(workspace: Workspace, publish: Publish, incident: Incident) -> None:
    """Send the result, but only for an incident that a night has already announced."""
    try:
        publish(workspace, incident.target, dt.datetime.now(dt.UTC).date())
    except (TorchhoundError, OSError) as error:
        log.warning("The result is stored, and the next night will send it. %s", error)

"""The job that measures an incident's cases again, outside a night."""

from collections.abc import Sequence

from torchhound.bisection.state import has_request
from torchhound.builds.workspace import Workspace
from torchhound.incidents.bisecting import bisected_job, job_between
from torchhound.incidents.model import Incident
from torchhound.judge.rows import Row
from torchhound.judge.table import distinct
from torchhound.nights.controls import Nightlies
from torchhound.nights.plan import Plan
from torchhound.nights.runs import NightRun
from torchhound.records.jobs import Job
from torchhound.store import Store
from torchhound.store.records import intact_record
from torchhound.store.verdicts import intact_summaries, summaries
from torchhound.suites.shipping import is_outdated


def incident_job(workspace: Workspace, incident: Incident, signals: Sequence[Row]) -> Job:
    """Compares the incident's good and bad builds on the workload that showed `signals`.

    The suite, device, threads and requirements are that night's. The rest comes from today's settings.
    """
    settings, store = workspace.settings, workspace.store
    jobs = _planned_jobs(store, incident, signals)
    if not jobs and has_request(store, incident.id) and (bisected := bisected_job(store, incident.id)):
        jobs = [bisected]
    if not jobs or is_outdated(jobs[0].selection):
        return _from_settings(workspace, incident)
    job = job_between(workspace, incident, signals, jobs)
    measuring = settings.measuring.model_copy(update={"threads": job.measuring.threads})
    builds = workspace.for_target(incident.target).build_settings
    return job.model_copy(
        update={"measuring": measuring, "judging": settings.judging, "build_settings": builds}
    )


def _planned_jobs(store: Store, incident: Incident, signals: Sequence[Row]) -> list[Job]:
    """The jobs of the run that measured most of these cases. A night's runs can have different suites."""
    wanted = {(row.verdict.case, row.verdict.definition) for row in signals}
    known: dict[NightRun, int] = {}
    for night in sorted({row.night for row in signals}):
        judged = summaries(store, incident.target, night, night)
        for _, table in intact_summaries(store, judged, ["run", "case", "definition"]):
            for (name,) in distinct(table, "run"):
                cases = distinct(table, "case", "definition")
                known[NightRun(incident.target, night, name)] = len(wanted & cases)
    for run in sorted(known, key=lambda run: -known[run]):
        if known[run] and (plan := intact_record(store, run.key, Plan)):
            return [each.shards[0] for each in plan.comparisons if each.role != "self_check"]
    return []


def _from_settings(workspace: Workspace, incident: Incident) -> Job:
    run = NightRun(incident.target, incident.night, f"incident-{incident.id}")
    nightlies = Nightlies(workspace, run, names=tuple(incident.cases))
    return nightlies.job("night", incident.control, nightlies.suite)

"""Opens an incident's bisections. The first has the incident's id, and later ones are ID-2, ID-3 and so on.

They run one after the other, oldest first, so that each can try the culprits of those before it.
"""

from collections.abc import Callable, Iterable, Sequence

from torchhound.bisection import state
from torchhound.bisection.answers import is_answer, read_results, searched_series
from torchhound.builds.resolve import resolve
from torchhound.builds.workspace import Workspace
from torchhound.incidents.model import Incident, IncidentError
from torchhound.incidents.records import record_bisection
from torchhound.judge.rows import Row
from torchhound.records.jobs import Job
from torchhound.records.machine import HARDWARE_COUNTERS
from torchhound.records.operators import operator_of
from torchhound.store import Store
from torchhound.store.objects import if_intact
from torchhound.suites.shipping import is_outdated, suite_requirements

JobFor = Callable[[Sequence[Row]], Job]
"""Gives the job that measures these signals on the incident's good and bad builds."""


def bisect_new_signals(workspace: Workspace, incident: Incident, job_for: JobFor) -> None:
    """Open a bisection for the signals that no bisection of the incident covers yet."""
    opened = _opened(workspace.store, incident)
    _open_for_rest(workspace, incident, opened, opened, job_for)


def bisect_unanswered(workspace: Workspace, incident: Incident, job_for: JobFor) -> list[str]:
    """Open a bisection for the signals that have neither an answer nor an unfinished bisection.

    Returns the incident's unfinished bisections in the order to run them: none, if it has its answer.
    """
    store = workspace.store
    if incident.state != "open":
        problem = f"Incident {incident.id} is {incident.state}"
        raise IncidentError(f"{problem}, and only an open one can be bisected.")
    opened = _opened(store, incident)
    for name in state.unfinished(store, incident.id):
        if (job := bisected_job(store, name)) and is_outdated(job.selection):
            state.cancel(store, name, "Its suite was edited, and it has no copy of the suite.")
    answered = [name for name, result in read_results(store, opened).items() if is_answer(result)]
    _open_for_rest(workspace, incident, opened, [*answered, *state.unfinished(store, incident.id)], job_for)
    return state.unfinished(store, incident.id)


def needs_bisecting(store: Store, incident: Incident) -> bool:
    """Whether `bisect_unanswered` would find anything to do for this open incident."""
    answered = [
        name for name, result in read_results(store, incident.bisections).items() if is_answer(result)
    ]
    return bool(_signals_left(store, incident, answered))


def bisected_job(store: Store, bisection_id: str) -> Job | None:
    """The job in a bisection's request. None if the request cannot be read."""
    request = if_intact(lambda: state.read_request(store, bisection_id))
    return request.workload if request and isinstance(request.workload, Job) else None


def job_between(workspace: Workspace, incident: Incident, signals: Sequence[Row], jobs: Sequence[Job]) -> Job:
    """One of a night's jobs, changed to compare the incident's own good and bad builds.

    The range is widened to cover those of `signals` that may have joined only because they share an operator.
    """
    spans = [
        (incident.control, incident.night),
        *(row.span for row in signals if operator_of(row.verdict.case) != row.verdict.case),
    ]
    good, bad = f"nightly:{min(spans)[0]}", f"nightly:{max(night for _, night in spans)}"
    job = next((job for job in jobs if job.control.name == good), jobs[0])
    variant = job.treatment.variant or workspace.settings.target(job.target).variant
    own, requirements = (
        workspace.for_target(job.target),
        [*job.requirements, *suite_requirements(job.selection)],
    )
    builds = {
        arm: build if build.name == name else resolve(name, own, variant, None, requirements)
        for arm, build, name in (("control", job.control, good), ("treatment", job.treatment, bad))
    }
    return job.model_copy(update={**builds, "watched": ()})


def _with_counter_of(signal: Row, job: Job) -> Job:
    """Every round of a bisection counts instructions the way that the night did."""
    if not job.instructions:
        return job
    counter = "hardware" if signal.machine_class.endswith(HARDWARE_COUNTERS) else "valgrind"
    return job.model_copy(update={"measuring": job.measuring.model_copy(update={"counter": counter})})


def _opened(store: Store, incident: Incident) -> list[str]:
    """The bisections that have a request. Schedules any that a killed process left unscheduled."""
    scheduled = state.scheduled(store, incident.id)
    for name in incident.bisections:
        if name not in scheduled and state.has_request(store, name):
            state.schedule(store, name)
            scheduled.append(name)
    return [name for name in incident.bisections if name in scheduled]


def _signals_left(store: Store, incident: Incident, covering: Iterable[str]) -> list[Row]:
    """Those that none of these bisections was asked about. A request that cannot be read covers them all."""
    signals = list(incident.signals)
    for name in covering:
        if (searched := searched_series(store, name)) is None:
            return []
        signals = [row for row in signals if (row.verdict.case, row.verdict.metric) not in searched]
    return signals


def _open_for_rest(
    workspace: Workspace, incident: Incident, opened: Sequence[str], covering: Iterable[str], job_for: JobFor
) -> None:
    """Open a bisection for the signals that none of `covering` was asked about, if there are any."""
    if not (signals := _signals_left(workspace.store, incident, covering)):
        return
    job, name = _with_counter_of(signals[0], job_for(signals)), incident.bisections[-1]
    if name in opened:
        name = f"{incident.id}-{state.number_of(name) + 1}"
        record_bisection(workspace.store, incident, name)
    state.open_bisection(workspace, name, job, [row.verdict for row in signals])

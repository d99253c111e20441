"""The forms on an incident's page: accept, mute, unmute, bisect and check a fix. Each is safe to repeat."""

import datetime as dt
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal, Protocol

from torchhound.base.ids import digest
from torchhound.base.models import Model
from torchhound.base.names import BISECTION, CHECK_FIX
from torchhound.incidents import decisions
from torchhound.incidents.bisecting import needs_bisecting
from torchhound.incidents.check_requests import validate_fix
from torchhound.incidents.model import Incident, IncidentError, Request
from torchhound.incidents.records import record_request
from torchhound.records.metrics import matches
from torchhound.store import Store

DAG_OF_ACTION = {"bisect": BISECTION, "check": CHECK_FIX}
"""The actions that trigger a DAG. Any other only writes a record."""


class IncidentForm(Model):
    """The fields of all the forms, as they were typed."""

    do: Literal["accept", "mute", "unmute", "bisect", "check"] = "accept"
    reason: str = ""
    case: str = ""
    until: str = ""
    note: str = ""
    build: str = ""
    base: str = ""


@dataclass(frozen=True)
class Refusal:
    form: IncidentForm
    message: str


@dataclass(frozen=True)
class Run:
    id: str
    state: str
    is_dag_paused: bool = False

    @property
    def is_live(self) -> bool:
        return self.state in ("queued", "running")


class Dags(Protocol):
    """Airflow's DAGs, for the user who is logged in."""

    def may_trigger(self, dag_id: str) -> bool: ...

    def runs(self, dag_id: str, prefix: str, others: Collection[str]) -> list[Run]:
        """The runs whose ids start with `prefix` or are among `others`, oldest first."""

    def trigger(self, dag_id: str, run_id: str, conf: dict[str, str]) -> bool:
        """False if the DAG already has a run with this id."""


def incident_runs(dags: Dags, dag_id: str, incident: Incident) -> list[Run]:
    """A run that a night or a page started has the incident's id in its own. Any other has a request."""
    return dags.runs(dag_id, incident.id, [request.run for request in incident.requests])


def submit(store: Store, incident: Incident, form: IncidentForm, user: str, dags: Dags) -> None:
    """Raises IncidentError for a mistake in the form. The caller has checked the user's rights."""
    if form.do in DAG_OF_ACTION and incident.state != "open":
        raise decisions.ClosedError(incident)
    now = dt.datetime.now(dt.UTC)
    match form.do:
        case "accept":
            decisions.accept(store, incident, form.reason, user)
        case "mute":
            _check_names_a_case(incident, form.case.strip())
            decisions.mute(store, form.case, _last_night(form.until.strip(), now.date()), form.note, user)
        case "unmute":
            decisions.unmute(store, form.case, user)
        case "bisect" if needs_bisecting(store, incident):
            runs = incident_runs(dags, BISECTION, incident)
            run = _next_run_id(f"{incident.id}-bisect-", incident, runs)
            if run and dags.trigger(BISECTION, run, {"bisection": incident.id}):
                record_request(store, incident, Request(user, now, run))
        case "check":
            build, base = form.build.strip(), form.base.strip()
            validate_fix(build, base)
            prefix = f"{incident.id}-check-{digest(build, base)[:8]}-"
            run = _next_run_id(prefix, incident, dags.runs(CHECK_FIX, prefix, ()))
            if run and dags.trigger(CHECK_FIX, run, {"incident": incident.id, "build": build, "base": base}):
                record_request(store, incident, Request(user, now, run, build, base))


def _next_run_id(prefix: str, incident: Incident, runs: Collection[Run]) -> str | None:
    """None while one of `runs` is doing the work. Two people who ask at once get the same id, so one run."""
    if any(run.is_live for run in runs):
        return None
    used = [*(run.id for run in runs), *(request.run for request in incident.requests)]
    numbers = (each.removeprefix(prefix) for each in used if each.startswith(prefix))
    return f"{prefix}{max((int(each) for each in numbers if each.isdecimal()), default=0) + 1}"


def _check_names_a_case(incident: Incident, pattern: str) -> None:
    if pattern and not any(matches(case, pattern) for case in incident.cases):
        raise IncidentError(
            f"No case of this incident matches {pattern!r}. Write a name, or a pattern with *."
        )


def _last_night(text: str, today: dt.date) -> dt.date:
    try:
        night = dt.date.fromisoformat(text)
    except ValueError:
        raise IncidentError(f"{text!r} is not a date. Write the last muted night as YYYY-MM-DD.") from None
    if night < today:
        raise IncidentError(f"{night} is in the past. Choose {today} or a later date.")
    return night

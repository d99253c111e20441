"""Records on an incident who triggered a run for it, and why a run failed. Its page shows both."""

import datetime as dt
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from torchhound.base.errors import TorchhoundError
from torchhound.base.secrets import scrub
from torchhound.builds.workspace import Workspace
from torchhound.store import Store

if TYPE_CHECKING:
    from torchhound.incidents.model import Incident

_LONGEST_REASON = 1000


def triggering_user(context: Any) -> str:
    return context["dag_run"].triggering_user_name or ""


def record_trigger(store: Store, incident: "Incident", context: Any, build: str = "", base: str = "") -> None:
    from torchhound.incidents.model import Request
    from torchhound.incidents.records import record_request

    request = Request(triggering_user(context), context["dag_run"].run_after, context["run_id"], build, base)
    record_request(store, incident, request)


def record_failure(context: Any) -> None:
    """Called after the last try of a task of `bisection` or `check_fix`."""
    from torchhound.incidents.decisions import find_incident
    from torchhound.incidents.model import FailedRun
    from torchhound.incidents.records import record_failed_run

    params, instance = context["params"], context["ti"]
    reason = scrub(str(context.get("exception") or f"The task {instance.task_id} was ended from outside."))
    failed = FailedRun(instance.dag_id, instance.run_id, dt.datetime.now(dt.UTC), reason[:_LONGEST_REASON])
    with suppress(TorchhoundError):  # the store or the incident's id may be what failed
        store = Workspace().store
        record_failed_run(store, find_incident(store, params.get("incident") or params["bisection"]), failed)

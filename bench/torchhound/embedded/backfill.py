"""Runs past nights as an Airflow backfill. It starts an Airflow if none is running."""

import datetime as dt
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from torchhound.base.errors import TorchhoundError
from torchhound.base.names import BISECTION, NIGHTLY
from torchhound.embedded.api import Api, DagRun
from torchhound.embedded.installation import USER, AlreadyRunningError, Installation
from torchhound.embedded.server import running
from torchhound.embedded.watch import RunWatcher
from torchhound.settings.model import Settings

_POLL_SECONDS = 2


@dataclass(frozen=True)
class BackfilledNight:
    night: dt.date
    failed: bool
    remark: str
    """Why it failed or was skipped."""


def backfill(
    settings: Settings, first: dt.date, last: dt.date, *, bisect: bool, backwards: bool
) -> list[BackfilledNight]:
    """Run the nights that have not yet succeeded, and wait for them and for what they trigger."""
    if first > last:
        raise TorchhoundError(f"The first night, {first}, is after the last, {last}.")
    with _airflow(settings) as (api, wait_until):
        earlier = {run.id for run in api.runs()}
        body = {
            "dag_id": NIGHTLY,
            "from_date": dt.datetime.combine(first, dt.time.min, dt.UTC).isoformat(),
            "to_date": dt.datetime.combine(last, dt.time.max, dt.UTC).isoformat(),  # midnight would drop it
            "run_backwards": backwards,
            "reprocess_behavior": "failed",
            "max_active_runs": 2,
            "dag_run_conf": {"alert_on_backfill": bisect},
        }
        created = api.call("POST", "/backfills", json=body)

        def is_asked_for(run: DagRun) -> bool:
            return run.dag == NIGHTLY and bool(run.logical_date and first <= run.logical_date.date() <= last)

        def is_awaited(run: DagRun) -> bool:
            is_triggered = run.id.startswith("retake-") or (bisect and run.dag == BISECTION)
            return is_asked_for(run) or (is_triggered and run.id not in earlier)

        watch = RunWatcher(api, is_awaited)
        wait_until(watch, _POLL_SECONDS)
        # The scheduler takes half a minute to notice, and until then refuses another backfill.
        if api.call("GET", f"/backfills/{created['id']}")["completed_at"] is None:
            api.call("PUT", f"/backfills/{created['id']}/cancel")
        outcomes = (_outcome(api, run) for run in watch.runs if is_asked_for(run))
        return sorted(outcomes, key=lambda each: each.night)


@contextmanager
def _airflow(settings: Settings) -> Iterator[tuple[Api, Callable[[RunWatcher, float], None]]]:
    """The API, and the way to wait. Whoever started Airflow watches its components."""
    with ExitStack() as stack:
        try:
            server = stack.enter_context(running(settings, scheduled=False))
        except AlreadyRunningError as error:
            yield Api(error.address, USER, Installation(settings).password), _poll
        else:
            yield server.api, server.wait_until


def _poll(watch: RunWatcher, seconds: float) -> None:
    while not watch():
        time.sleep(seconds)


def _outcome(api: Api, run: DagRun) -> BackfilledNight:
    assert run.logical_date
    if run.state == "failed":
        return BackfilledNight(run.logical_date.date(), True, api.failure(run))
    skipped = [task for task in api.tasks(run) if task["state"] == "skipped" and task["try_number"]]
    reasons = [entry["reason"] for task in skipped for entry in api.log(run, task) if entry.get("reason")]
    return BackfilledNight(run.logical_date.date(), False, " ".join(reasons))

"""Runs past nights as Airflow backfills. It starts an Airflow if none is running."""

import datetime as dt
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from torchhound.base.errors import TorchhoundError
from torchhound.base.names import BISECTION, NIGHTLY
from torchhound.bisection.state import scheduled
from torchhound.embedded.api import LIVE, Api, DagRun
from torchhound.embedded.installation import USER, AlreadyRunningError, Installation, Running
from torchhound.embedded.server import running
from torchhound.embedded.watch import RunWatcher
from torchhound.incidents.model import Incident
from torchhound.incidents.records import read_incidents
from torchhound.nights.reruns import judged_statuses
from torchhound.settings.model import Settings
from torchhound.store import open_store

log = logging.getLogger(__name__)

_POLL_SECONDS = 2

WaitUntil = Callable[[Callable[[], bool], float], None]


@dataclass(frozen=True)
class BackfilledNight:
    night: dt.date
    failed: bool
    remark: str
    """Why it failed or was not measured."""


@contextmanager
def backfiller(settings: Settings) -> Iterator["Backfiller"]:
    """Use the Airflow that is running, or start one. Whoever started it watches its components."""
    with ExitStack() as stack:
        while True:
            try:
                server = stack.enter_context(running(settings, scheduled=False, shared=False))
            except AlreadyRunningError as error:
                if error.running is None:
                    log.info(
                        "Waiting for Airflow, which another command is starting or using",
                        extra={"frequent": True},
                    )
                    time.sleep(_POLL_SECONDS)
                    continue
                api = Api(error.running.address, USER, Installation(settings).password)
                found = Backfiller(api, _poll, error.running)
            else:
                found = Backfiller(server.api, server.wait_until, Running.of(server.api.address, settings))
            yield found
            return


def _poll(condition: Callable[[], bool], seconds: float) -> None:
    while not condition():
        time.sleep(seconds)


class Backfiller:
    def __init__(self, api: Api, wait_until: WaitUntil, airflow: Running) -> None:
        self.store, self.targets = open_store(airflow.store), airflow.targets
        self._api, self._wait_until = api, wait_until

    def run(self, first: dt.date, last: dt.date, *, bisect: bool, backwards: bool) -> list[BackfilledNight]:
        """Run the nights that still need it, and wait for them and for what they trigger."""
        api, nights = self._api, [first + dt.timedelta(days) for days in range((last - first).days + 1)]
        if api.is_paused(NIGHTLY):
            raise TorchhoundError(f"The DAG {NIGHTLY} is paused. Unpause it in Airflow, and backfill again.")
        self._look_for_wheels_now()
        self._wait_for_earlier_backfill()
        ended = {run.id: run for run in api.runs(NIGHTLY) if run.state not in LIVE}
        failed = {run.logical_date for run in ended.values() if run.state == "failed"}
        # These leave out the nights that are running, and those that the schedule has no run for.
        dry_run = api.call("POST", "/backfills/dry_run", json=_request(first, last))["backfills"]
        starts = sorted(
            (dt.datetime.fromisoformat(each["logical_date"]) for each in dry_run), reverse=backwards
        )
        due = {start for start in starts if start in failed or self._needs_a_run(start.date(), bisect)}

        def is_asked_for(run: DagRun) -> bool:
            is_in_range = run.night is not None and first <= run.night <= last
            return is_in_range and (run.id not in ended or run.logical_date in due)

        # Airflow's backfill runs a whole range again, so each stretch of due nights gets its own.
        for is_due, stretch in groupby(starts, due.__contains__):
            if is_due:
                self._backfill(list(stretch), bisect, backwards)
        runs = self._wait_for(is_asked_for)
        if bisect:
            self._wait_for_bisections(self.incidents(first, last))
        return [
            self._outcome(night, [run for run in runs if run.night == night], first == last)
            for night in nights
        ]

    def incidents(self, first: dt.date, last: dt.date) -> list[Incident]:
        """The incidents that have a signal on one of these nights."""
        found = read_incidents(self.store)
        return [each for each in found if any(first <= row.night <= last for row in each.signals)]

    def _needs_a_run(self, night: dt.date, bisect: bool) -> bool:
        """A night that has its verdicts is run again only to announce and bisect its signals."""
        by_target = [judged_statuses(self.store, target, night) for target in self.targets]
        has_signals = any(each.state in ("signals", "worse") for statuses in by_target for each in statuses)
        return not all(by_target) or (bisect and has_signals)

    def _look_for_wheels_now(self) -> None:
        """A night that waits for its wheel would otherwise take up to ten minutes to notice it."""
        waiting = self._api.listing(
            f"/dags/{NIGHTLY}/dagRuns/~/taskInstances", "task_instances", state="up_for_reschedule"
        )
        for task in waiting:
            which = {"dag_run_id": task["dag_run_id"], "task_ids": [task["task_id"]]}
            how = {"dry_run": False, "only_failed": False, "reset_dag_runs": False}
            self._api.call("POST", f"/dags/{NIGHTLY}/clearTaskInstances", json=which | how)

    def _wait_for_earlier_backfill(self) -> None:
        """Airflow runs one backfill of a DAG at a time, and goes on with one whose command was stopped."""
        for earlier in self._api.listing("/backfills", "backfills", dag_id=NIGHTLY):
            if earlier["completed_at"] is None:
                name = f"backfill of {earlier['from_date'][:10]} to {earlier['to_date'][:10]}"
                if earlier["is_paused"]:
                    raise TorchhoundError(f"The {name} is paused. Resume or cancel it in Airflow first.")
                log.info("Waiting for the earlier %s", name, extra={"keep": True})
                self._wait_until_completed(earlier["id"])

    def _wait_until_completed(self, backfill_id: int) -> None:
        watch = RunWatcher(self._api, lambda run: run.run_type == "backfill" and run.dag == NIGHTLY)

        def is_completed() -> bool:
            watch()
            return self._is_completed(backfill_id)

        self._wait_until(is_completed, _POLL_SECONDS)

    def _is_completed(self, backfill_id: int) -> bool:
        return self._api.call("GET", f"/backfills/{backfill_id}")["completed_at"] is not None

    def _backfill(self, starts: Sequence[dt.datetime], bisect: bool, backwards: bool) -> None:
        how = {"run_backwards": backwards, "dag_run_conf": {"alert_on_backfill": bisect}}
        body = _request(min(starts).date(), max(starts).date()) | how
        created = self._api.call("POST", "/backfills", json=body)["id"]
        self._wait_for(lambda run: run.dag == NIGHTLY and run.logical_date in starts)
        # The scheduler takes half a minute to notice that it has ended, and until then refuses another.
        try:
            self._api.call("PUT", f"/backfills/{created}/cancel")
        except TorchhoundError:
            if not self._is_completed(created):
                raise

    def _wait_for_bisections(self, incidents: Sequence[Incident]) -> None:
        ids = tuple(each.id for each in incidents if each.state == "open")
        runs = self._wait_for(lambda run: run.dag == BISECTION and run.id.startswith(ids))
        newest = {incident: run for run in runs for incident in ids if run.id.startswith(incident)}
        for incident, run in newest.items():
            if run.state == "failed":
                log.warning("The bisection of %s did not finish: %s", incident, self._api.failure(run))
        for incident in ids:
            if not scheduled(self.store, incident):
                log.warning(
                    "%s was not bisected: its target may be on probation, or its cases muted. "
                    "`torchhound incidents bisect` bisects it anyway.",
                    incident,
                )

    def _wait_for(self, is_awaited: Callable[[DagRun], bool]) -> list[DagRun]:
        watch = RunWatcher(self._api, is_awaited)
        self._wait_until(lambda: watch() or not watch.runs, _POLL_SECONDS)
        return watch.runs

    def _outcome(self, night: dt.date, runs: Sequence[DagRun], is_alone: bool) -> BackfilledNight:
        """A night that the schedule leaves out is a failure only if no other night was asked for."""
        if failed := [run for run in runs if run.state == "failed"]:
            return BackfilledNight(night, True, self._api.failure(failed[-1]))
        if runs:
            return BackfilledNight(night, False, " ".join(self._skip_reasons(runs[-1])))
        if not self._needs_a_run(night, bisect=False):
            return BackfilledNight(night, False, "(already measured)")
        advice = f"To measure it now, trigger the DAG {NIGHTLY} with this date."
        return BackfilledNight(
            night, is_alone, f"Not run: `nightly.schedule` has had no run on this day. {advice}"
        )

    def _skip_reasons(self, run: DagRun) -> Iterator[str]:
        for task in self._api.tasks(run):
            if task["state"] == "skipped" and task["try_number"] and task["map_index"] < 0:
                target = f"{task['task_id'].partition('.')[0]}: " if len(self.targets) > 1 else ""
                yield target + self._api.reason(run, task).removeprefix("Skipped: ")


def _request(first: dt.date, last: dt.date) -> dict[str, Any]:
    return {
        "dag_id": NIGHTLY,
        "from_date": dt.datetime.combine(first, dt.time.min, dt.UTC).isoformat(),
        "to_date": dt.datetime.combine(last, dt.time.max, dt.UTC).isoformat(),  # midnight would drop it
        "reprocess_behavior": "completed",  # a night that was skipped counts as a success
        "run_on_latest_version": True,  # which has the targets that were added since
        "max_active_runs": 2,
    }

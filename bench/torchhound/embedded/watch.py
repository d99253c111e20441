"""Logs the progress of DAG runs to the terminal, and what they are waiting for."""

import logging
import time
from collections.abc import Callable, Hashable
from typing import Any

from torchhound.embedded.api import LIVE, Api, DagRun

log = logging.getLogger(__name__)

# A task is `scheduled` for a moment even if its pool has a free slot.
_SECONDS_BEFORE_POOL_IS_BLAMED = 10


class RunWatcher:
    """Poll this: it logs tasks as they start or wait, and returns True once the runs have ended."""

    def __init__(self, api: Api, is_watched: Callable[[DagRun], bool]) -> None:
        self.runs: list[DagRun] = []
        self._api = api
        self._is_watched = is_watched
        self._logged: set[Hashable] = set()
        self._last_active = time.monotonic()

    def __call__(self) -> bool:
        self.runs = [run for run in self._api.runs() if self._is_watched(run)]
        live = [run for run in self.runs if run.state in LIVE]
        tasks = [(run, task) for run in live if run.state == "running" for task in self._api.tasks(run)]
        if any(task["state"] in ("queued", "running", "deferred") for _, task in tasks):
            self._last_active = time.monotonic()
        is_stalled = time.monotonic() - self._last_active > _SECONDS_BEFORE_POOL_IS_BLAMED
        for run, task in tasks:
            if task["state"] != "scheduled" or is_stalled:
                self._log_task(run, task)
        for dag in {run.dag for run in live} - self._logged if is_stalled else ():
            if self._api.is_paused(dag):
                self._logged.add(dag)
                log.warning("The DAG %s is paused. Its runs wait until you unpause it in Airflow.", dag)
        return bool(self.runs) and not live

    def _log_task(self, run: DagRun, task: dict[str, Any]) -> None:
        state = task["state"]
        key = (
            run.id,
            task["task_id"],
            task["map_index"],
            state,
            state == "up_for_retry" and task["try_number"],
        )
        if key in self._logged:
            return
        self._logged.add(key)
        job = f", job {task['map_index'] + 1}" if task["map_index"] >= 0 else ""
        name = f"{run.dag} {run.night}" if run.night else run.dag
        name += f": {task['task_id']}{job}"
        match state:
            case "running":
                log.info("%s", name, extra={"keep": True})
            case "deferred":
                log.info("%s waits for its pod", name, extra={"keep": True})
            case "scheduled":
                log.warning("%s waits for the pool %s, which another run is using.", name, task["pool"])
            case "up_for_reschedule":
                log.warning("%s waits. %s", name, self._api.reason(run, task))
            case "up_for_retry":
                log.warning("%s failed, and will be tried again. %s", name, self._api.reason(run, task))

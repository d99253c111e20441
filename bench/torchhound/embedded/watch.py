"""Logs the progress of DAG runs to the terminal."""

import logging
from collections.abc import Callable

from torchhound.embedded.api import LIVE, Api, DagRun

log = logging.getLogger(__name__)


class RunWatcher:
    """Poll this: it logs tasks as they start, and returns True once the runs have ended."""

    def __init__(self, api: Api, is_watched: Callable[[DagRun], bool]) -> None:
        self.runs: list[DagRun] = []
        self._api = api
        self._is_watched = is_watched
        self._logged: set[tuple[str, str, int]] = set()

    def __call__(self) -> bool:
        self.runs = [run for run in self._api.runs() if self._is_watched(run)]
        for run in self.runs:
            for task in self._api.tasks(run) if run.state == "running" else ():
                key = run.id, task["task_id"], task["map_index"]
                if task["state"] == "running" and key not in self._logged:
                    self._logged.add(key)
                    which = f"{run.dag} {run.logical_date:%Y-%m-%d}" if run.logical_date else run.dag
                    part = f", job {task['map_index'] + 1}" if task["map_index"] >= 0 else ""
                    log.info("%s: %s%s", which, task["task_id"], part, extra={"keep": True})
        return bool(self.runs) and not any(run.state in LIVE for run in self.runs)

"""A running Airflow, with the index, repository and store that its DAGs use."""

import datetime as dt
from dataclasses import dataclass
from pathlib import Path

from tests import toy
from torchhound.builds.workspace import Workspace
from torchhound.embedded.server import Server
from torchhound.embedded.watch import RunWatcher
from torchhound.incidents.records import read_incidents


@dataclass
class Site:
    folder: Path
    server: Server
    index: toy.Index
    history: toy.History
    workspace: Workspace

    def publish(self, month, *commits):
        """A night for each commit, from the first of the month. Returns the last."""
        for day, commit in enumerate(commits, start=1):
            self.history.publish(self.index, dt.date(2025, month, day), commit)
        return f"2025-{month:02}-{len(commits):02}"

    def settle(self, earlier=()):
        """Wait until no run is live, and return the new ones."""
        known = {run.id for run in earlier}
        watch = RunWatcher(self.server.api, lambda run: run.id not in known)
        self.server.wait_until(watch)
        return watch.runs

    def start(self, dag, **conf):
        """Returns the run, and the runs before it."""
        earlier = self.server.api.runs()
        return self.server.api.trigger(dag, **conf), earlier

    def run(self, dag, **conf):
        return self.settle(self.start(dag, **conf)[1])

    def task(self, run, task_id):
        return next(task for task in self.server.api.tasks(run) if task["task_id"] == task_id)

    def log(self, run, task_id, **which):
        return str(self.server.api.log(run, self.task(run, task_id) | which))

    def incidents(self, month):
        return [each for each in read_incidents(self.workspace.store) if each.night.month == month]


def states(runs):
    return [(run.dag, run.state) for run in runs]

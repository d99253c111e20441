"""Pieces of work to interrupt. `python -m tests.faults.works NAME` does one in the current folder.

Each has a part that sets it up, a part that does it, and a check of its result.
"""

import datetime as dt
import sys
from pathlib import Path

from tests import toy
from tests.formats.made_up_files import metrics
from tests.nights.simulated import Nights
from torchhound.base.errors import TorchhoundError
from torchhound.bisection.rounds import run_to_end
from torchhound.bisection.state import read_result, scheduled
from torchhound.builds.workspace import Workspace
from torchhound.cli.main import app
from torchhound.formats.series import imported_history
from torchhound.incidents.records import read_incidents
from torchhound.nights.runs import NightRun
from torchhound.nights.sequence import run_night
from torchhound.store.copies import copied_keys
from torchhound.store.verdicts import read_verdicts

RUN = NightRun("cpu", dt.date(2026, 3, 3), "scheduled")
_FILES = 40


def command(*arguments):
    app(list(map(str, arguments)), standalone_mode=False)


class Night:
    """From the index to an incident, with real installs and real workers."""

    def set_up(self, index):
        Path("suite.py").write_text(toy.SUITE)
        history = toy.History("repo")
        for number in range(1, 5):
            history.commit({"toy/__init__.py": toy.source(work=5)} if number == 3 else None)
        history.publish(index, RUN.night - dt.timedelta(days=1), history.commits[0])
        history.publish(index, RUN.night, history.commits[-1])
        self.culprit = history.commits[3]

    def do(self):
        if failure := run_night(Workspace(), RUN).failure:
            raise TorchhoundError(failure)

    def check(self, store):
        (incident,) = read_incidents(store)
        assert (incident.cases, incident.kind, scheduled(store)) == (["work"], "time", [incident.id])


class Bisection(Night):
    """That incident's, through overlays."""

    def set_up(self, index):
        super().set_up(index)
        super().do()

    def do(self):
        workspace = Workspace()
        run_to_end(workspace, *scheduled(workspace.store))

    def check(self, store):
        assert [each.commits for each in read_result(store, *scheduled(store)).culprits] == [(self.culprit,)]


class Command:
    """`bisect --command`, with a build that would run on for ten minutes in the background."""

    def set_up(self, index):
        history = toy.History("repo")
        for number in range(1, 17):
            history.commit({"run.sh": f"echo {1 if number < 11 else 3}"} if number in (1, 11) else None)
        self.culprit = history.commits[11]

    def do(self):
        ends = ("--repo", "repo", "--good", "HEAD~15", "--bad", "HEAD")
        command("bisect", *ends, "--command", "sh run.sh", "--build-command", "sleep 600 & sleep 0.1")

    def check(self, store):
        finished = [
            key.split("/")[1] for key in copied_keys(store, "bisections/") if key.endswith("/result.json")
        ]
        found = {each.commits for name in finished for each in read_result(store, name).culprits}
        assert found == {(self.culprit,)}


class Import:
    def set_up(self, index):
        for number in range(_FILES):
            metrics(f"metrics-{number}.json", {f"model_{n}_latency": number + n + 1.0 for n in range(50)})

    def do(self):
        command("import", *sorted(Path().glob("metrics-*.json")))

    def check(self, store):
        assert len(imported_history(store)) == _FILES * 50


class Rebuild:
    def set_up(self, index):
        workspace = Workspace()
        Nights(workspace, index, {"calm": lambda night: 1, "other": lambda night: 2}).run(*range(1, 13))
        self.verdicts = read_verdicts(workspace.store, "cpu", dt.date.min, dt.date.max)
        for key in (*workspace.store.keys("verdicts/")[::2], *workspace.store.keys("summaries/")):
            workspace.store.delete(key)

    def do(self):
        command("rebuild", "--all")

    def check(self, store):
        assert read_verdicts(store, "cpu", dt.date.min, dt.date.max) == self.verdicts
        assert len(store.keys("summaries/months/")) == 16


WORKS = {work.__name__.lower(): work for work in (Night, Bisection, Command, Import, Rebuild)}

if __name__ == "__main__":
    print("ready", flush=True)
    try:
        WORKS[sys.argv[1]]().do()
    except (TorchhoundError, OSError) as error:  # as the command does
        sys.exit(f"torchhound: {error}")

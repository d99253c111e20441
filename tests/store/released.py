"""Writes a small store with a little of everything: `python -m tests.store.released FOLDER`.

FOLDER must be new, and its path goes into the store. A zip of a released format is never written again.
"""

import shutil
import sys
from pathlib import Path

import pytest

from tests import toy
from tests.conftest import isolate
from tests.faults.works import command
from tests.formats.made_up_files import metrics
from tests.nights.simulated import Nights, date
from torchhound.bisection.rounds import run_to_end
from torchhound.builds.workspace import Workspace
from torchhound.demo.index_server import serve
from torchhound.incidents.decisions import accept
from torchhound.measure.machine import NODE_VARIABLE
from torchhound.notify.notifiers import claim_notification
from torchhound.notify.pending import pending
from torchhound.store.objects import FORMAT

CASES = {
    "work": lambda night: 0.0015 if night >= 2 else 0.0005,
    "rest": lambda night: None if night == 3 else 0.0005,
}


class _FromHistory:
    def __init__(self, index, history):
        self._index, self._history = index, history

    def publish(self, day, code):
        self._history.publish(self._index, day, self._history.commits[-1 if day >= date(2) else 0])


def write(folder, patch):
    folder.mkdir()
    isolate(patch, folder)
    patch.setenv(NODE_VARIABLE, "one")
    (folder / "suite.py").write_text(toy.SUITE)
    history = toy.History(folder / "repo")
    for number in range(1, 5):
        history.commit({"toy/__init__.py": toy.source(work=3)} if number == 3 else None)
    with serve(folder / "index") as url:
        for name, value in {"INDEX_URL": url, "SUITE": folder / "suite.py", "REPO": history.path}.items():
            patch.setenv(f"TORCHHOUND_{name}", str(value))
        workspace = Workspace()
        store, world = (
            workspace.store,
            Nights(workspace, _FromHistory(toy.Index(folder / "index", url), history), CASES),
        )
        world.run(1, 2, 3)
        run_to_end(workspace, world.incidents()[0].id)
        for news in pending(store, "cpu", date(3)):
            claim_notification(store, news.name)
        world.run(4, 5, 6)
        accept(store, world.incidents()[0], "Intended")
        command("incidents", "mute", "rest", "--until", "2999-01-01", "--reason", "Flaky")
        command("import", metrics("metrics.json", {"resnet50_latency": 12.5}), "--date", "2026-01-01")
    shutil.make_archive(Path(__file__).with_name(f"format-{FORMAT}"), "zip", store.root)


if __name__ == "__main__":
    with pytest.MonkeyPatch.context() as patch:
        write(Path(sys.argv[1]).absolute(), patch)

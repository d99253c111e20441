"""One store for all the pages' tests: simulated nights, and a real bisection of one of their incidents."""

import datetime as dt
import shutil
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pytest

from tests import programs, toy
from tests.conftest import isolate
from tests.nights import simulated
from tests.nights.simulated import Nights, date
from tests.pages.reader import HOSTILE
from torchhound.bisection.rounds import run_to_end
from torchhound.builds.workspace import Workspace
from torchhound.demo.index_server import serve
from torchhound.incidents.model import Incident, Mute
from torchhound.incidents.records import record_mute
from torchhound.nights.plan import NoNightError, is_published
from torchhound.records.results import Pair

OFFLINE = ("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking")
OFFLINE += ("--disable-component-update", "--disable-sync")
LAST = 17
CASES = {
    "work": lambda night: 0.0015 if night >= 9 else 0.0005,
    "rest": lambda night: 0.0005,
    "noisy": lambda night: 0.02,
    "blip": lambda night: 0.3 if night == 3 else 0.2,
    HOSTILE: lambda night: None if night >= 16 else 0.01,
}


@dataclass
class Stored:
    folder: Path
    slowdown: Incident
    crash: Incident
    commits: list[str]
    """From the last good wheel's to the first bad one's."""
    culprit: str


class _Published:
    """The index, with wheels that are cut from a real history. Night 5 has none."""

    def __init__(self, index, history):
        self._index, self._history = index, history

    def publish(self, day, code):
        if day != date(5):
            self._history.publish(self._index, day, self._history.commits[-1 if day >= date(9) else 0])


@pytest.fixture(scope="session")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nights")
    (folder / "suite.py").write_text(toy.SUITE)
    history = toy.History(folder / "repo")
    for number in range(1, 5):
        is_culprit = number == 3
        files = {"toy/__init__.py": toy.source(work=3)} if is_culprit else None
        history.commit(files, subject=f"{HOSTILE} (#103)" if is_culprit else None)
    with serve(folder / "index") as url, pytest.MonkeyPatch.context() as monkeypatch:
        isolate(monkeypatch, folder)
        monkeypatch.setenv("TORCHHOUND_INDEX_URL", url)
        monkeypatch.setenv("TORCHHOUND_SUITE", str(folder / "suite.py"))
        monkeypatch.setenv("TORCHHOUND_REPO", str(history.path))
        monkeypatch.setenv("TORCHHOUND_JUDGING__LIMITS", '[{"floor": 0.25, "tolerance": 0.3}]')
        monkeypatch.setenv("TORCHHOUND_JUDGING__MAX_PAIRS", "12")
        monkeypatch.setattr(simulated, "Pair", partial(Pair, seconds=5.0))
        workspace = Workspace()
        index = _Published(toy.Index(folder / "index", url), history)
        world = Nights(workspace, index, CASES, noise={"noisy": 1.0})
        world.calls = {"rest": lambda night: 1200 if night < 12 else 1234}
        world.run(1, 2, 3, 4, *range(6, LAST + 1))
        with pytest.raises(NoNightError):
            is_published(workspace, world.night_run(5), dt.datetime.now(dt.UTC))
        world.plan(LAST + 1)
        slowdown, crash = (
            next(i for i in world.incidents() if case in i.cases) for case in ("work", HOSTILE)
        )
        run_to_end(workspace, slowdown.id)
        record_mute(workspace.store, Mute(f"muted {HOSTILE}", date(10_000), HOSTILE))
    return Stored(Path(workspace.store.location), slowdown, crash, history.commits, history.commits[3])


@pytest.fixture
def full(stored, tmp_path, monkeypatch):
    """A workspace on a copy of that store."""
    monkeypatch.setenv("TORCHHOUND_STORE", str(shutil.copytree(stored.folder, tmp_path / "store")))
    return Workspace()


@pytest.fixture
def browser():
    chromium = programs.find("chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE)

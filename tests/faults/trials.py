"""Runs a piece of work in a process of its own, kills it, and looks at what is left."""

import fcntl
import json
import os
import shutil
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests import toy
from tests.faults.works import WORKS
from torchhound.builds.workspace import Workspace
from torchhound.demo.index_server import serve
from torchhound.store.parquet import read_table

_MARK = "STARTED_BY_TRIAL"
_REWRITTEN = ("verdicts/", "summaries/")


@contextmanager
def prepared(name, monkeypatch):
    """A trial of the work, in the current folder."""
    with serve(Path.cwd() / "index") as url:
        monkeypatch.setenv("TORCHHOUND_INDEX_URL", url)
        monkeypatch.setenv("TORCHHOUND_SUITE", str(Path.cwd() / "suite.py"))
        monkeypatch.setenv("TORCHHOUND_REPO", str(Path.cwd() / "repo"))
        Path("suite.py").write_text(toy.SUITE)
        work = WORKS[name]()
        work.set_up(toy.Index(Path.cwd() / "index", url))
        yield Trial(name, work)


class Trial:
    def __init__(self, name, work):
        self.name, self.work = name, work
        self.store = Workspace().store
        self.home = Path(os.environ["TORCHHOUND_HOME"])
        self._first = self.contents()
        self._mark = uuid.uuid4().hex

    def reset(self):
        """Back to the store as it was set up, and an empty cache."""
        for each in self.home.glob("*"):
            shutil.rmtree(each)
        for key, content in self._first.items():
            self.store.create(key, content)

    def start(self):
        """Returns once the imports are done."""
        variables = {**os.environ, _MARK: self._mark, "PYTHONPATH": str(Path(__file__).parents[2])}
        command = [sys.executable, "-m", "tests.faults.works", self.name]
        process = subprocess.Popen(
            command, env=variables, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        )
        assert process.stdout.readline() == "ready\n", process.stderr.read()
        return process

    def finish(self):
        """Do the work to its end and check it. Returns the seconds that it took."""
        before = self.contents()
        process, start = self.start(), time.monotonic()
        errors = process.communicate()[1]
        seconds = time.monotonic() - start
        assert process.returncode == 0, errors
        after = self.contents()
        assert all(after[key] == before[key] for key in before if not key.startswith(_REWRITTEN))
        self.work.check(self.store)
        return seconds

    def kill_after(self, seconds):
        """SIGKILL, to the first process alone. False if it had ended by then."""
        with self.start() as process:
            with suppress(subprocess.TimeoutExpired):
                process.wait(seconds)
            process.kill()
        self.check_nothing_is_left()
        return process.returncode < 0

    def kill_once_stored(self, objects):
        def stored():
            return len(self.store.keys("")) - len(self._first)

        with self.start() as process:
            while stored() < objects and process.poll() is None:
                time.sleep(0.005)
            process.kill()
        self.check_nothing_is_left()

    def check_nothing_is_left(self):
        alive = self._processes()
        deadline = time.monotonic() + 60
        while alive and time.monotonic() < deadline:
            time.sleep(0.05)
            alive = self._processes()
        left = [process.cmdline() for process in alive]
        for process in alive:
            process.kill()
        assert not left
        for path in self.home.glob("cache/locks/*"):
            with path.open() as lock:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        assert not [*Path("repo").rglob("*.lock"), *self.home.rglob("index.lock")]

    def contents(self):
        """Every object, each checked to be whole."""
        found = {key: self.store.read(key) for key in self.store.keys("")}
        for key, content in found.items():
            if key.endswith(".parquet"):
                read_table(self.store, key)
            elif key.endswith(".json"):
                json.loads(content)
        return found

    def _processes(self):
        found = psutil.process_iter(["environ"])
        return [each for each in found if (each.info["environ"] or {}).get(_MARK) == self._mark]

"""`toy` with a C library, a data file, generated code and a dependency, and bisections of its history.

Git, compilations and locks are real. `toy.cost()` says how many units of time `toy.work()` takes,
so that most tests can ask each build once in place of timing it.
"""

import datetime as dt
import subprocess
import sys

from tests import toy
from tests.pip_sources import configure_pip
from torchhound.bisection import rounds, state
from torchhound.builds.resolve import resolve
from torchhound.builds.workspace import Workspace
from torchhound.judge.verdicts import Verdict
from torchhound.records.jobs import Job, Selection

CORE, C = "toy/core.py", "native/library.c"
SUITE = "import toy\n\ndef bench_work():\n    return toy.work\n"

BACKEND = """
import os, pathlib, subprocess, sys, tempfile, tomllib, zipfile

def build_wheel(folder, *_, **__):
    version, stamp = os.environ.get("TOY_VERSION", "1.0"), os.environ.get("TOY_COMMIT")
    stamp = stamp or subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).strip()
    needs = tomllib.loads(pathlib.Path("pyproject.toml").read_text())["project"]["dependencies"]
    needs += [f"{pin.stem}=={pin.read_text().strip()}" for pin in pathlib.Path("pins").glob("*.txt")]
    needs += os.environ.get("TOY_NEEDS", "").split()
    filename, info = f"toy-{version}-py3-none-any.whl", f"toy-{version}.dist-info"
    with tempfile.TemporaryDirectory() as built, zipfile.ZipFile(f"{folder}/{filename}", "w") as wheel:
        sources = sorted(pathlib.Path("native").glob("*.c"))
        subprocess.run(["cc", "-shared", "-nostdlib", "-fPIC", *sources, "-o", built + "/so"], check=True)
        wheel.write(built + "/so", "toy/library.so")
        for path in pathlib.Path("toy").rglob("*.*"):
            wheel.write(path)
        for script in pathlib.Path("toy").glob("make_*"):
            wheel.writestr("toy/generated.py", subprocess.check_output([sys.executable, script]))
        wheel.writestr("toy/version.py", f"git_version = {stamp!r}")
        headers = ["Metadata-Version: 2.1", "Name: toy", f"Version: {version}"]
        headers += [f"Requires-Dist: {each}" for each in needs]
        wheel.writestr(f"{info}/METADATA", "\\n".join(headers))
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
        wheel.writestr(f"{info}/RECORD", "")
    return filename

if __name__ == "__main__":
    build_wheel(sys.argv[1])
"""

FILES = {
    "backend.py": BACKEND,
    "pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    '[project]\nname = "toy"\nversion = "1.0"\ndependencies = ["drag==1.0"]\n',
    "pins/lift.txt": "1.0\n",
    C: "int base(void) { return 1; }\nint part(void) { return 1; }\n",
    "native/other.c": "",
    "toy/__init__.py": "from toy.core import cost, work\n",
    "toy/make_code.py": 'print("COST = 0")\n',
    "toy/table.json": '{"cost": 0}\n',
    "toy/unused.py": "",
    "toy/optional/__init__.py": "",
    CORE: """\
import ctypes, importlib.util, os, time

import drag, lift
from toy import generated

HERE = os.path.dirname(__file__)
library = ctypes.CDLL(f"{HERE}/library.so")
TABLE = eval(open(f"{HERE}/table.json").read())  # importing json would take longer than all the rest
FALLBACK = 0 if importlib.util.find_spec("toy.optional") else 4


def imports():
    pass


def first():
    return 0


def second():
    return 0.0


def native():
    return library.base() + library.part()


def remembered():
    cache = f"{HERE}/remembered.cache"
    if not os.path.exists(cache):
        with open(cache, "w") as file:
            file.write(str(int("0")))
    return int(open(cache).read())


def cost():
    imports()
    own = first() + second() + native() + remembered() + FALLBACK
    return own + TABLE["cost"] + generated.COST + drag.COST + lift.COST


def work():
    end = time.perf_counter() + cost() * 0.0003
    while time.perf_counter() < end:
        pass


# The end.
""",
}
# The cost of each release of the two dependencies.
RELEASES = {"1.0": 0, "1.5": 0, "1.8": 4, "2.0": 4}


class Library(toy.History):
    def __init__(self, folder, patch):
        super().__init__(folder / "repo")
        self.folder = folder
        self.commits = [self.commit(FILES)]
        for name in ("drag", "lift"):
            for version, cost in RELEASES.items():
                toy.make_wheel(folder / "releases", version, f"COST = {cost}", name=name)
        configure_pip(patch, no_index=1, find_links=folder / "releases")
        patch.setenv("TORCHHOUND_REPO", str(self.path))
        patch.setenv("TORCHHOUND_RECIPE__COMMAND", 'python backend.py "$WHEEL_DIR"')

    def change(self, *edits):
        """Commit edits. Each is a path with a text to append, an old and a new text, or None to delete it."""
        files = {}
        for name, *texts in edits:
            path = self.path / name
            text = files.get(name) or (path.read_text() if path.exists() else "")
            assert len(texts) == 1 or texts[0] in text
            files[name] = text.replace(*texts) if len(texts) == 2 else texts[0] and text + texts[0]
        return self.commit(files)

    def harmless(self, native):
        number = len(self.commits)
        if native:
            return self.change(("native/other.c", f"int unused_{number}(void) {{ return 0; }}\n"))
        return self.change((CORE if number % 3 else "toy/unused.py", f"# Note {number}.\n"))

    def grow(self, changes, chance, length=40):
        """Add `length` commits, half of them native, and return those of `changes`, placed at random."""
        is_native = [any(edit[0].startswith("native/") for edit in edits) for edits in changes]
        fillers = [number < length // 2 - sum(is_native) for number in range(length - len(changes))]
        chance.shuffle(fillers)
        places, pending = set(chance.sample(range(length), len(changes))), list(changes)
        commits = [
            self.change(*pending.pop(0)) if place in places else self.harmless(fillers.pop())
            for place in range(length)
        ]
        return [commits[place] for place in sorted(places)]

    def wheel(self, night, needs=""):
        """A nightly of the checkout as it is now. `needs` are requirements that are in no file."""
        variables = {"TOY_VERSION": f"1.0.dev202601{night:02}+cpu", "TOY_NEEDS": needs}
        folder = self.folder / "index" / "cpu"
        folder.mkdir(parents=True, exist_ok=True)
        command = ["env", *map("=".join, variables.items()), sys.executable, "backend.py", folder]
        subprocess.run(command, cwd=self.path, check=True)
        return folder / f"toy-{variables['TOY_VERSION']}-py3-none-any.whl"

    def bisect(self, good, bad, name="incident", word="regressed", more_signals=()):
        """An incident's bisection between two wheels."""
        workspace, suite = Workspace(), self.folder / "suite.py"
        suite.write_text(SUITE)
        job = Job(
            run=name,
            role="night",
            target="cpu",
            date=dt.date(2026, 1, 2),
            control=resolve(str(good), workspace),
            treatment=resolve(str(bad), workspace),
            selection=Selection(suite=str(suite)),
            measuring=workspace.settings.measuring,
        )
        ratio = 3.0 if word == "regressed" else None
        signal = Verdict("work", "latency", word, None, None, "s", ratio, None, None, pairs=6, floor=0.02)
        state.open_bisection(workspace, name, job, [signal, *more_signals])
        rounds.run_to_end(workspace, name)
        return state.read_result(workspace.store, name)

"""A job runs its suite as it was when the job was made, with real workers."""

import shutil

import pytest

from tests import toy
from torchhound.base.errors import TorchhoundError
from torchhound.comparisons.comparison import plan_comparison
from torchhound.measure.experiment import open_runner
from torchhound.records.jobs import Selection
from torchhound.store.jobs import load_job
from torchhound.suites.helpers import MOST_HELPER_BYTES
from torchhound.suites.shipping import check_shippable, is_outdated, pack_suite, unpack_suite

FILES = {
    "suite.py": """
import inspect, os, sys
sys.path.insert(0, os.path.dirname(__file__))
import helper
from models.small import size

def bench_code():
    import spaces.lazy
    assert (helper.VERSION, size(), spaces.lazy.VERSION) == (1, 1, 1)
    assert "VERSION" in inspect.getsource(size) + inspect.getsource(bench_code)
    return lambda: None

def bench_data():
    assert open(os.path.join(os.path.dirname(__file__), "data.txt")).read() == helper.data() == "data"
    return lambda: None

def bench_skipped():
    helper.skip()
""",
    "helper.py": """
import pathlib
VERSION = 1
def data(): return pathlib.Path(__file__).with_name("data.txt").read_text()
def skip(): raise NotImplementedError("not here")
""",
    "models/__init__.py": "",
    "models/small.py": "from . import shared\ndef size():\n    return shared.VERSION",
    "models/shared.py": "VERSION = 1",
    "spaces/lazy.py": "VERSION = 1",
    "unrelated.py": "",
    "data.txt": "data",
}


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "cases"


@pytest.fixture
def write(folder):
    def files(contents):
        for name, text in contents.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        return str(folder / "suite.py")

    return files


@pytest.fixture
def stored_job(workspace, tmp_path):
    def plan(suite):
        wheel = str(toy.make_wheel(tmp_path))
        return load_job(workspace.store, plan_comparison(workspace, "run", wheel, wheel, suite=suite).id)

    return plan


def statuses(runner):
    return {name: pair.treatment.status for name, pair in runner.pair(runner.cases()).items()}


def test_edits_and_deletions_change_nothing_and_data_files_are_still_found(
    write, folder, stored_job, workspace
):
    job = stored_job(write(FILES))
    with open_runner(job, workspace) as (runner, _):
        cases = runner.cases()
        write(dict.fromkeys(("suite.py", "helper.py", "models/small.py"), "raise SystemExit"))
        (folder / "models/shared.py").unlink()
        shutil.rmtree(folder / "spaces")

        assert statuses(runner) == {"code": "ok", "data": "ok", "skipped": "unsupported"}
        assert runner.cases() == cases


def test_a_machine_without_the_folder_gets_the_python_files(write, folder, stored_job, workspace):
    job = stored_job(write(FILES))
    check_shippable(job.selection)
    shutil.rmtree(folder)
    with open_runner(job, workspace) as (runner, _):
        assert statuses(runner) == {"code": "ok", "data": "error", "skipped": "unsupported"}


def test_a_copy_never_hides_the_build(write, folder, stored_job, workspace):
    suite = write({"suite.py": toy.SUITE, "toy/__init__.py": "raise SystemExit"})
    job = stored_job(suite)
    assert job.selection.modules == {}
    with open_runner(job.model_copy(update={"selection": pack_suite(suite)}), workspace) as (runner, _):
        assert [case.name for case in runner.cases()] == ["work", "rest"]


@pytest.mark.parametrize(
    ("suite", "stored"),
    [
        ("import a", ["a.py", "b.py"]),
        ("import importlib\nimportlib.import_module('b')", ["b.py"]),
        ("def bench_x(): ...\nbench_x.preload = ['b', '..', '']", ["b.py"]),
        ("import sys\nsys.path.append(str(HERE / 'lib'))\nimport c", ["lib/c.py"]),
        ("import json, torch, project, broken\nfrom .. import outside", ["broken.py"]),
    ],
)
def test_the_files_that_a_job_stores(write, suite, stored):
    others = ("b.py", "lib/c.py", "json.py", "torch/__init__.py", "project/__init__.py", "../outside.py")
    files = {
        "a.py": "def f():\n    import a, b",
        "broken.py": "(",
        "pyproject.toml": "project.name = 'project'",
    }
    assert (
        sorted(pack_suite(write({"suite.py": suite, **files, **dict.fromkeys(others, "")})).modules) == stored
    )


def test_a_helper_with_a_secret_is_not_stored_and_an_edit_of_it_stops_the_job(
    write, folder, stored_job, workspace
):
    suite = "import login\ndef bench_x():\n    assert login.PASSWORD\n    return lambda: None"
    job = stored_job(write({"suite.py": suite, "login.py": "PASSWORD = 'hunter2'"}))
    assert not any(b"hunter2" in workspace.store.read(key) for key in workspace.store.keys("experiments/"))
    with pytest.raises(TorchhoundError, match=r"login\.py. A file that holds a password"):
        check_shippable(job.selection)

    with open_runner(job, workspace) as (runner, _):
        write({"login.py": "PASSWORD = 'rotated'  # and so the digest does not depend on it"})
        assert statuses(runner) == {"x": "ok"}
        write({"login.py": "PASSWORD = 'rotated'\nSIZE = 2"})
        assert is_outdated(job.selection)
        with pytest.raises(TorchhoundError, match=r"login\.py has been edited"):
            statuses(runner)
    shutil.rmtree(folder)
    with pytest.raises(TorchhoundError, match=r"no suite file .*login\.py here"):
        unpack_suite(job.selection, workspace.cache)


def test_helpers_over_the_limit_stay_on_the_disk(write, workspace, caplog):
    suite = write(
        {"suite.py": "import large, small", "large.py": "\n" * (MOST_HELPER_BYTES + 1), "small.py": ""}
    )
    selection = pack_suite(suite)
    assert (list(selection.modules), "large.py is not stored" in caplog.text) == (["small.py"], True)
    assert str(unpack_suite(selection, workspace.cache).path) == suite
    with pytest.raises(TorchhoundError, match="at most 1 MiB"):
        check_shippable(selection)


def test_a_stored_file_is_never_written_outside_the_cache(workspace, tmp_path):
    selection = Selection(suite=str(tmp_path / "suite.py"), source="", modules={"../../../out.py": ""})
    with pytest.raises(TorchhoundError, match="outside its suite's folder"):
        unpack_suite(selection, workspace.cache)

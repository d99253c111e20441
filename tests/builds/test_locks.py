"""The arms of a comparison differ in the build, and in nothing that the builds do not pin."""

import json
import subprocess

import pytest

from tests import in_process, projects, toy
from torchhound.builds.resolve import resolve
from torchhound.comparisons.comparison import plan_comparison
from torchhound.measure.experiment import open_runner

cli = in_process.cli

SUITE = "import helper\n\ndef bench_work():\n    return helper.work\n"


@pytest.fixture
def release(pip, tmp_path):
    (tmp_path / "releases").mkdir()
    pip(no_index=1, find_links=tmp_path / "releases")
    return lambda name, version, **more: toy.make_wheel(tmp_path / "releases", version, name=name, **more)


@pytest.fixture
def library(tmp_path):
    history = toy.History(tmp_path / "helper")
    history.commit(
        projects.buildable("helper") | {"toy/__init__.py": None, "helper/__init__.py": toy.source()}
    )
    return history


def packages(workspace, suite, run, control, treatment, *requirements):
    job = plan_comparison(
        workspace, run, str(control), str(treatment), suite=str(suite), requirements=requirements
    )
    with open_runner(job, workspace) as (_, conditions):
        return conditions.control, conditions.treatment


@pytest.mark.parametrize("form", ["git", "folder"])
def test_a_requirement_that_moved_since_yesterday_is_the_same_in_both_arms(
    release, library, cli, workspace, tmp_path, form
):
    (tmp_path / "suite.py").write_text(SUITE)
    first, second, third = (toy.make_wheel(tmp_path, version) for version in "123")
    requirement = f"helper @ git+{library.path.as_uri()}@main" if form == "git" else library.path
    options = ("--suite", "suite.py", "--with", requirement, "--format", "json")
    packages(workspace, "suite.py", "yesterday", first, second, str(requirement))  # fills the cache
    library.commit({"helper/__init__.py": toy.source(work=10)})

    done = cli("ab", second, third, *options)

    report = json.loads(done.stdout)
    assert (done.returncode, report["differences"]) == (0, ["toy 2 → 3"])
    assert next(row for row in report["rows"] if row["metric"] == "latency")["control"] >= 0.005


def test_a_new_release_reaches_both_arms_and_no_retry(release, workspace, suite, tmp_path):
    release("helper", "1")
    first, second, third = (toy.make_wheel(tmp_path, version, requires=["helper"]) for version in "123")
    assert [arm["helper"] for arm in packages(workspace, suite, "monday", first, second)] == ["1", "1"]
    release("helper", "2")
    assert [arm["helper"] for arm in packages(workspace, suite, "monday", first, second)] == ["1", "1"]
    assert [arm["helper"] for arm in packages(workspace, suite, "tuesday", second, third)] == ["2", "2"]


def test_the_control_takes_the_treatments_versions_unless_it_rules_them_out(
    release, workspace, suite, tmp_path
):
    for name in ("free", "pinned"):
        for version in "123":
            release(name, version)
    control = toy.make_wheel(tmp_path, "1", requires=["free", "pinned==1"])
    treatment = toy.make_wheel(tmp_path, "2", requires=["free<3", "pinned==2"])
    old, new = packages(workspace, suite, "run", control, treatment)
    assert (old, new) == ({"free": "2", "pinned": "1", "toy": "1"}, {"free": "2", "pinned": "2", "toy": "2"})


def test_builds_that_pin_two_commits_of_one_version_show_them(release, library, workspace, suite, tmp_path):
    commits = library.commits[-1], library.commit({"helper/more.py": ""})
    wheels = [
        toy.make_wheel(tmp_path, str(number), requires=[f"helper @ git+{library.path.as_uri()}@{commit}"])
        for number, commit in enumerate(commits)
    ]
    shown = [arm["helper"] for arm in packages(workspace, suite, "run", *wheels)]
    assert shown == [f"1.0 (commit {commit[:12]})" for commit in commits]


@pytest.mark.parametrize("form", ["git", "folder", "wheel", "declared"])
def test_a_lock_holds_after_its_source_has_changed(release, library, workspace, tmp_path, form):
    release("extra", "1")
    branch = f"helper @ git+{library.path.as_uri()}@main"
    wheel = toy.make_wheel(tmp_path, name="helper", requires=["extra; extra == 'more'"])
    beside = {"git": [branch], "folder": [str(library.path)], "wheel": [f"{wheel}[more]"], "declared": []}[
        form
    ]
    first, second = (
        resolve(str(toy.make_wheel(tmp_path, version, requires=[] if beside else [branch])), workspace)
        for version in "12"
    )
    locks = workspace.environments.locks
    pins = locks.lock(first, beside).pins
    library.commit({"helper/__init__.py": "MOVED = True\n"})
    wheel.unlink()

    later = locks.lock(second, beside, pins)

    assert later.pins == pins
    with workspace.environments.open(later) as environment:
        subprocess.run([environment.python, "-I", "-c", "from helper import work"], check=True)
        assert ("extra" in environment.packages) == (form == "wheel")

"""A library that slows down between two commits of the package must not be blamed on the package."""

import pytest

from tests import projects, toy
from torchhound.bisection import rounds
from torchhound.bisection.on_demand import open_between, suite_workload
from torchhound.bisection.state import read_result
from torchhound.builds.workspace import Workspace
from torchhound.comparisons.comparison import judge_comparison, plan_comparison
from torchhound.measure.experiment import run_experiment
from torchhound.settings.model import Recipe, Settings

CODE = "sidekick/__init__.py"


@pytest.fixture
def library(tmp_path, history, suite, monkeypatch):
    """It becomes four times slower on day 3, between the package's native commits of days 2 and 4."""

    def on_day(day):
        monkeypatch.setenv("GIT_COMMITTER_DATE", f"2020-01-0{day}T00:00:00Z")

    on_day(1)
    library = toy.History(tmp_path / "library")
    library.commit(projects.buildable("sidekick") | {"toy/__init__.py": None, CODE: toy.source()})
    on_day(2)
    history.commit(projects.buildable())
    on_day(3)
    library.commit({CODE: toy.source(work=4)})
    on_day(4)
    history.commit({"flags.cfg": ""})
    on_day(3)  # for a commit that is pushed late
    suite.write_text("import sidekick\ndef bench_work():\n    return sidekick.work\n")
    return library


@pytest.fixture
def workspace(library):
    return Workspace(Settings(recipe=Recipe(libraries={"sidekick": library.path.as_uri()})))


def compiled_commits(workspace, library):
    return set(workspace.store.folders("compiled/")).intersection(library.commits)


def test_both_arms_of_a_comparison_get_one_commit(history, library, workspace, suite):
    builds = (f"git:{history.path}@{commit}" for commit in history.commits[1:])
    job = plan_comparison(workspace, "run", *builds, suite=str(suite), requirements=["sidekick"])
    run_experiment(job, workspace)
    assert judge_comparison(workspace.store, job).signals == []
    assert compiled_commits(workspace, library) == {library.commits[2]}


def test_a_bisection_keeps_one_commit_even_if_the_library_moves(history, library, workspace, suite):
    workload = suite_workload(workspace.settings, str(suite), "", "cpu", ["sidekick"])
    bisection_id = open_between(workspace, str(history.path), *history.commits[1:], workload)
    rounds.measure(workspace, bisection_id)
    rounds.compile_commit(workspace, bisection_id, rounds.wanted_commits(workspace, bisection_id)[0])
    library.commit({CODE: toy.source(work=16)})

    rounds.run_to_end(workspace, bisection_id)

    result = read_result(workspace.store, bisection_id)
    assert (result.outcome, result.culprits, result.compilations) == ("not_reproduced", (), 2)
    assert compiled_commits(workspace, library) == {library.commits[2]}

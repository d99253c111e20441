"""The job that measures holds a GPU, so it reads a remote repository's history from the store."""

import datetime as dt
import shutil

import pytest

from tests import in_process, toy
from tests.bisection import shortcuts
from torchhound.bisection import rounds, state
from torchhound.bisection.history import open_repo
from torchhound.builds.workspace import Workspace
from torchhound.judge.verdicts import Verdict
from torchhound.records.jobs import Job, Selection
from torchhound.settings.model import Settings

cli = in_process.cli

ID = "incident"
JOB = f"build/{ID}/history"
PACKS = "bisections/_histories/"
NIGHTS = [dt.date(2026, 1, 1), dt.date(2026, 1, 2)]


@pytest.fixture
def workspace(history, index, suite, monkeypatch):
    """With a bisection from the third commit to the fifth. The fourth is slow."""
    shortcuts.ask_in_place_of_timing(monkeypatch, shortcuts.TOY_COST)
    shortcuts.unzip_in_place_of_uv(monkeypatch)
    monkeypatch.setenv("TORCHHOUND_REPO", history.path.as_uri())
    for number in range(1, 5):
        history.commit({"toy/__init__.py": toy.source(work=4)} if number == 3 else None)
    for night, commit in zip(NIGHTS, history.commits[2::2], strict=True):
        history.publish(index, night, commit)
    workspace = Workspace()
    control, treatment = map(workspace.mirror("cpu").build, NIGHTS)
    job = Job(
        run="night",
        role="night",
        target="cpu",
        date=NIGHTS[-1],
        control=control,
        treatment=treatment,
        selection=Selection(suite=str(suite)),
        measuring=workspace.settings.measuring,
    )
    signal = Verdict("work", "latency", "regressed", None, None, "s", 4, None, None, pairs=6, floor=0.25)
    state.open_bisection(workspace, ID, job, [signal])
    return workspace


def measure_on_another_machine(workspace, history):
    """It has no clone, and cannot reach the repository."""
    shutil.rmtree(history.path)
    rounds.measure(Workspace(Settings(home=history.path.parent / "pod", store=workspace.store.location)), ID)
    return state.read_result(workspace.store, ID)


def test_the_job_that_measures_needs_no_repository(history, workspace, cli):
    assert rounds.next_builds(workspace, ID) == [JOB]
    assert cli("run-job", JOB).returncode == 0
    assert rounds.next_builds(workspace, ID) == []
    assert workspace.store.keys(state.key(ID, "")) == [state.key(ID, "request.json")]  # which pages read

    (culprit,) = measure_on_another_machine(workspace, history).culprits

    assert culprit.commits == (history.commits[3],)
    assert culprit.details[0].files == ("toy/__init__.py",)
    assert culprit.treatment.name.startswith(f"git:{history.path.as_uri()}@")
    assert (workspace.store.keys(PACKS), rounds.next_builds(workspace, ID)) == ([], [])


def test_a_commit_that_the_repository_lacks_leaves_a_range_of_wheels(history, workspace):
    history.git("branch", "--delete", "--force", f"nightly-{NIGHTS[1]}")
    history.git("prune")
    rounds.pack_history(workspace, ID)

    result = measure_on_another_machine(workspace, history)

    (culprit,) = result.culprits
    assert (culprit.commits, culprit.treatment.name) == ((), f"nightly:{NIGHTS[1]}")
    assert "has no commit" in result.reason
    assert "shallow" not in result.reason


def test_a_damaged_pack_is_ignored_and_stored_again(history, workspace):
    rounds.pack_history(workspace, ID)
    (key,) = workspace.store.keys(PACKS)
    workspace.store.replace(key, workspace.store.read(key)[:-100])

    assert (
        open_repo(state.read_request(workspace.store, ID), workspace).resolve("main") == history.commits[-1]
    )
    assert rounds.next_builds(workspace, ID) == [JOB]

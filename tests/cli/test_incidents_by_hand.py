"""`incidents bisect` and `incidents check`, with real wheels and workers. Only the nights are simulated."""

import json

import pytest

from tests import in_process, toy
from tests.nights.simulated import Nights, date
from torchhound.bisection import samplers
from torchhound.bisection.state import unfinished
from torchhound.builds.workspace import Workspace
from torchhound.incidents.decisions import accept
from torchhound.nights import incident_commands

cli = in_process.cli

INIT = "toy/__init__.py"


class _FromHistory:
    """The index. Night 2 is the first whose wheel has the slow commit."""

    def __init__(self, index, history):
        self._index, self._history, self._ends = index, history, (history.commits[0], history.commits[-1])

    def publish(self, day, code):
        self._history.publish(self._index, day, self._ends[day >= date(2)])


@pytest.fixture
def backfilled(index, history, suite, monkeypatch):
    """Nights with an incident that only a backfill has seen. Its culprit is the second of three commits."""
    monkeypatch.setenv("TORCHHOUND_SUITE", str(suite))
    monkeypatch.setenv("TORCHHOUND_NIGHTLY__SELF_CHECK_CASES", "0")
    for number in (1, 2, 3):
        history.commit({INIT: toy.source(work=10)} if number == 2 else None)
    cases = {"work": lambda night: 0.005 if night >= 2 else 0.0005}
    world = Nights(Workspace(), _FromHistory(index, history), cases)
    world.run(2, run="backfill", backfill=True)
    world.id = world.incidents()[0].id
    return world


def blamed(done):
    return done.returncode, [each["commits"] for each in json.loads(done.stdout)["culprits"]]


def test_a_backfilled_incident_is_bisected_and_still_announced(backfilled, history, cli, monkeypatch):
    store = backfilled.workspace.store
    command = ("incidents", "bisect", backfilled.id[:5], "--format", "json")
    assert blamed(first := cli(*command)) == (1, [[]])
    assert "no `repo` setting" in first.stderr

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setenv("TORCHHOUND_REPO", str(history.path))
    with monkeypatch.context() as patch:
        patch.setattr(samplers, "open_runner", interrupt)
        assert cli(*command).returncode not in (0, 1)
    assert unfinished(store) == [f"{backfilled.id}-2"]
    assert blamed(answer := cli(*command)) == (1, [[history.commits[2]]])

    stored = store.keys("")
    monkeypatch.setenv("TORCHHOUND_STORE", "elsewhere")
    again = cli(*command, "--store", store.location)
    assert (again.returncode, again.stdout, store.keys("")) == (1, answer.stdout, stored)
    exported = cli("export", "--format", "bisection", "--store", store.location)
    assert [step["commit2"] for step in json.loads(exported.stdout)["result"]] == [history.commits[2]]

    backfilled.run(3)
    assert ([each.id for each in backfilled.announced], unfinished(store)) == ([backfilled.id], [])


def test_an_incident_that_cannot_be_bisected_says_why(backfilled, cli):
    accept(backfilled.workspace.store, backfilled.incidents()[0], "Intended.")
    for name, cause in ((backfilled.id, "is accepted, and only an open one"), ("xyz", "No incidents have")):
        done = cli("incidents", "bisect", name)
        assert (done.returncode, done.stdout, cause in done.stderr) == (2, "", True)


@pytest.mark.parametrize(
    ("command", "advice"),
    [(["bisect"], "airflow dags trigger bisection"), (["check", "any"], "DAG `check_fix`")],
)
def test_a_machine_without_the_device_is_told_what_to_do(backfilled, cli, monkeypatch, command, advice):
    monkeypatch.setenv("TORCHHOUND_RUNNER", "kubernetes")
    real = incident_commands.incident_job
    monkeypatch.setattr(
        incident_commands, "incident_job", lambda *how: real(*how).model_copy(update={"device": "cuda:99"})
    )

    done = cli("incidents", command[0], backfilled.id, *command[1:])

    assert (done.returncode, "no such NVIDIA GPU" in done.stderr, advice in done.stderr) == (2, True, True)
    assert backfilled.workspace.store.keys("bisections/") == []


def test_a_commit_on_the_bad_wheel_fixes_it_and_a_wheel_that_does_not_import_does_not(
    backfilled, history, cli, tmp_path, monkeypatch
):
    fix = f"git:{history.path}@{history.commit({INIT: toy.source()})}"
    base = ("--base", f"nightly:{date(2)}")
    monkeypatch.setenv("TORCHHOUND_REPO", str(history.path))

    fixed = cli("incidents", "check", backfilled.id[:5], fix, *base)
    broken = cli(
        "incidents", "check", backfilled.id, toy.make_wheel(tmp_path, code="raise ImportError('no')")
    )
    missing = cli("incidents", "check", backfilled.id, "missing.whl")

    assert [each.returncode for each in (fixed, broken, missing)] == [0, 1, 2]
    assert ("fixes the incident" in fixed.stdout, "compiled with other tools" in fixed.stdout) == (
        True,
        False,
    )
    assert ("breaks a case" in broken.stdout, "compiled with other tools" in broken.stdout) == (True, True)
    assert [each.outcome for each in backfilled.incidents()[0].checks] == ["fixed", "broken"]

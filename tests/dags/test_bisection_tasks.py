"""What the tasks of `bisection` decide, without a scheduler."""

import datetime as dt
from types import SimpleNamespace

import pytest

from tests.incidents.test_bisections import FIRST, NOISY, end, found, join_late
from tests.nights import conftest
from tests.nights.simulated import step
from torchhound.base.errors import InputError
from torchhound.bisection.state import unfinished

nights = conftest.nights


class Runs:
    def __init__(self, states):
        self.states = states

    def get_dr_count(self, dag_id, run_ids, states=None):
        return sum(run in self.states and (not states or self.states[run] in states) for run in run_ids)


@pytest.fixture
def tasks(monkeypatch):
    """The tasks, in a run for an incident. By default the form started it."""
    from torchhound_airflow import bisection

    def in_run(incident, run_id="manual__1", others=None):
        params = {"bisection": incident, "attempt": 1, "round": 1}
        context = {"params": params, "run_id": run_id, "ti": Runs(others or {})}
        context["dag_run"] = SimpleNamespace(triggering_user_name="ada", run_after=dt.datetime.now(dt.UTC))
        monkeypatch.setattr(bisection, "get_current_context", lambda: context)
        return bisection

    return in_run


def triggered(run, bisection):
    return [each["trigger_run_id"] for each in run.report.function(bisection)]


def test_the_form_starts_a_bisection_and_only_the_form_tries_again(nights, tasks):
    world = nights(hit=step(2))
    world.run(2, backfill=True)
    (name,) = (each.id for each in world.incidents())
    first = f"{name}-attempt-1-round-1"

    run = tasks(name[:4].upper())
    assert run.start.function() == name
    assert [order["job"] for order in run.plan_measuring.function(name)] == [f"bisection/{name}"]
    assert triggered(run, name) == [first]
    assert tasks(name, others={first: "running"}).start.function() == ""
    assert [(each.user, each.run) for each in world.incidents()[0].requests] == [("ada", "manual__1")]

    end(world, NOISY)
    run = tasks(name, first)
    assert (run.start.function(), run.plan_measuring.function(name), triggered(run, name)) == (name, [], [])

    run = tasks(name, others={first: "success"})
    assert run.start.function() == f"{name}-2"
    assert triggered(run, f"{name}-2") == [f"{name}-attempt-2-round-1"]

    end(world, found("hit", FIRST))
    assert (run.plan_measuring.function(run.start.function()), unfinished(world.workspace.store)) == ([], [])


def test_no_second_run_starts_beside_one_that_a_person_started(nights, tasks, monkeypatch):
    from torchhound_airflow import nightly

    world = nights(hit=step(2))
    world.run(2, backfill=True)
    (name,) = (each.id for each in world.incidents())
    both = {"manual__1": "running", "manual__2": "running"}
    monkeypatch.setattr(nightly, "_requested_run", lambda _: world.night_run(3))

    def started_by_night(states):
        return [each["trigger_run_id"] for each in nightly.due_bisections.function("cpu", Runs(states))]

    started = [tasks(name, run, both).start.function() for run in ("manual__1", "manual__2", "manual__1")]

    assert started == [name, "", name]
    assert started_by_night({"manual__1": "running"}) == []
    assert started_by_night({"manual__1": "failed"}) == [f"{name}-attempt-1-round-1"]
    assert triggered(tasks(name, "manual__1", both), name) == [f"{name}-attempt-1-round-1"]


def test_the_next_round_goes_on_with_the_bisection_of_the_late_cases(nights, tasks, caplog):
    caplog.set_level("INFO")
    world = join_late(nights)
    name = world.incidents()[0].id
    run = tasks(name, f"{name}-attempt-1-round-1")
    assert run.start.function() == name
    end(world, found("sure", FIRST))

    assert triggered(run, name) == [f"{name}-attempt-1-round-2"]
    assert FIRST[:12] in caplog.text
    assert run.start.function() == f"{name}-2"


def test_a_wrong_id_in_the_form_is_not_retried(tasks):
    run = tasks("abc")
    with pytest.raises(InputError, match=r"^No incidents have an id that starts with 'abc'\.$"):
        run.start.function()

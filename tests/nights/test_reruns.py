"""Which stored run a night works on when Airflow runs it again under the same id."""

from dataclasses import replace

from tests.nights.simulated import date, step
from torchhound.bisection.state import unfinished
from torchhound.nights.plan import plan_night
from torchhound.nights.reruns import judged_statuses, latest_run, run_to_plan
from torchhound.nights.sequence import conclude_night, run_night
from torchhound.store.jobs import completion_key


def run_again(world, run):
    return run_night(world.workspace, run_to_plan(world.workspace.store, run), world.measure)


def test_a_night_that_was_retaken_is_bisected_on_request_and_not_measured_again(nights):
    world = nights(hit=step(2))
    store, run = world.workspace.store, world.night_run(2, backfill=True)
    world.bias = 1.3
    for job in plan_night(world.workspace, run).jobs:
        world.measure(job)
    world.bias = 1
    run_night(world.workspace, conclude_night(world.workspace, run).retake, world.measure)
    samples = store.keys("samples/")
    assert unfinished(store) == []

    conclusion = run_again(world, replace(run, alerts_on_backfill=True))

    assert unfinished(store) == [each.id for each in conclusion.announced] != []
    assert store.keys("samples/") == samples


def test_a_night_that_failed_for_good_is_measured_anew(nights):
    world = nights()
    store, run = world.workspace.store, world.night_run(2, backfill=True)
    world.bias = 1.3
    assert "self-check 3 times" in run_again(world, run).failure
    world.bias, world.cases = 1, {"calm": lambda night: "NameError: a typo"}
    assert "No case ran" in run_again(world, run).failure
    world.cases, world.failing_jobs = {"calm": lambda night: 1}, {("night", 0)}
    assert "did not finish" in run_again(world, run).failure
    assert judged_statuses(store, "cpu", date(2)) == []
    failed, world.failing_jobs = latest_run(store, run), set()

    measured = run_again(world, run).night.run

    assert [each.state for each in judged_statuses(store, "cpu", date(2))] == ["quiet"]
    assert failed != measured == latest_run(store, run) == run_to_plan(store, run)


def test_a_night_that_failed_halfway_goes_on_from_what_is_stored(nights):
    world = nights()
    store, (run, plan) = world.workspace.store, world.plan(2)
    (job,) = (job for job in plan.jobs if job.role == "night")
    world.measure(job)
    store.delete(completion_key(job))
    assert "did not finish" in conclude_night(world.workspace, run).failure

    assert run_to_plan(store, run) == run

"""An incident's several bisections, and the one answer that they give. Their results are made up."""

import datetime as dt
import json
from functools import partial

import pytest

from tests import in_process
from tests.nights.simulated import date, step
from tests.notify.github.made_up import build
from tests.pages.reader import Page
from torchhound.bisection import state
from torchhound.bisection.answers import read_answer
from torchhound.builds.workspace import Workspace
from torchhound.doctor.repair import repair_store
from torchhound.incidents.bisecting import bisect_unanswered
from torchhound.incidents.lifecycle import due_bisections
from torchhound.incidents.records import bisection_record_key
from torchhound.nights.incident_jobs import incident_job
from torchhound.notify.pending import pending
from torchhound.pages.site import Site
from torchhound.records.bisection import BisectionResult, CaseEffect, Culprit
from torchhound.store.copies import copy_key

cli = in_process.cli

FIRST, SECOND = "a" * 40, "b" * 40
NOISY = BisectionResult(outcome="inconclusive", reason="too noisy", measurements=10)
ENVIRONMENT = BisectionResult(outcome="environment", reason="numpy changed", measurements=10)


def found(case, *commits):
    culprit = Culprit(
        commits=commits,
        probability=1,
        ratio=1.2,
        control=build(date(1)),
        treatment=build(date(2)),
        cases=(CaseEffect(case=case, metric="latency", pairs=6, ratio=1.2),),
    )
    return BisectionResult(outcome="found", culprits=(culprit,), measurements=10)


def join_late(nights, first_result=None):
    """The case `late` joins the incident of `sure` on night 3. Both are fixed on night 5."""
    world = nights(sure=step(2, 5), late=step(2, 5, to=1.05))
    world.run(1)
    world.noise = {"late": 0.1}
    world.run(2)
    world.noise = {}
    if first_result:
        state.save_result(world.workspace.store, world.incidents()[0].id, first_result)
    world.run(3)
    return world


def asked(world):
    (incident,) = world.incidents()
    requests = (state.read_request(world.workspace.store, name) for name in incident.bisections)
    return [[signal.case for signal in request.signals] for request in requests]


def answer(world):
    return read_answer(world.workspace.store, world.incidents()[0].bisections)


def blamed(result):
    return [(culprit.commits, [case.case for case in culprit.cases]) for culprit in result.culprits]


def end(world, result):
    store = world.workspace.store
    state.save_result(store, state.unfinished(store)[0], result)


def ask_again(world):
    workspace, (incident,) = Workspace(), world.incidents()
    return bisect_unanswered(workspace, incident, partial(incident_job, workspace, incident))


def page(world):
    return Page(Site(world.workspace, date(3)).page(f"incidents/{world.incidents()[0].id[:6]}")).text


def test_a_late_case_gets_one_further_bisection_and_recovery_cancels_both(nights):
    world = join_late(nights)
    world.run(4)
    store, (incident,) = world.workspace.store, world.incidents()
    assert asked(world) == [["sure"], ["late"]]
    assert due_bisections(store, "cpu") == [incident.id, f"{incident.id}-2"]
    assert len(world.announced) == 1

    world.run(5, 6)

    assert (world.incidents()[0].state, state.unfinished(store)) == ("recovered", [])


@pytest.mark.parametrize(
    ("first", "second", "outcome", "culprits", "unexplained"),
    [
        (found("sure", FIRST), found("late", FIRST), "found", [((FIRST,), ["sure", "late"])], ()),
        (
            found("sure", FIRST),
            found("late", SECOND),
            "found",
            [((FIRST,), ["sure"]), ((SECOND,), ["late"])],
            (),
        ),
        (found("sure", FIRST), NOISY, "found", [((FIRST,), ["sure"])], ("late",)),
        (NOISY, found("late", SECOND), "found", [((SECOND,), ["late"])], ("sure",)),
        (ENVIRONMENT, NOISY, "environment", [], ()),
        (NOISY, BisectionResult(outcome="not_reproduced", measurements=10), "not_reproduced", [], ()),
    ],
)
def test_the_answer_of_two_bisections(nights, first, second, outcome, culprits, unexplained):
    world = join_late(nights, first)
    assert answer(world) == first

    end(world, second)

    result = answer(world)
    assert (result.outcome, blamed(result), result.unexplained) == (outcome, culprits, unexplained)
    assert result.measurements == 20


def test_every_reader_gives_the_whole_answer(nights, cli):
    world = join_late(nights, found("sure", FIRST))
    store, (incident,) = world.workspace.store, world.incidents()
    sent = {each.name for each in pending(store, "cpu", date(3))}
    assert FIRST[:12] in page(world)
    assert "in progress" in page(world)
    assert cli("incidents").stderr == ""

    end(world, found("late", SECOND))

    (news,) = (each for each in pending(store, "cpu", date(3)) if each.name not in sent)
    (listed,) = json.loads(cli("incidents", "--format", "json").stdout)["incidents"]
    for text in (news.body, page(world), cli("incidents", "show", incident.id).stdout, json.dumps(listed)):
        assert (FIRST[:12] in text, SECOND[:12] in text, "in progress" in text) == (True, True, False)


@pytest.mark.parametrize(
    "first",
    [
        NOISY,
        BisectionResult(outcome="inconclusive", blocked=True),
        BisectionResult(outcome="not_reproduced"),
        found("hit"),
    ],
    ids=["inconclusive", "blocked", "not reproduced", "between two wheels"],
)
def test_a_bisection_with_no_answer_is_tried_again_only_on_request(nights, monkeypatch, first):
    world = nights(hit=step(2))
    world.run(1, 2)
    store, (incident,) = world.workspace.store, world.incidents()
    assert ask_again(world) == [incident.id]  # it is resumed
    end(world, first)
    world.run(3)
    assert state.unfinished(store) == []

    monkeypatch.setenv("TORCHHOUND_BISECTING__MAX_BUILDS", "77")
    monkeypatch.setenv("TORCHHOUND_MEASURING__SECONDS", "7")
    assert ask_again(world) == ask_again(world) == [f"{incident.id}-2"]

    request = state.read_request(store, f"{incident.id}-2")
    assert (request.limits.max_builds, request.workload.measuring.seconds) == (77, 7)
    assert "Bisecting" in page(world)
    end(world, ENVIRONMENT)
    assert (answer(world).outcome, answer(world).reason, ask_again(world)) == (
        "environment",
        "numpy changed",
        [],
    )


def test_another_try_is_only_for_the_cases_that_have_no_answer(nights):
    world = join_late(nights, found("sure", FIRST))
    for _ in range(9):
        end(world, NOISY)
        (newest,) = ask_again(world)
    end(world, found("late", SECOND))
    assert (newest[-3:], asked(world)) == ("-11", [["sure"], *[["late"]] * 10])
    assert (len(answer(world).culprits), answer(world).reason, answer(world).unexplained) == (2, "", ())


@pytest.mark.parametrize("step_that_dies", ["save_request", "schedule"])
def test_a_kill_while_a_further_bisection_is_opened_loses_nothing(nights, monkeypatch, step_that_dies):
    world = nights(sure=step(2), late=step(2, to=1.05))
    world.run(1)
    world.noise = {"late": 0.1}
    world.run(2)
    world.noise = {}
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):  # noqa: PT012
        patch.setattr(state, step_that_dies, lambda *_: 1 / 0)
        world.run(3)
    world.run(4)
    assert (asked(world), len(state.unfinished(world.workspace.store))) == ([["sure"], ["late"]], 2)


def test_a_lost_record_of_a_further_bisection_is_named_and_repaired(nights, cli):
    world = join_late(nights, found("sure", FIRST))
    end(world, found("late", SECOND))
    store, (incident,) = world.workspace.store, world.incidents()
    key = bisection_record_key(incident, incident.bisections[1])
    for each in (key, copy_key(key)):
        store.delete(each)

    assert key in cli("incidents").stderr
    repair_store(world.workspace, dt.date.min, dt.date.max, False)
    assert len(answer(world).culprits) == 2


def test_the_job_comes_from_the_run_that_showed_the_signal_or_else_from_the_settings(
    nights, suite, monkeypatch
):
    world = nights()
    for run in ("one", "two", "three"):
        world.run(2, run=run, backfill=True)
    monkeypatch.setenv("TORCHHOUND_SUITE", str(suite))
    world.workspace, world.cases["new"] = Workspace(), step(2)
    world.run(2, run="with the new case", backfill=True)
    monkeypatch.setenv("TORCHHOUND_SUITE", "full")
    workspace, (incident,) = Workspace(), world.incidents()

    assert incident_job(workspace, incident, incident.signals).selection.source == suite.read_text()

    for key in workspace.store.keys("nights/"):
        workspace.store.delete(key)
    job = incident_job(workspace, incident, incident.signals)
    assert (job.selection.suite, job.control.name) == ("full", f"nightly:{date(1)}")


def test_a_bisection_whose_unstored_suite_was_edited_is_replaced(nights, suite, monkeypatch):
    monkeypatch.setenv("TORCHHOUND_SUITE", str(suite))
    suite.write_text("PASSWORD = 'hunter2'")
    world = nights(hit=step(2))
    world.run(1, 2)
    suite.write_text("SIZE = 2")

    (later,) = ask_again(world)

    assert state.read_request(world.workspace.store, later).workload.selection.source == "SIZE = 2"

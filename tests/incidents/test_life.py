"""Incidents from their first signal to their end, over simulated nights."""

import random

import pytest

from tests.nights.simulated import date, spans, step
from torchhound.bisection.state import read_request, read_result, unfinished
from torchhound.incidents.decisions import accept
from torchhound.incidents.model import Mute
from torchhound.incidents.records import record_mute
from torchhound.incidents.recovery import clean_pairs_needed
from torchhound.nights import sequence


def bisected(world, incident):
    return [wheel.name for wheel in read_request(world.workspace.store, incident.id).wheels]


def states(world):
    return [incident.state for incident in world.incidents()]


def test_the_next_scheduled_night_announces_and_bisects_what_a_backfill_recorded(nights):
    world = nights(hit=step(2))
    world.run(2, 1, 3, run="backfill", backfill=True)
    assert (len(world.incidents()), world.announced) == (1, [])

    world.run(4, 5)

    assert spans(world.announced) == [(["hit"], 1, 2, "open")]
    assert bisected(world, world.announced[0]) == [f"nightly:{date(1)}", f"nightly:{date(2)}"]


def test_a_night_that_died_before_announcing_is_made_up_for(nights, monkeypatch):
    world = nights(hit=step(2))
    world.run(1)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):  # noqa: PT012
        patch.setattr(sequence.lifecycle, "announce", lambda *_: 1 / 0)
        world.run(2)

    world.run(3, 4)

    assert spans(world.announced) == [(["hit"], 1, 2, "open")]


def test_an_announcement_whose_report_never_came_out_is_in_the_next_one(nights):
    world = nights(hit=step(2))
    world.run(1)
    sequence.run_night(world.workspace, world.night_run(2), world.measure)
    world.run(3, 4)
    assert spans(world.announced) == [(["hit"], 1, 2, "open")]


def test_a_recorded_incident_is_not_announced_while_its_case_is_muted(nights):
    world = nights(hit=step(2))
    world.run(1, 2, backfill=True)
    record_mute(world.workspace.store, Mute("hit", date(3)))
    world.run(3)
    assert world.announced == []
    world.run(4)
    assert len(world.announced) == 1


@pytest.mark.parametrize("size", [2, 1.05])
def test_an_open_drift_does_not_hide_a_step_on_a_failed_night(nights, size):
    world = nights({"hit": 0.003}, hit=lambda night: 1.008 ** min(night, 6) * step(8, to=size)(night))
    world.run(*range(1, 8))
    world.plan(8)
    world.run(9, 10, 11, 12, 13)
    assert spans(world.announced) == [(["hit"], 0, 6, "open"), (["hit"], 7, 9, "open")]


def test_a_backfilled_step_inside_a_much_smaller_incident_is_its_own(nights):
    world = nights(hit=lambda night: step(3, to=1.1)(night) * step(2, 3, to=2)(night))
    world.run(1, 4)
    world.run(2, backfill=True)
    assert spans(world.incidents()) == [(["hit"], 1, 2, "open"), (["hit"], 1, 4, "open")]


def test_a_case_that_slowed_later_gets_its_own_incident_and_bisection(nights):
    world = nights(early=step(2), late=step(4, to=3))
    world.run(1)
    world.noise = {"late": 0.5}
    world.run(2)
    world.noise = {}
    world.run(5)
    assert spans(world.announced) == [(["early"], 1, 2, "open"), (["late"], 1, 5, "open")]
    assert len(unfinished(world.workspace.store)) == 2


def test_a_case_that_was_only_confirmed_late_joins_its_incident(nights):
    world = nights(sure=step(2), unsure=step(2, to=1.05))
    world.run(1)
    world.noise = {"unsure": 0.1}
    world.run(2)
    assert spans(world.incidents()) == [(["sure"], 1, 2, "open")]
    world.noise = {}
    world.run(3)
    assert spans(world.incidents()) == [(["sure", "unsure"], 1, 2, "open")]


def multiplied(first, second):
    return lambda a, b: (first if a else 1) * (second if b else 1)


def added(first, second):
    return lambda a, b: 1 + first * a + second * b


@pytest.mark.parametrize(
    ("level", "after_the_revert"),
    [
        (multiplied(1.5, 1.2), ["recovered", "open"]),
        (multiplied(1.2, 1.5), ["recovered", "open"]),
        (multiplied(2, 1.05), ["recovered", "open"]),
        (added(1, 4), ["recovered", "open"]),
        # No timing can tell which of two equal slowdowns is gone.
        (multiplied(1.2, 1.2), ["open", "open"]),
        (added(1, 1), ["open", "open"]),
    ],
)
def test_reverting_the_first_of_two_stacked_slowdowns_leaves_the_second_open(nights, level, after_the_revert):
    world = nights({"hit": 0.005}, hit=lambda night: level(2 <= night < 4, 3 <= night < 8))
    world.run(*range(1, 8))
    assert states(world) == after_the_revert

    world.run(8)
    assert states(world) == ["recovered", "recovered"]
    assert len(world.announced) == 2


@pytest.mark.parametrize("levels", [(2, 2.2, 2), (3, 6, 3), (10, 30, 10), (3, 1.5, 4.5, 1.5)])
def test_reverting_the_second_of_two_stacked_slowdowns_closes_only_that(nights, levels):
    world = nights({"hit": 0.005}, hit=lambda night: (1, 1, *levels)[night])
    world.run(*range(1, len(levels) + 2))
    assert states(world) == ["open", "recovered"]


@pytest.mark.parametrize(("first", "later"), [(2, 2.3), (10, 14)])
def test_a_slowdown_that_measures_larger_on_another_night_is_still_one_incident(nights, first, later):
    world = nights({"hit": 0.005}, hit=step(2, to=first))
    world.run(1, 2)
    world.cases["hit"] = step(2, to=later)
    world.run(3, 4, 5, 6)
    assert len(world.incidents()) == 1


def test_a_drift_on_top_of_an_open_slowdown_is_found(nights):
    world = nights({"hit": 0.002}, hit=lambda night: step(2)(night) * 1.015 ** max(night - 2, 0))
    world.run(*range(1, 8))
    assert [(each.control, each.signals[0].role) for each in world.announced][1:] == [(date(2), "drift")]


def test_a_bisection_also_gets_the_wheels_of_nights_that_did_not_run(nights):
    world = nights(hit=step(3))
    world.run(1, 5)
    assert bisected(world, world.announced[0]) == [f"nightly:{date(night)}" for night in range(1, 6)]


def test_a_slowdown_recovers_under_a_later_one_that_was_accepted(nights):
    world = nights(hit=lambda night: step(2, 5, to=1.5)(night) * step(3)(night))
    world.run(1, 2, 3, 4)
    accept(world.workspace.store, world.incidents()[1], "Intended.")
    world.run(5, 6, 7)
    assert states(world) == ["recovered", "accepted"]


@pytest.mark.parametrize("seed", range(3))
def test_a_crash_in_a_fifth_of_the_runs_stays_open_until_it_is_fixed(nights, seed):
    chance = random.Random(seed)
    world = nights({"hit": 0.005}, hit=lambda night: None if 2 <= night < 12 and chance.random() < 0.2 else 1)
    world.run(1)
    for attempt in range(10):  # one night finds it about every other time
        if not world.incidents():
            world.run(2, run=f"attempt {attempt}")
    world.run(*range(3, 12))
    assert states(world) == ["open"]

    world.run(12, 13)
    assert states(world) == ["recovered"]


@pytest.mark.parametrize(("failures", "pairs"), [(4, 4), (11, 20), (11, 55), (3, 30)])
def test_the_clean_pairs_that_close_a_failure_exclude_the_rate_that_was_seen(failures, pairs):
    assert (1 - failures / pairs) ** clean_pairs_needed(failures, pairs) < 0.001


def test_a_wrong_output_recovers_only_once_outputs_are_compared_and_its_fix_is_no_signal(nights):
    world = nights(hit=lambda night: 1)
    world.outputs["hit"] = {0: "right", 1: "right", 2: "wrong", 3: None, 4: "wrong", 5: "right"}.get
    world.run(1, 2, 3, 4)
    assert spans(world.incidents()) == [(["hit"], 1, 2, "open")]

    fixed = world.run(5)

    assert spans(world.incidents()) == [(["hit"], 1, 2, "recovered")]
    assert not any(row.verdict.is_signal for row in fixed.rows)


@pytest.mark.parametrize("how", ["again", "backfilled later", "follow-up fails"])
def test_the_fix_of_a_wrong_output_opens_no_incident_however_its_night_runs(nights, how):
    world = nights(hit=lambda night: 1)
    world.outputs["hit"] = lambda night: "wrong" if night == 2 else "right"
    world.run(1, 2)
    world.failing_jobs = {("follow_up", 0)} if how == "follow-up fails" else set()
    if how != "backfilled later":
        world.run(3)
    world.failing_jobs = set()
    world.run(4)
    world.run(3, run="again", backfill=how == "backfilled later")
    assert states(world) == ["recovered"]


def test_an_incident_whose_case_is_deleted_is_retired(nights):
    world = nights(hit=step(2))
    world.run(1, 2)
    del world.cases["hit"]

    world.run(3)

    (incident,) = world.incidents()
    assert (incident.state, incident.closing_reason) == ("retired", "The case hit is no longer in the suite.")
    assert "retired" in read_result(world.workspace.store, incident.id).reason
    world.run(4)
    assert [job.role for job in world.plan(5)[1].jobs] == ["night"]


def test_a_failed_job_retires_nothing(nights):
    world = nights(hit=step(2))
    world.run(1, 2)
    world.failing_jobs = {("night", 0), ("follow_up", 0)}
    world.run(3)
    assert states(world) == ["open"]


@pytest.mark.parametrize(("now", "expected"), [(step(99), ["retired"]), (step(2), ["retired", "open"])])
def test_a_redefined_case_retires_its_incident_and_opens_another_if_it_is_slow_too(nights, now, expected):
    world = nights(hit=step(2))
    world.run(1, 2)
    world.definition, world.cases["hit"] = "second", now
    world.run(3, 4)
    assert states(world) == expected


def test_running_an_old_night_again_closes_nothing_that_has_come_back(nights):
    world = nights(hit=lambda night: 1 if night in (0, 1, 3) else 1.2)
    world.run(1, 2, 5)
    world.run(3, run="cleared")
    assert states(world) == ["open"]

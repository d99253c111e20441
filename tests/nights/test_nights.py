import datetime as dt
import json
import re

import pytest

from tests import in_process
from tests.nights.simulated import date, spans, step
from torchhound.bisection.state import read_result, unfinished
from torchhound.formats.from_store import stored_series
from torchhound.incidents.decisions import accept
from torchhound.incidents.model import Mute
from torchhound.incidents.records import record_mute
from torchhound.nights.judging import machine_record
from torchhound.nights.plan import NoNightError, is_published
from torchhound.nights.runs import NightRun

cli = in_process.cli


@pytest.fixture(autouse=True)
def _without_monthly_summaries(monkeypatch):
    """Only the pages read them, and writing them takes a third of a simulated night."""
    monkeypatch.setattr("torchhound.nights.summaries.write_month", lambda *_: None)


def compared(plan):
    return [
        (job.role, job.control.name, job.selection.names) for job in plan.jobs if job.role != "self_check"
    ]


@pytest.mark.parametrize("seed", [0, *(pytest.param(each, marks=pytest.mark.full) for each in (1, 2))])
def test_thirty_nights_give_the_regression_and_the_drift_and_nothing_else(nights, seed):
    world = nights(
        {"noisy": 0.15},
        seed,
        hit=step(9, 16, to=1.1),
        also_hit=step(9, 16, to=1.06),
        noisy=lambda night: 1,
        drifting=lambda night: 1.005**night,
    )

    for night in range(1, 31):
        world.plan(night) if night == 9 else world.run(night)  # the night of the regression fails

    regression, drift = sorted(world.incidents(), key=lambda incident: incident.cases)
    assert spans([regression]) == [(["also_hit", "hit"], 8, 10, "recovered")]
    assert regression.recovery.night == date(16)
    assert (drift.cases, drift.state) == (["drifting"], "open")
    assert sorted(each.id for each in world.announced) == sorted((regression.id, drift.id))


def test_recovery_cancels_the_bisection(nights):
    world = nights(hit=step(2, 4))
    world.run(1, 2, 3)
    (incident,) = world.incidents()
    assert unfinished(world.workspace.store) == [incident.id]

    world.run(4)

    assert unfinished(world.workspace.store) == []
    assert f"recovered on {date(4)}" in read_result(world.workspace.store, incident.id).reason


def test_a_partial_fix_is_no_recovery(nights):
    world = nights(hit=lambda night: {1: 1, 0: 1, 2: 1.3}.get(night, 1.1))
    world.run(1, 2, 3, 4)
    assert spans(world.incidents()) == [(["hit"], 1, 2, "open")]


def test_a_second_slowdown_on_top_is_a_second_incident(nights):
    world = nights(hit=lambda night: step(2)(night) * step(4)(night))
    world.run(1, 2, 3, 4, 5)
    assert spans(world.incidents()) == [(["hit"], 1, 2, "open"), (["hit"], 3, 4, "open")]


def test_a_crash_that_is_repaired_slower_closes_and_opens_a_slowdown(nights):
    world = nights(hit=lambda night: None if night in (2, 3) else step(4)(night))
    world.run(1, 2, 3, 4, 5)
    assert [(each.kind, each.state) for each in world.incidents()] == [
        ("failure", "recovered"),
        ("time", "open"),
    ]
    assert world.incidents()[0].recovery.night == date(4)


def test_a_night_that_never_ran_hides_nothing(nights):
    world = nights(hit=step(2))
    world.run(1, 4)
    assert spans(world.incidents()) == [(["hit"], 1, 4, "open")]


def test_a_failed_first_night_hides_nothing(nights):
    world = nights(hit=step(1))
    world.plan(1)
    world.run(2)
    assert spans(world.incidents()) == [(["hit"], 0, 2, "open")]


def test_a_night_on_which_a_case_failed_in_both_arms_hides_nothing(nights):
    world = nights(hit=step(2))
    world.run(1)
    world.cases["hit"] = lambda night: None
    world.run(2, 3)
    world.cases["hit"] = step(2)
    world.run(4)
    assert spans(world.incidents()) == [(["hit"], 1, 4, "open")]


def test_a_case_that_never_ran_is_not_followed_up(nights):
    world = nights(hit=lambda night: None)
    world.run(1, 2)
    assert compared(world.plan(3)[1]) == [("night", f"nightly:{date(2)}", None)]


def test_an_open_incident_hides_no_further_slowdown_on_a_failed_night(nights):
    world = nights(hit=lambda night: step(2)(night) * step(4)(night))
    world.run(1, 2, 3, 5, 6, 7)
    assert spans(world.announced) == [(["hit"], 1, 2, "open"), (["hit"], 3, 5, "open")]


def test_accepting_never_makes_an_unjudged_build_the_baseline(nights):
    world = nights(hit=lambda night: step(2)(night) * step(4)(night))
    world.run(1, 2, 3)
    world.bias = 1.2
    world.run(4)
    world.bias = 1

    assert accept(world.workspace.store, world.incidents()[0], "Intended.").baseline == date(3)
    world.run(5)
    assert spans(world.incidents()) == [(["hit"], 1, 2, "accepted"), (["hit"], 3, 5, "open")]


def test_a_later_drift_of_another_case_is_announced(nights):
    world = nights(
        {"early": 0.002, "late": 0.002},
        early=lambda night: 1.008 ** min(night, 6),
        late=lambda night: 1.008 ** max(night - 7, 0),
    )
    world.run(*range(1, 14))
    assert spans(world.announced) == [(["early"], 0, 6, "open"), (["late"], 0, 13, "open")]


def test_a_quiet_night_compares_with_its_control_alone(nights):
    world = nights()
    world.run(1, 2)
    assert compared(world.plan(3)[1]) == [("night", f"nightly:{date(2)}", None)]


def test_a_missed_anchor_is_measured_once_on_the_next_night(nights):
    world = nights()
    world.run(1, 2, 3, 4, 5)
    assert ("anchor", f"nightly:{date(0)}", None) in compared(world.run(7).plan)
    assert compared(world.plan(8)[1]) == [("night", f"nightly:{date(7)}", None)]


def test_running_a_night_again_announces_nothing_twice(nights):
    world = nights(hit=step(2))
    world.run(1, 2, 2)
    world.run(2, run="manual")
    assert len(world.incidents()) == len(world.announced) == 1


def test_a_backfill_inside_a_known_incident_opens_no_other(nights):
    world = nights(hit=step(2))
    world.run(1, 4)
    world.run(3, 2, run="backfill", backfill=True)
    assert len(world.incidents()) == 1


def test_a_backfilled_incident_is_closed_with_the_night_of_its_fix(nights):
    world = nights(hit=step(2, 3))
    world.run(3, 1, 2, 4, run="backfill", backfill=True)
    world.run(5)
    (incident,) = world.incidents()
    assert (incident.recovery.night, incident.recovery.measured) == (date(3), date(5))
    assert world.announced == []


def test_an_accepted_slowdown_is_the_new_baseline_and_anchor(nights):
    world = nights(hit=lambda night: step(2)(night) * 1.008 ** max(night - 6, 0))
    world.run(1, 2, 3)
    accept(world.workspace.store, world.incidents()[0], "It checks more now.")

    world.run(*range(4, 8))
    assert spans(world.incidents()) == [(["hit"], 1, 2, "accepted")]

    world.run(*range(8, 14))
    (drift,) = world.incidents()[1:]
    assert drift.control >= date(3)
    assert drift.signals[0].verdict.ratio < 1.1


def test_a_mute_delays_an_incident_until_it_expires(nights):
    world = nights(hit=step(2))
    record_mute(world.workspace.store, Mute("h*", date(3)))
    world.run(1, 2, 3)
    assert world.incidents() == []

    world.run(4)
    assert spans(world.incidents()) == [(["hit"], 1, 4, "open")]


def test_a_machine_that_fails_its_self_check_opens_no_incident(nights):
    world = nights(hit=step(2))
    world.run(1)
    world.bias = 1.2
    unsound = world.run(2)

    assert not unsound.passed_self_check
    assert world.incidents() == []
    record = machine_record(world.workspace.store, unsound)
    assert (record.tests, record.false_alarms) == (4, 2)
    assert "failed its self-check 3 times" in world.conclusion.failure

    world.bias = 1
    world.run(2, run="again")
    assert spans(world.incidents()) == [(["hit"], 1, 2, "open")]


@pytest.mark.parametrize("what", ["processor", "definition"])
def test_a_new_machine_or_definition_starts_a_series_and_raises_nothing(nights, what):
    world = nights()
    world.run(*range(1, 9))
    setattr(world, what, "second")
    world.machine_speed = 0.5

    roles = {job.role for night in range(9, 17) for job in world.run(night).plan.jobs}

    assert "drift" not in roles
    assert world.incidents() == []
    assert stored_series(world.workspace.store)["series"].nunique() == 2


def test_a_step_in_history_is_measured_afresh_once_and_is_not_itself_a_signal(nights):
    world = nights()
    world.run(*range(1, 9))
    world.machine_speed = 0.5

    plans = [world.run(night).plan for night in range(9, 17)]

    checks = [each for plan in plans for each in compared(plan) if each[0] == "drift"]
    assert checks == [("drift", f"nightly:{date(8)}", ("calm",))]
    assert world.incidents() == []


def test_history_finds_steps_that_are_each_under_the_floor(nights, monkeypatch):
    monkeypatch.setenv("TORCHHOUND_NIGHTLY__ANCHOR", str(date(100)))  # no anchor to find it first
    world = nights({"creeping": 0.002}, creeping=lambda night: 1.009 ** min(max(night - 10, 0), 6))
    world.run(*range(1, 34))
    (incident,) = world.incidents()
    assert (incident.cases, incident.signals[0].role) == (["creeping"], "drift")


def test_a_night_on_which_nothing_ran_is_an_error(nights):
    world = nights(calm=lambda night: None)
    assert world.run(1).status.state == "failed"
    assert re.match(r"No case ran.*SIGSEGV", world.conclusion.failure)


def test_the_first_wheel_has_no_control(nights):
    with pytest.raises(NoNightError, match="no control"):
        nights().plan(0)


def test_a_wheel_is_waited_for_until_the_deadline_or_a_later_wheel(index, workspace):
    def at(hour):
        return dt.datetime.combine(date(1), dt.time(hour, 30), dt.UTC)

    index.publish(date(0))
    assert is_published(workspace, NightRun("cpu", date(0), "run"), at(12))
    assert not is_published(workspace, NightRun("cpu", date(1), "run"), at(12))
    with pytest.raises(NoNightError, match="within 23 hours"):
        is_published(workspace, NightRun("cpu", date(1), "run"), at(23))
    index.publish(date(2))
    with pytest.raises(NoNightError, match=f"{date(2)} already has one"):
        is_published(workspace, NightRun("cpu", date(1), "run"), at(12))


def test_incidents_from_the_command_line(nights, cli):
    world = nights(**{"[bold]@hit": step(2)})
    world.run(1, 2)
    (incident,) = world.incidents()

    assert "1 open incident" in cli("incidents").stdout
    assert "[bold]@hit" in cli("incidents", "show", incident.id[:6]).stdout
    assert "`[bold]@hit`" in cli("incidents", "show", incident.id, "--format", "markdown").stdout
    assert cli("incidents", "accept", incident.id, "--reason", " ").returncode == 2
    assert cli("incidents", "accept", incident.id, "--reason", "Intended.").returncode == 0
    assert "no longer open" in cli("incidents", "accept", incident.id, "--reason", "Again.").stderr
    assert "No incidents have an id" in cli("incidents", "show", "zz").stderr
    assert "not a date" in cli("incidents", "mute", "calm", "--until", "01/02/2999").stderr
    assert cli("incidents", "mute", "calm", "--until", "2999-02-01").returncode == 0

    listed = json.loads(cli("incidents", "--format", "json").stdout)
    assert [(each["state"], each["acceptance"]["reason"]) for each in listed["incidents"]] == [
        ("accepted", "Intended.")
    ]
    assert [(each["case"], each["until"], each["reason"]) for each in listed["mutes"]] == [
        ("calm", "2999-02-01", "")
    ]


def test_changes_reads_the_store(nights, cli):
    nights(hit=step(8)).run(*range(1, 15))
    (change,) = json.loads(cli("changes", "--format", "json").stdout)["changes"]
    assert change["series"].startswith("cpu hit latency")
    assert change["index"].startswith(str(date(8)))
    assert change["ratio"] == pytest.approx(1.2, abs=0.03)

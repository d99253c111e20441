"""Incidents of a target that counts instructions."""

import pytest

from tests.nights.simulated import spans, step
from torchhound.bisection.state import read_request
from torchhound.builds.workspace import Workspace
from torchhound.nights import plan

QUIET = {"calm": 0.0001, "hit": 0.0001}


@pytest.fixture
def count_instructions(monkeypatch):
    monkeypatch.setattr(plan, "find_counter", lambda kind: None)
    return lambda: monkeypatch.setenv("TORCHHOUND_TARGETS", '{"cpu": {"instructions": true}}')


def test_one_percent_opens_an_incident_whose_bisection_keeps_the_nights_counter(nights, count_instructions):
    count_instructions()
    world = nights(QUIET, hit=step(2, 4, to=1.01))
    world.run(1, 2, 3, 4)

    (incident,) = world.incidents()
    assert spans([incident]) == [(["hit"], 1, 2, "recovered")]
    request = read_request(world.workspace.store, incident.id)
    assert (request.workload.instructions, request.workload.measuring.counter) == (True, "valgrind")
    assert [(each.metric, each.may_repeat) for each in request.signals] == [("instructions", True)]


def test_an_incident_about_time_is_retired_when_its_target_starts_to_count(nights, count_instructions):
    world = nights(QUIET, hit=step(2))
    world.run(1, 2)
    count_instructions()
    world.workspace, world.cases["hit"] = Workspace(), step(99)
    world.run(3)

    (incident,) = world.incidents()
    assert (incident.state, incident.closing_reason) == ("retired", "The target now counts instructions.")

from collections import Counter

import pytest

from tests.nights.simulated import date, number, spans, step
from tests.pages.reader import Page
from torchhound.nights.lost import plan_from_jobs
from torchhound.pages.site import Site


@pytest.fixture
def screened(nights, monkeypatch):
    """Eight screened cases, so two get pairs each night."""
    monkeypatch.setenv("TORCHHOUND_NIGHTLY__ROTATION_NIGHTS", "4")
    monkeypatch.setenv("TORCHHOUND_NIGHTLY__SELF_CHECK_CASES", "0")

    def make(**cases):
        world = nights(**{f"op{each}": lambda night: 1 for each in range(7 - len(cases))}, **cases)
        world.is_screened, world.keeps_summaries = True, False
        world.noise = dict.fromkeys(world.cases, 0.002)
        return world

    return make


def paired(night):
    return {(row.verdict.case, number(row.control)) for row in night.rows if row.verdict.pairs}


def test_each_case_gets_pairs_in_its_turn_against_its_last_measured_build(screened):
    world = screened()
    turns = {night: paired(world.run(night)) for night in range(1, 8)}
    assert [len(each) for each in turns.values()] == [0, 2, 2, 4, 2, 2, 2]
    assert Counter(case for night in (2, 3, 4) for case, _ in turns[night]) == Counter(list(world.cases))
    assert turns[5] == {(case, 2) for case, _ in turns[2]}
    assert not world.incidents()


def test_a_large_change_is_found_at_once_and_a_small_one_in_its_turn(screened):
    world = screened(large=step(2, to=1.5), small=step(2, to=1.05))
    world.run(*range(1, 10))
    large, small = sorted(spans(world.incidents()))
    assert large == (["large"], 1, 2, "open")
    assert small[0] == ["small"]
    assert small[1] < 2 <= small[2] <= 2 + 4


def test_a_large_change_in_a_lost_night_is_screened_the_next_night(screened):
    world = screened(large=step(3, to=1.5))
    world.run(1, 2, 4)
    assert [(cases, night) for cases, _, night, _ in spans(world.incidents())] == [(["large"], 4)]


def test_a_lost_plan_is_found_again_although_no_case_got_pairs(screened):
    world = screened()
    night = world.run(1)
    assert not paired(night)
    assert plan_from_jobs(world.workspace.store, night.run).jobs == night.plan.jobs


def test_a_turn_that_ends_in_doubt_is_repeated(screened):
    world = screened(noisy=lambda night: 1)
    world.noise["noisy"] = 2
    turns = [paired(world.run(night)) for night in range(1, 6)]
    assert ("noisy", 0) in turns[3] & turns[4]


def test_the_page_of_a_night_that_was_all_screened_names_its_packages_and_machine(nights):
    world = nights()
    world.is_screened, world.packages = True, lambda night: {"numpy": f"2.{night}"}
    world.run(1)
    text = Page(Site(world.workspace, date(1)).page(f"nights/cpu/{date(1)}")).text
    assert all(part in text for part in ("1 screened", "numpy 2.0 → 2.1", "host one"))

import math
import random
from dataclasses import replace

import pytest

from tests.scorecard.bisection_world import World, blamed, follow, spiky, take
from torchhound.planner.evidence import Budget, BuildStep, Evidence, MeasureStep, StopStep
from torchhound.planner.planner import plan, suspects


def history(steps, noise=0.0, seed=0, **more):
    return World(steps, spiky(noise), random.Random(seed), **more)


class Crashes(World):
    """`steps` maps a commit to the failure rate from there on."""

    def pair(self, control, treatment):
        self.measurements += 2
        return float(self.fails(treatment) - self.fails(control))

    def fails(self, position):
        return self.rng.random() < self.steps[max(commit for commit in self.steps if commit <= position)]


def crashes(rates, seed=0):
    return Crashes(rates, spiky(), random.Random(seed), size=36)


@pytest.mark.parametrize("ratio", [1.02, 1.3, 100])
@pytest.mark.parametrize("commit", [1, 20, 35])
def test_an_exact_count_takes_few_pairs(ratio, commit):
    world = history({commit: ratio}, size=36)
    stop, _, _ = follow(world)
    assert blamed(stop) == [(commit - 1, commit)]
    assert stop.culprits[0].harm == pytest.approx(math.log(ratio))
    assert world.measurements <= 2 * 45


def test_a_clear_effect_takes_few_pairs():
    worlds = [history({commit: 1.3}, 0.02, commit, size=36) for commit in range(1, 36)]
    assert all(world.grade(blamed(follow(world)[0])) == (True, False) for world in worlds)
    assert sum(world.measurements for world in worlds) / len(worlds) <= 2 * 45


@pytest.mark.parametrize(("size", "ratio"), [(2, 5), (3, 3.4)])
def test_a_high_floor_does_not_hide_a_large_step_among_few_commits(size, ratio):
    stops = [follow(history({1: ratio}, 0.03, seed, size=size), floor=0.5)[0] for seed in range(10)]
    assert [blamed(stop) for stop in stops] == [[(0, 1)]] * 10


@pytest.mark.parametrize("steps", [{}, {9: 0.7}, {9: 1.01}])
def test_nothing_is_built_between_ends_that_are_no_worse(steps):
    stop, evidence, _ = follow(history(steps, 0.005))
    assert (stop.outcome, evidence.built, suspects(evidence)) == ("not_reproduced", {0, 63}, ())


@pytest.mark.parametrize(
    ("steps", "commits"),
    [
        ({10: 1.1, 50: 1.1}, [10, 50]),
        ({10: 0.5, 50: 2.5}, [50]),
        ({30: 1.03, 31: 100, 32: 1.04}, [31]),
        ({10: 1.2, 40: 1 / 1.2, 55: 1.2}, [55]),
    ],
)
def test_only_the_steps_that_matter_are_blamed(steps, commits):
    assert [bad for _, bad in blamed(follow(history(steps, 0.005))[0])] == commits


def test_a_revert_that_names_its_commit_reveals_a_quick_second_landing():
    world = history({10: 1.2, 40: 1 / 1.2, 42: 1.2}, 0.005, reverts={10: 40})
    assert blamed(follow(world)[0]) == [(41, 42)]


@pytest.mark.parametrize(("rate", "stray", "most_pairs"), [(1, 0, 45), (0.6, 0.01, 400), (0.2, 0.002, 2000)])
def test_failures(rate, stray, most_pairs):
    for seed in range(5):
        world = crashes({0: stray, 13: rate}, seed)
        assert blamed(follow(world, failures=True)[0]) == [(12, 13)]
        assert world.measurements <= 2 * most_pairs


@pytest.mark.parametrize("rate", [0, 0.03, 1])
def test_an_even_failure_rate_is_not_reproduced(rate):
    assert follow(crashes({0: rate}), failures=True)[0].outcome == "not_reproduced"


@pytest.mark.parametrize("commit", [50, 2500, 4950, 7, 2525, 4990])
def test_the_likeliest_commits_are_searched_first_and_any_other_is_still_found(commit):
    ranks = tuple(position % 50 == 0 for position in range(5000))
    stop, evidence, _ = follow(history({commit: 1.3}, size=5000), ranks=ranks, is_compiled=True)
    assert blamed(stop) == [(commit - 1, commit)]
    assert len(evidence.built) - 2 <= (7 + 1 if ranks[commit] else 7 + 1 + 6)


@pytest.mark.parametrize("seed", range(20))
def test_ranks_never_change_the_answer(seed):
    rng = random.Random(seed)
    commit, ranks = rng.randrange(1, 64), tuple(rng.choices(range(3), k=64))
    broken = frozenset(position for position in range(1, 63) if rng.random() < 0.1)
    world = history({commit: 1.3}, broken=broken)
    assert world.grade(blamed(follow(world, Budget(width=rng.choice([1, 3])), ranks=ranks)[0])) == (
        True,
        False,
    )


def test_width_saves_rounds():
    stop, _, steps = follow(history({22: 1.3}), Budget(width=3))
    rounds = [len(step.positions) for step in steps if isinstance(step, BuildStep)]
    assert (blamed(stop), max(rounds)) == ([(21, 22)], 3)
    assert len(rounds) <= 5


def test_consecutive_broken_commits_are_blamed_as_a_range():
    assert blamed(follow(history({30: 1.3}, broken=frozenset(range(28, 34))))[0]) == [(27, 34)]


def test_many_consecutive_broken_commits_are_not_each_built():
    world = history({900: 1.3}, size=1000, broken=frozenset(range(300, 700)))
    assert blamed(follow(world)[0]) == [(899, 900)]
    assert len(world.attempted) < 25


def test_a_few_published_wheels():
    untestable = frozenset(position for position in range(64) if position % 9)
    assert blamed(follow(history({30: 1.3}), untestable=untestable)[0]) == [(27, 36)]


@pytest.mark.parametrize(("position", "name"), [(0, "good"), (63, "bad")])
def test_an_untestable_end(position, name):
    stop, _, _ = follow(history({30: 1.3}, broken=frozenset({position})))
    assert stop == StopStep("inconclusive", reason=f"the {name} end cannot be tested")


@pytest.mark.parametrize(
    ("budget", "outcome", "word"),
    [(Budget(builds=4), "found", "builds"), (Budget(pairs=10), "inconclusive", "pairs")],
)
def test_an_exhausted_budget_leaves_a_range(budget, outcome, word):
    stop, evidence, _ = follow(history({22: 1.3}), budget)
    assert (stop.outcome, [(gap.good, gap.bad) for gap in stop.culprits]) == (outcome, [(15, 31)])
    assert word in stop.reason
    assert suspects(evidence) == ((15, 31),)
    assert "time" in plan(evidence, Budget(out_of_time=True)).reason


def test_a_failed_confirmation_blames_nobody():
    stop, _, _ = follow(history({22: 1.3}), confirmations={(21, 22): (0.0,) * 4})
    assert (stop.outcome, stop.culprits) == ("inconclusive", ())


def test_a_failed_confirmation_continues_the_search():
    misled = {"built": frozenset({0, 31, 63}), "probes": {31: (math.log(1.3),) * 3}}
    assert blamed(follow(history({40: 1.3}), **misled)[0]) == [(39, 40)]


@pytest.mark.parametrize("seed", range(40))
def test_any_history_ends_within_its_budget(seed):
    rng = random.Random(seed)
    size = rng.choice([2, 3, 10, 200])
    steps = {rng.randrange(1, size): rng.choice([0.5, 1.03, 1.2, 100]) for _ in range(rng.randint(1, 6))}
    broken = frozenset(position for position in range(1, size - 1) if rng.random() < 0.3)
    world = history(steps, rng.choice([0, 0.02, 0.2]), seed, size=size, broken=broken)
    budget = Budget(builds=rng.randint(1, 20), pairs=rng.randint(0, 150), width=rng.randint(1, 4))
    evidence = Evidence(size, frozenset(), frozenset(), {}, {})
    while not isinstance(step := plan(evidence, budget), StopStep):
        if isinstance(step, MeasureStep):
            assert {step.control, step.treatment} <= evidence.built
            step = replace(step, pairs=rng.randint(1, step.pairs))
        else:
            assert step.positions
            assert not set(step.positions) & world.attempted
        evidence = take(step, world, evidence)
    assert len(evidence.built) <= budget.builds
    assert world.measurements <= 2 * budget.pairs

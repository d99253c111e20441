"""Harmless differences between builds raise no signal, and real regressions do not raise their own bar."""

import math
import random
from dataclasses import replace
from itertools import islice

import pytest

from tests.judge.made_up_pairs import CASE, POLICY, alternating, measure, rows_of, timed
from torchhound.judge.effects import error_from_interval
from torchhound.judge.spread import Change, spread_of
from torchhound.judge.verdicts import judge
from torchhound.records.results import Case, CaseResult


def run_of(ratios, seed=0):
    """The verdicts of a run whose cases have these true ratios, in the same order."""
    results = [
        CaseResult(Case(f"{number:03}"), tuple(islice(timed(ratio, 0.005, 1000 * seed + number), 12)))
        for number, ratio in enumerate(ratios)
    ]
    return sorted(judge(results, replace(POLICY, tests=2 * len(ratios))), key=lambda row: row.case)


def offsets(count, seed):
    rng = random.Random(seed)
    return [math.exp(rng.gauss(0, 0.01)) for _ in range(count)]


@pytest.mark.parametrize("seed", range(5))
def test_a_harmless_rebuild_raises_no_signal_and_a_larger_change_still_does(seed):
    slowed, *others = run_of([1.08, 1.026, *offsets(38, seed)], seed)
    assert slowed.verdict == "regressed"
    assert not any(row.verdict in ("regressed", "improved") for row in others)
    assert others[0].verdict == "inconclusive"
    assert "builds differ by about" in others[0].detail
    assert others[0].detectable > 0.026


@pytest.mark.parametrize(
    "others",
    [
        [],
        [1.0] * 19,
        [1.03] * 19,
        [1.0, 1.03] * 10,
        [1.01] * 19,
        [1 + number / 300 for number in range(19)],
        [1.0, 0.95] * 10,
        [1.1, 0.9] * 10,
    ],
    ids=["alone", "quiet", "all", "half", "overhead", "varied", "speed-ups", "trade-off"],
)
def test_real_changes_in_other_cases_hide_no_regression(others):
    assert run_of([1.03, *others])[0].verdict == "regressed"


def test_history_only_makes_a_test_stricter():
    strict = replace(POLICY, spreads={CASE.name: 0.012})
    for ratio, without, with_history in [
        (1.0, "unchanged", "unchanged"),
        (1.015, "unchanged", "unchanged"),
        (1.03, "regressed", "inconclusive"),
        (0.97, "improved", "inconclusive"),
        (1.06, "regressed", "regressed"),
    ]:
        for policy, verdict in ((POLICY, without), (strict, with_history)):
            row = rows_of(measure(alternating(ratio, 0.003), policy=policy), policy)["latency"]
            assert (row.verdict, row.pairs <= 12) == (verdict, True)


@pytest.mark.parametrize("spread", [0.01, 0.03])
def test_a_series_learns_its_spread(spread):
    rng = random.Random(1)
    changes = [Change(rng.gauss(0, math.hypot(spread, 0.004)), 0.004) for _ in range(40)]
    assert spread_of(changes) == pytest.approx(spread, rel=0.4)


@pytest.mark.parametrize("steps", [[], [0.03], [0.05, -0.05, 0.05], [0.03] * 5, [3.0]])
def test_regressions_and_their_reverts_are_not_learned_as_spread(steps):
    rng = random.Random(2)
    harms = [*steps, *[0] * (20 - len(steps))]
    assert spread_of([Change(harm + rng.gauss(0, 0.003), 0.003) for harm in harms]) < 0.004


def test_the_standard_error_can_be_had_from_a_stored_verdict():
    row = rows_of(CaseResult(CASE, tuple(islice(alternating(1, 0.01), 10))))["latency"]
    assert error_from_interval(row.low, row.high, row.pairs, POLICY) == pytest.approx(math.log(1.01) / 3)

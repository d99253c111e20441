import json
import math
from dataclasses import asdict, replace
from itertools import chain, cycle, islice, repeat

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.judge.made_up_pairs import CASE, POLICY, SOUND, alternating, arm, measure, rows_of, swapped, timed
from torchhound.judge.observations import observation
from torchhound.judge.verdicts import in_doubt, judge, priority
from torchhound.records.metrics import METRICS, MIB, Limit, Policy
from torchhound.records.results import ArmResult, Case, CaseResult, Pair

JUNK = [0.0, -1.0, math.nan, math.inf, -math.inf]
MIRROR = {"regressed": "improved", "improved": "regressed"}
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)


def first(count, pairs, name="case"):
    return CaseResult(Case(name), tuple(islice(pairs, count)))


def turns(control, treatment):
    return Pair(ArmResult(samples={"latency": control}), ArmResult(samples={"latency": treatment}))


def peaks(control, treatment):
    return Pair(arm(host_memory=control), arm(host_memory=treatment))


def test_an_observation_ignores_spikes_and_drift_that_both_arms_share():
    pair = turns((1, 2, 4, 800, 16), (110, 2.2, 4.4, 8.8, 17.6))
    assert observation(pair, "latency") == observation(pair, "throughput") == pytest.approx(math.log(1.1))


def test_an_unusable_turn_is_dropped_from_both_arms():
    assert observation(turns((math.nan, 1, 5), (9, 2, 0)), "latency") == pytest.approx(math.log(2))


def test_a_failed_or_unmeasured_pair_has_no_observation():
    assert observation(Pair(arm(), replace(arm(), status="timeout")), "latency") is None
    assert observation(SOUND, "host_memory") is None


@pytest.mark.parametrize(
    ("ratio", "verdict"), [(1.05, "regressed"), (0.95, "improved"), (1.0, "unchanged"), (1.015, "unchanged")]
)
def test_a_clear_case_stops_early_with_its_ratio(ratio, verdict):
    row = rows_of(measure(alternating(ratio, 0.003)))["latency"]
    assert (row.verdict, row.unit, row.floor, row.kind) == (verdict, "s", 0.02, "time")
    assert row.low < ratio < row.high
    assert row.treatment / row.control == pytest.approx(row.ratio)
    assert row.pairs <= 10


def test_an_estimate_over_half_the_floor_keeps_the_case_open():
    assert not in_doubt(first(6, alternating(1.005, 0.01)), POLICY)
    assert in_doubt(first(6, alternating(1.015, 0.01)), POLICY)


def test_a_noisy_case_ends_inconclusive_and_says_what_it_could_have_seen():
    row = rows_of(measure(alternating(1.0, 0.2)))["latency"]
    assert (row.verdict, row.pairs) == ("inconclusive", POLICY.max_pairs)
    for share, verdict in [(0.99, "inconclusive"), (1.01, "regressed")]:
        result = first(POLICY.max_pairs, alternating(1 + share * row.detectable, 0.2))
        assert rows_of(result)["latency"].verdict == verdict


@pytest.mark.parametrize("count", [0, 1, 5])
def test_nothing_is_decided_under_the_minimum(count):
    result = first(count, timed(2.0))
    assert in_doubt(result, POLICY)
    assert rows_of(result)["latency"].verdict == "inconclusive"


def test_a_case_with_items_is_judged_on_throughput():
    (row,) = rows_of(measure(timed(1.25), Case("case", "digest", items=100))).values()
    assert (row.metric, row.verdict, row.unit, row.definition) == (
        "throughput",
        "regressed",
        "items/s",
        "digest",
    )
    assert (row.control, row.treatment, row.ratio) == (100, 80, 0.8)
    assert row.low < 0.8 < row.high
    assert row.harm == pytest.approx(math.log(1.25))


def test_a_raised_floor_is_applied_and_reported():
    policy = Policy(limits=(Limit(floor=0.2),))
    row = rows_of(measure(timed(1.08), policy=policy), policy)["latency"]
    assert (row.verdict, row.floor) == ("unchanged", 0.2)


def test_cpu_time_and_the_timed_turns_page_faults_are_not_judged():
    pair = Pair(arm(cpu_time=1, page_faults=1), arm(cpu_time=9, page_faults=9))
    assert list(rows_of(measure(repeat(pair)))) == ["latency"]


@pytest.mark.parametrize(
    ("control", "treatment", "verdict"),
    [
        (500, 600, "regressed"),
        (600, 500, "improved"),
        (500, 500, "unchanged"),
        (500, 520, "unchanged"),
        (10, 13, "unchanged"),
        (13, 10, "unchanged"),
        (10, 14, "regressed"),
        (0.001, 3, "unchanged"),
        (0, 0, "unchanged"),
        (0, 1, "unchanged"),
        (0, 500, "inconclusive"),
    ],
)
def test_constant_memory_is_decided_in_the_minimum_of_pairs(control, treatment, verdict):
    policy = Policy(tests=2000)
    result = measure(repeat(peaks(control * MIB, treatment * MIB)), policy=policy)
    row = rows_of(result, policy)["host_memory"]
    assert (row.verdict, row.kind, len(result.pairs)) == (verdict, "memory", policy.min_pairs)


def test_memory_that_steps_between_two_sizes_in_both_arms_is_unchanged():
    sizes = [(500, 520), (500, 500), (520, 500), (520, 520)]
    result = measure(cycle(peaks(control * MIB, treatment * MIB) for control, treatment in sizes))
    assert rows_of(result)["host_memory"].verdict == "unchanged"


def test_a_metric_that_stops_being_measured_does_not_keep_the_case_open():
    result = measure(chain([peaks(1e9, 2e9)], repeat(SOUND)))
    assert len(result.pairs) == POLICY.min_pairs + 1
    assert rows_of(result)["host_memory"].verdict == "inconclusive"


def test_evidence_must_grow_with_the_run():
    suspect = first(12, alternating(1.04, 0.014))
    quiet = [first(6, repeat(SOUND), f"quiet{index}") for index in range(200)]
    assert judge([suspect], Policy())[0].verdict == "regressed"
    assert judge([suspect], Policy(tests=200))[0].verdict == "inconclusive"
    assert judge([suspect, *quiet], Policy())[0].verdict == "inconclusive"


@pytest.mark.parametrize(("others", "verdict"), [(1.5, "regressed"), (0.5, "inconclusive")])
def test_only_other_regressions_lower_the_threshold(others, verdict):
    results = [first(12, alternating(1.04, 0.014)), *[first(6, timed(others), "other")] * 100]
    rows = {row.case: row.verdict for row in judge(results, Policy(tests=200))}
    assert rows["case"] == verdict


def test_a_noisy_run_signals_on_its_slow_cases_alone():
    ratios = [1.06] * 4 + [1.0] * 96
    policy = Policy(tests=len(ratios))
    results = [
        measure(timed(ratio, 0.02, seed), Case(str(seed)), policy) for seed, ratio in enumerate(ratios)
    ]
    assert {row.case for row in judge(results, policy) if row.is_signal} == {"0", "1", "2", "3"}
    assert sum(len(result.pairs) for result in results[4:]) <= 9 * 96


def test_rows_come_broken_first_and_then_by_harm():
    results = [
        first(6, timed(0.5), "faster"),
        first(6, timed(1.2), "slower"),
        measure(timed(2.0), Case("slowest", items=1)),
        first(4, repeat(Pair(arm(), ArmResult("crash"))), "crashes"),
    ]
    assert [row.case for row in judge(results, POLICY)] == ["crashes", "slowest", "slower", "faster"]


def test_the_budget_goes_where_it_decides_most():
    best_first = [
        first(2, repeat(SOUND)),
        first(6, cycle([SOUND, Pair(arm(), ArmResult("crash"))])),
        first(6, alternating(1.04, 0.02)),
        first(6, alternating(1 / 1.04, 0.02)),
        first(6, alternating(1.0, 0.04)),
        first(6, alternating(1.05, 0.5)),
        first(6, repeat(SOUND)),
    ]
    scores = [priority(result, POLICY) for result in best_first]
    assert scores == sorted(set(scores), reverse=True)


noisy_results = st.builds(
    lambda count, ratio, noise, seed: first(count, timed(ratio, noise, seed)),
    count=st.integers(1, 30),
    ratio=st.sampled_from([0.5, 0.93, 0.97, 0.99, 1.0, 1.015, 1.03, 1.07, 3.0]),
    noise=st.sampled_from([0.0, 0.003, 0.02, 0.1]),
    seed=st.integers(0, 1000),
)


@seeded
@given(noisy_results)
def test_swapping_the_arms_mirrors_the_verdict(result):
    mirror = CaseResult(CASE, tuple(map(swapped, result.pairs)))
    row, mirrored = rows_of(result)["latency"], rows_of(mirror)["latency"]
    assert mirrored.verdict == MIRROR.get(row.verdict, row.verdict)
    assert mirrored.ratio == pytest.approx(1 / row.ratio)
    assert mirrored.low == (row.high and pytest.approx(1 / row.high))
    assert in_doubt(mirror, POLICY) == in_doubt(result, POLICY)


@seeded
@given(noisy_results, st.sampled_from([1e-9, 1e-3, 1e6]))
def test_scaling_the_unit_changes_nothing(result, scale):
    pairs = (Pair(arm(scale), arm(scale * pair.treatment.samples["latency"][0])) for pair in result.pairs)
    scaled = CaseResult(CASE, tuple(pairs))
    row, other = rows_of(result)["latency"], rows_of(scaled)["latency"]
    assert other.verdict == row.verdict
    assert (other.ratio, other.control) == pytest.approx((row.ratio, scale * row.control))
    assert in_doubt(scaled, POLICY) == in_doubt(result, POLICY)


@seeded
@given(noisy_results)
def test_the_interval_agrees_with_the_verdict(result):
    row = rows_of(result)["latency"]
    assert row.verdict != "regressed" or (row.ratio >= 1.02 and row.low > math.sqrt(1.02))
    assert row.verdict != "unchanged" or 1 / 1.05 < row.low < row.high < 1.05
    assert in_doubt(result, POLICY) or row.verdict != "inconclusive"


def arms_of(values):
    names = st.sampled_from([name for name in METRICS if name != "throughput" and "growth" not in name])
    return st.builds(ArmResult, samples=st.dictionaries(names, st.lists(values, max_size=3).map(tuple)))


any_arms = arms_of(st.floats())
junk_arms = arms_of(st.sampled_from(JUNK))


@seeded
@given(
    st.one_of(
        st.builds(Pair, junk_arms, any_arms),
        st.builds(Pair, any_arms, junk_arms),
        any_arms.map(lambda same: Pair(same, same)),
    )
)
def test_zero_constant_missing_and_non_finite_values_are_never_a_signal(pair):
    result = measure(repeat(pair))
    assert len(result.pairs) == POLICY.min_pairs
    assert {row.verdict for row in judge([result], POLICY)} <= {"unchanged", "inconclusive"}


@seeded
@given(st.lists(st.builds(Pair, any_arms, any_arms), max_size=4), st.integers(1, 6), st.none() | st.floats())
def test_any_values_give_strict_json(pairs, repeats, items):
    result = CaseResult(Case("case", items=items), tuple(pairs * repeats))
    assert math.isfinite(priority(result, POLICY))
    json.dumps([asdict(row) | {"harm": row.harm} for row in judge([result], POLICY)], allow_nan=False)

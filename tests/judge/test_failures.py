from collections import Counter
from dataclasses import replace
from itertools import chain, cycle, repeat

import numpy as np
import pytest

from tests.judge.made_up_pairs import CASE, POLICY, SOUND, arm, measure, rows_of, swapped, timed
from torchhound.records.metrics import WatchedSeries
from torchhound.records.results import ArmResult, Case, CaseResult, Pair

OK = arm(host_memory=1e9)
ERROR = ArmResult("error", "RuntimeError: no kernel")
TIMEOUT = ArmResult("timeout")
MISSING = ArmResult("unsupported", "no such operator")
CRASHED = Pair(arm(), ArmResult("crash", "SIGKILL"))
DIFFERENT = replace(SOUND, output="different", output_detail="off by 0.5")
SAME = replace(SOUND, output="same")


def flaky(control, treatment, seed):
    rng = np.random.default_rng(seed)
    while True:
        yield Pair(*(ERROR if rng.random() < chance else arm() for chance in (control, treatment)))


def flaky_verdicts(control, treatment, cases):
    results = (measure(flaky(control, treatment, seed)) for seed in range(cases))
    return Counter(rows_of(result)["latency"].verdict for result in results)


@pytest.mark.parametrize(
    ("control", "treatment", "verdict", "pairs", "detail"),
    [
        (OK, ERROR, "broken", 4, "no kernel"),
        (OK, ArmResult("out_of_memory"), "broken", 4, "out of memory"),
        (OK, TIMEOUT, "broken", 3, "timeout"),
        (ERROR, OK, "fixed", 4, "no kernel"),
        (TIMEOUT, OK, "fixed", 3, "timeout"),
        (ERROR, TIMEOUT, "failing", 2, "no kernel"),
        (TIMEOUT, TIMEOUT, "failing", 1, "timeout"),
        (MISSING, OK, "added", 1, "no such operator"),
        (OK, MISSING, "removed", 1, "no such operator"),
        (MISSING, ERROR, "failing", 1, "no kernel"),
    ],
)
def test_a_steady_failure_gives_one_row(control, treatment, verdict, pairs, detail):
    (row,) = rows_of(measure(repeat(Pair(control, treatment)))).values()
    assert (row.metric, row.verdict, row.pairs, row.kind) == ("latency", verdict, pairs, "failure")
    assert detail in row.detail
    assert row.is_signal == (verdict == "broken")


def test_a_case_that_neither_arm_supports_says_so_on_its_own_time_metric():
    row = rows_of(measure(repeat(Pair(MISSING, MISSING)), Case("case", items=8)))["throughput"]
    assert row.verdict == "failing"
    assert row.detail.startswith("unsupported")


@pytest.mark.parametrize(("ratio", "verdict"), [(1.0, "unchanged"), (1.3, "regressed")])
@pytest.mark.parametrize("stray", [CRASHED, swapped(CRASHED), Pair(ERROR, ERROR)])
def test_a_stray_crash_is_ignored(stray, ratio, verdict):
    result = measure(chain([stray], timed(ratio)))
    row = rows_of(result)["latency"]
    assert (row.verdict, row.pairs) == (verdict, len(result.pairs) - 1)
    assert len(result.pairs) <= 10
    assert "failed in 1 of" in row.detail


def test_crashing_in_every_other_pair_is_broken_and_its_mirror_is_fixed():
    assert rows_of(measure(cycle([SOUND, CRASHED])))["latency"].verdict == "broken"
    assert rows_of(measure(cycle([SOUND, swapped(CRASHED)])))["latency"].verdict == "fixed"


def test_crashing_half_the_time_is_seldom_missed():
    assert flaky_verdicts(0, 0.5, cases=300)["broken"] >= 0.95 * 300


@pytest.mark.parametrize("chance", [0.1, 0.5])
def test_equal_flakiness_is_seldom_broken(chance):
    assert flaky_verdicts(chance, chance, cases=400)["broken"] <= 0.01 * 400


@pytest.mark.parametrize("pairs", [(CRASHED,) * 3, (SOUND, CRASHED) * 6])
def test_crashes_cut_short_by_the_budget_are_inconclusive(pairs):
    row = rows_of(CaseResult(CASE, pairs))["latency"]
    assert row.verdict == "inconclusive"
    assert "SIGKILL" in row.detail


def test_different_outputs_are_broken_beside_the_other_rows():
    rows = rows_of(measure(repeat(DIFFERENT)))
    assert [(row.metric, row.verdict) for row in rows.values()] == [
        ("output", "broken"),
        ("latency", "unchanged"),
    ]
    assert rows["output"].kind == "output"
    assert "off by 0.5" in rows["output"].detail


def test_an_occasional_mismatch_is_measured_until_it_repeats():
    result = measure(cycle([SAME, SAME, SAME, DIFFERENT]))
    assert (rows_of(result)["output"].verdict, len(result.pairs)) == ("broken", 32)


def test_a_lone_mismatch_is_reported_without_a_signal():
    assert rows_of(measure(chain([DIFFERENT], repeat(SAME))))["output"].verdict == "inconclusive"


@pytest.mark.parametrize("pairs", [[], [DIFFERENT] * 4 + [replace(SOUND, output="unstable")]])
def test_equal_or_unstable_outputs_give_no_row(pairs):
    result = measure(chain(pairs, repeat(SAME)))
    assert list(rows_of(result)) == ["latency"]
    assert len(result.pairs) == len(pairs) + POLICY.min_pairs


def watching(metric, pairs=0):
    return replace(POLICY, watched=(WatchedSeries(CASE.name, metric, pairs),))


def test_a_watched_case_gets_the_clean_pairs_that_its_incident_needs():
    policy = watching("latency", 40)
    row = rows_of(measure(repeat(SOUND), policy=policy), policy)["latency"]
    assert (row.verdict, row.pairs, row.failures) == ("unchanged", 40, 0)


def test_a_row_counts_the_treatments_failures():
    assert rows_of(measure(chain([CRASHED], repeat(SOUND))))["latency"].failures == 1
    assert rows_of(measure(repeat(CRASHED)))["latency"].failures == 4
    assert rows_of(measure(repeat(DIFFERENT)))["output"].failures == 6


def test_watched_outputs_are_unchanged_only_if_they_were_compared():
    policy = watching("output")
    assert rows_of(measure(repeat(SAME)), policy)["output"].verdict == "unchanged"
    assert "output" not in rows_of(measure(repeat(SOUND)), policy)
    assert "output" not in rows_of(measure(repeat(SAME)))

import math
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from scipy import stats

from tests.judge.made_up_pairs import POLICY, SOUND, arm, measure, swapped, timed
from torchhound.judge.score import ScoredCase, mean, parts, scored_cases, turnover
from torchhound.judge.verdicts import judge
from torchhound.records.results import ArmResult, Case, CaseResult, Pair


def result(name, ratio, noise=0.0, **options):
    return CaseResult(Case(name, **options), tuple(islice(timed(ratio, noise), 6)))


def sorted_out(*results, device="cpu"):
    return scored_cases(results, judge(results, POLICY), device)


def counted(*results):
    return sorted_out(*results)[0]


def test_a_small_slowdown_of_every_case_shows_in_full():
    score = mean(counted(*(result(f"case{number}", 1.01) for number in range(5))))
    assert (score.value, score.cases) == (pytest.approx(1000 / 1.01), 5)
    assert score.high < 1000


def test_the_mean_is_geometric_and_throughput_counts_as_time():
    assert mean(counted(result("slow", 2), result("fast", 1 / 8, items=10))).value == pytest.approx(2000)


def test_swapping_the_arms_mirrors_the_score():
    results = result("a", 1.3, 0.05), result("b", 0.9, 0.02)
    forward = mean(counted(*results))
    backward = mean(counted(*(replace(each, pairs=tuple(map(swapped, each.pairs))) for each in results)))
    assert forward.low < forward.value < forward.high
    assert (forward.value * backward.value, forward.low * backward.high) == pytest.approx((1e6, 1e6))


def test_with_equal_pairs_the_interval_is_the_t_interval_of_the_rounds():
    harms = np.random.default_rng(0).normal(0.02, 0.03, (4, 7))
    (entry,) = counted(result("a", 1))
    score = mean([ScoredCase(entry.verdict, frozenset(), tuple(each)) for each in harms])
    low, high = stats.ttest_1samp(harms.mean(0), 0).confidence_interval()
    assert (score.low, score.high) == pytest.approx((1000 * math.exp(-high), 1000 * math.exp(-low)))


def coverage(runs, shared_noise, cases=12, ratio=1.005):
    """How often the interval holds the truth, when each case stops by the real rule."""
    rng = np.random.default_rng(0)
    held = 0
    for _ in range(runs):
        luck = rng.normal(0, shared_noise, POLICY.max_pairs)
        harms = luck + rng.normal(0, 0.015, (cases, POLICY.max_pairs))
        results = [
            measure((Pair(arm(), arm(ratio * math.exp(harm))) for harm in each), Case(str(number)))
            for number, each in enumerate(harms)
        ]
        score = mean(counted(*results))
        held += score.low <= 1000 / ratio <= score.high
    return held / runs


def test_the_interval_holds_when_the_cases_of_a_round_have_correlated_noise():
    assert coverage(runs=100, shared_noise=0.015) >= 0.88


def test_cases_that_did_not_run_alike_in_both_arms_are_listed_and_do_not_count():
    crash, lacking = ArmResult("crash", "SIGSEGV"), ArmResult("unsupported")
    odd = {
        "crashes": Pair(arm(), crash),
        "repaired": Pair(crash, arm()),
        "new": Pair(lacking, arm()),
        "gone": Pair(arm(), lacking),
        "hopeless": Pair(crash, crash),
        "fast but wrong": Pair(arm(), arm(0.1), "different"),
    }
    others = [CaseResult(Case(name), (pair,) * 6) for name, pair in odd.items()]

    entries, left_out = sorted_out(result("kept", 1.25), *others, CaseResult(Case("once"), (SOUND,)))

    assert mean(entries).value == pytest.approx(800)
    assert {row.case: row.verdict for row in left_out} == {
        "crashes": "broken",
        "repaired": "fixed",
        "new": "added",
        "gone": "removed",
        "hopeless": "failing",
        "fast but wrong": "broken",
        "once": "inconclusive",
    }


def test_sub_scores_follow_the_tags_and_the_device():
    entries, _ = sorted_out(
        result("a", 2, tags=("vision", "train", "mine")),
        result("b", 0.5, tags=("vision", "eval")),
        result("untagged", 8),
        device="cuda:1",
    )
    assert {(part.axis, part.tag): round(part.mean.value) for part in parts(entries)} == {
        ("domain", "vision"): 1000,
        ("mode", "train"): 500,
        ("mode", "eval"): 2000,
        ("device", "cuda"): 500,
    }


def test_turnover_tells_a_change_of_cases_from_a_change_of_speed():
    def verdicts(*results):
        return [entry.verdict for entry in counted(*results)]

    before = verdicts(result("same", 1), result("dropped", 4), result("edited", 1, definition="old"))
    now = verdicts(result("same", 1.25), result("new", 0.1), result("edited", 0.5, definition="new"))

    found = turnover(before, now)

    assert (found.joined, found.left, found.redefined) == (("new",), ("dropped",), ("edited",))
    assert (found.before, found.now) == pytest.approx((1000, 800))
    assert turnover(now, now) is None
    assert turnover(before[:1], now[1:]).now is None

from itertools import islice

import pytest

from tests.judge.made_up_pairs import POLICY, alternating, arm, timed
from torchhound.judge.speeds import gate_in_doubt, speed
from torchhound.records.metrics import Limit, Policy, matches
from torchhound.records.results import ArmResult, Case, CaseResult, Pair


def result(pairs, count=12, **gates):
    return CaseResult(Case("resnet50[bs1]", **gates), tuple(islice(pairs, count)))


@pytest.mark.parametrize(
    ("gates", "expected"),
    [
        ({"least_ratio": 1.1}, "passed"),
        ({"least_ratio": 1.245}, "undecided"),
        ({"least_ratio": 1.255}, "undecided"),
        ({"least_ratio": 1.4}, "failed"),
        ({"greatest_seconds": 0.9}, "passed"),
        ({"greatest_seconds": 0.795}, "undecided"),
        ({"greatest_seconds": 0.7}, "failed"),
    ],
)
def test_a_gate_is_decided_only_by_the_whole_interval(gates, expected):
    measured = result(alternating(0.8, 0.03), **gates)

    found = speed(measured, POLICY)

    assert (found.control.value, found.treatment.value) == pytest.approx((1, 0.8))
    assert found.relative.low < found.relative.value == pytest.approx(1.25)
    assert [check.result for check in found.checks] == [expected]
    assert gate_in_doubt(measured, POLICY) == (expected == "undecided")


def test_noise_alone_seldom_fails_a_gate_even_on_its_very_limit():
    def fails(seed):
        pairs = list(islice(timed(1.0, noise=0.05, seed=seed), 20))
        looks = (speed(result(pairs, count, least_ratio=1.0), POLICY) for count in range(6, 21))
        return any(each.least_ratio.result == "failed" for each in looks)

    assert sum(map(fails, range(120))) <= 3


def test_too_few_pairs_decide_nothing_and_the_most_pairs_end_the_doubt():
    assert speed(result(timed(5.0), 5, least_ratio=1.0), POLICY).is_undecided
    assert not gate_in_doubt(result(alternating(1.0, 0.03), POLICY.max_pairs, least_ratio=1.0), POLICY)


def test_a_case_that_does_not_run_leaves_its_gate_undecided():
    measured = result([Pair(arm(), ArmResult("unsupported"))], least_ratio=1.0)

    found = speed(measured, POLICY)

    assert (found.relative, found.is_undecided, gate_in_doubt(measured, POLICY)) == (None, True, False)


def test_limits_set_and_remove_gates():
    case = Case("resnet50[bs1]", items=8, least_ratio=1.05)
    assert Policy(limits=(Limit("resnet50[bs*]", greatest_seconds=2),)).gates(case) == (1.05, 2)
    assert Policy(limits=(Limit(least_ratio=0), Limit("other", least_ratio=3))).gates(case) == (None, None)
    with pytest.raises(ValueError, match="a gate is a number"):
        Limit(least_ratio=-1)


def test_brackets_in_a_pattern_are_text():
    assert matches("test_eval[resnet50-eager]", "test_*[resnet50-*]")
    assert not matches("matmul6", "matmul[64]")

import subprocess
import sys

import pytest

from torchhound.records.metrics import METRICS, Limit, Policy
from torchhound.records.results import Case

CASE = Case("matmul[64]", floor={"latency": 0.03}, tolerance={"latency": 0.08})


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        ([], (0.03, 0.08)),
        ([Limit("matmul[64]", floor=0.04)], (0.04, 0.08)),
        ([Limit("mat*", tolerance=0.06)], (0.03, 0.06)),
        ([Limit("conv*", floor=0.5), Limit(metric="*_memory", floor=0.5)], (0.03, 0.08)),
        ([Limit("matmul[64]", floor=0.04, tolerance=0.07), Limit(floor=0.0)], (0.0, 0.07)),
        ([Limit(floor=0.2)], (0.2, 0.2)),
    ],
)
def test_later_limits_win_over_earlier_ones_and_the_case(limits, expected):
    assert Policy(limits=tuple(limits)).floor_and_tolerance(CASE, METRICS["latency"]) == expected


def test_a_metric_without_overrides_has_its_defaults():
    assert Policy().floor_and_tolerance(CASE, METRICS["host_memory"]) == (0.05, 0.10)


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        (Limit, {"metric": "latancy"}, "no metric matches"),
        (Limit, {"floor": -0.1}, "floor"),
        (Limit, {"floor": float("nan")}, "floor"),
        (Limit, {"tolerance": 0}, "tolerance"),
        (Policy, {"false_discovery_rate": 0}, "false_discovery_rate"),
        (Policy, {"min_pairs": 1}, "min_pairs"),
        (Policy, {"min_pairs": 8, "max_pairs": 7}, "max_pairs"),
    ],
)
def test_impossible_options_are_refused(kind, options, message):
    with pytest.raises(ValueError, match=message):
        kind(**options)


def test_importing_it_loads_no_numerical_library():
    code = "import sys, torchhound.records.metrics; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0

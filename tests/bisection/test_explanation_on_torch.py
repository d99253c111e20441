"""On real torch, the explanation points at the operator that a fault brought."""

from dataclasses import replace

import pytest

from torchhound.bisection.explanation import most_changed
from torchhound.demo.torch_wheel import cpu_wheel
from torchhound.measure.arm import Workload
from torchhound.measure.pairs import PairRunner
from torchhound.records.results import Case
from torchhound.records.settings import Measuring
from torchhound.suites.shipping import SuiteFiles

# The variable FAULTY is set in the treatment alone, and represents the faulty commit.
SUITE = """
import os

FAULTY = "FAULTY" in os.environ
KEPT = []

def bench_slower(torch):
    x = torch.randn(500, 500)
    return lambda: (x.sort() if FAULTY else None, x.neg())

def bench_bigger(torch):
    x = torch.randn(2000, 2000)
    def call():
        if FAULTY and not KEPT:
            KEPT.append(x.clone())
    return call

def bench_raises(torch):
    x = torch.randn(4)
    return lambda: torch.nn.functional.softmax(x, dim=5 if FAULTY else 0)
"""


@pytest.mark.torch
def test_time_memory_and_failure_are_each_explained(workspace, tmp_path):
    suite, traces = tmp_path / "faulty.py", (tmp_path / "control.json", tmp_path / "treatment.json")
    suite.write_text(SUITE)
    with workspace.environments.open(cpu_wheel(workspace, "http://127.0.0.1:1")) as control:
        # Both arms share one environment, so that torch is installed and compiled to bytecode only once.
        faulty = control.python.with_name("faulty")
        faulty.write_text(f'#!/bin/sh\nFAULTY=1 exec "{control.python}" "$@"\n')
        faulty.chmod(0o755)
        treatment = replace(control, python=faulty)
        runner = PairRunner(control, treatment, Workload(SuiteFiles(suite), "cpu", Measuring(seconds=0.02)))
        slower = most_changed(*runner.profile(Case("slower"), traces), by_memory=False)
        bigger = most_changed(*runner.profile(Case("bigger"), traces, of_set_up=True), by_memory=True)
        failed = runner.pair([Case("raises")])["raises"].treatment

    assert slower[0].name == "aten::sort"
    assert (bigger[0].name, bigger[0].treatment.bytes - bigger[0].control.bytes) == ("aten::clone", 16e6)
    assert ", in softmax (torch/nn/functional.py:" in failed.detail

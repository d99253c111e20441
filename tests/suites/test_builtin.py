import pytest

from torchhound.demo.torch_wheel import cpu_wheel
from torchhound.measure.arm import Workload
from torchhound.measure.pairs import Bench
from torchhound.suites.files import find_suite


@pytest.mark.torch
def test_every_case_runs_on_real_torch_and_agrees_with_itself(workspace):
    build = cpu_wheel(workspace, "http://127.0.0.1:1")  # so it comes from pip's own sources
    with workspace.environments.open(build) as torch:
        bench = Bench(torch, torch, Workload(find_suite("quick"), "cpu", workspace.settings.measuring))
        pairs = bench.pair(bench.cases())
    assert len(pairs) >= 10
    outcomes = {
        name: (pair.control.detail, pair.treatment.detail, pair.output) for name, pair in pairs.items()
    }
    assert outcomes == dict.fromkeys(pairs, ("", "", "same"))

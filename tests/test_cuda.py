import json
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from tests import cuda

pytestmark = [
    pytest.mark.cuda,
    pytest.mark.skipif(not cuda.has_cuda(), reason="this Python has no torch that can use a GPU"),
]


def stored(metric, arm="treatment"):
    """Its values, in the store of this test."""
    rows = pq.read_table(Path("home/store/samples")).to_pylist()
    return [row["value"] for row in rows if (row["metric"], row["arm"]) == (metric, arm)]


@pytest.fixture
def two_pairs(cli, tmp_path, monkeypatch):
    """The rows of a suite on this torch against itself."""
    for limit in ("MIN_PAIRS", "MAX_PAIRS"):
        monkeypatch.setenv(f"TORCHHOUND_JUDGING__{limit}", "2")

    def run(text):
        (tmp_path / "cases.py").write_text(text)
        build = cuda.planted_comparison(tmp_path, percent=0)[0]
        done = cli("ab", build, build, "--suite", "cases.py", "--device", "cuda", "--format", "json")
        assert done.returncode == 0, done.stderr
        return {row["metric"]: row for row in json.loads(done.stdout)["rows"]}

    return run


def test_each_planted_fault_raises_its_own_signal_and_no_other(cli, tmp_path):
    done = cli("ab", *cuda.planted_comparison(tmp_path, percent=200), "--format", "json")

    report = json.loads(done.stdout)
    rows = {(row["case"], row["metric"]): row for row in report["rows"]}
    assert {key for key, row in rows.items() if row["verdict"] in ("regressed", "broken")} == cuda.PLANTED
    bigger = rows["bigger", "device_memory"]
    assert bigger["treatment"] - bigger["control"] == pytest.approx(256 << 20, rel=0.01)
    assert report["machine"]["gpu"]


def test_a_turn_waits_for_the_device_and_its_state_is_recorded(two_pairs):
    rows = two_pairs(cuda.SLEEP)

    assert rows["latency"]["control"] > 0.02  # 10^8 cycles at 5 GHz; the launch alone takes microseconds
    assert 1e8 < min(stored("gpu_clock")) <= max(stored("gpu_clock")) < 5e9
    assert 0 < min(stored("gpu_temperature")) < 120
    assert stored("gpu_clock_reasons")
    assert len(stored("gpu_neighbours")) == 2
    flags = {name: stored(name) for name in ("tf32_matmul", "tf32_cudnn", "cudnn_benchmark")}
    assert flags == {"tf32_matmul": [0, 0], "tf32_cudnn": [1, 1], "cudnn_benchmark": [0, 0]}
    # Some sandboxes list no processes. The context alone holds more than the allocator does here.
    assert all(held > rows["device_memory"]["treatment"] for held in stored("gpu_process_memory"))


def test_arms_that_do_not_fit_on_the_device_together_alternate(two_pairs):
    rows = two_pairs(cuda.MOST_OF_THE_DEVICE)

    assert rows["latency"]["pairs"] == 2
    assert stored("alone") == stored("alone", "control") == [1, 1]


def test_kernel_launches_and_synchronizations_are_counted(two_pairs):
    two_pairs(
        "def bench_it(torch, device):\n"
        "    x = torch.ones(256, device=device)\n"
        "    return lambda: x.sin().cos()[0].item()"
    )

    assert (stored("kernel_launches"), stored("device_synchronizations")) == ([2], [1])


def test_a_device_that_is_not_there_is_an_error(cli, tmp_path):
    done = cli("ab", *cuda.planted_comparison(tmp_path, percent=0)[:-1], "cuda:99")

    assert done.returncode == 2
    assert "cuda:99" in done.stderr


def test_an_explanation_counts_the_time_of_a_kernel_once(cli, tmp_path):
    done = cli(
        "ab", *cuda.planted_comparison(tmp_path, percent=200), "-k", "slower", "--explain", "--format", "json"
    )

    report = json.loads(done.stdout)
    row = next(row for row in report["rows"] if row["metric"] == "latency")
    changes = report["explanations"][0]["changes"]
    assert changes[0]["name"] == "aten::matmul > aten::mm"
    assert not any("Synchronize" in change["name"] for change in changes)
    # The host's share of launching the kernels runs beside them, so it may come on top.
    gained = sum(change["treatment"] - change["control"] for change in changes)
    assert 0.7 < gained / (row["treatment"] - row["control"]) < 1.9

import json

import pytest

from tests import cuda

pytestmark = [
    pytest.mark.cuda,
    pytest.mark.skipif(not cuda.has_cuda(), reason="this Python has no torch that can use a GPU"),
]


def test_each_planted_fault_raises_its_own_signal_and_no_other(cli, tmp_path):
    done = cli("ab", *cuda.planted_comparison(tmp_path, percent=200), "--format", "json")

    report = json.loads(done.stdout)
    rows = {(row["case"], row["metric"]): row for row in report["rows"]}
    assert {key for key, row in rows.items() if row["verdict"] in ("regressed", "broken")} == cuda.PLANTED
    bigger = rows["bigger", "device_memory"]
    assert bigger["treatment"] - bigger["control"] == pytest.approx(256 << 20, rel=0.01)
    assert report["machine"]["gpu"]


def test_a_turn_waits_for_the_device(cli, tmp_path):
    suite = tmp_path / "sleep.py"
    suite.write_text("def bench_sleep(torch, device):\n    return lambda: torch.cuda._sleep(100_000_000)\n")
    build = cuda.planted_comparison(tmp_path, percent=0)[0]

    done = cli("ab", build, build, "--suite", suite, "--device", "cuda", "--format", "json")

    (row,) = (row for row in json.loads(done.stdout)["rows"] if row["metric"] == "latency")
    assert row["control"] > 0.02  # 10^8 cycles at 5 GHz; the launch alone takes microseconds


def test_a_device_that_is_not_there_is_an_error(cli, tmp_path):
    done = cli("ab", *cuda.planted_comparison(tmp_path, percent=0)[:-1], "cuda:99")

    assert done.returncode == 2
    assert "cuda:99" in done.stderr

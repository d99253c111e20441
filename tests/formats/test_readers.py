import datetime as dt
import json
from pathlib import Path

import pytest

from tests.formats.made_up_files import benchmark, metrics, pytest_run, record, write
from torchhound.formats.recognize import read_runs

GIB = 1 << 30
CONFIG = "model=bert, test=eval, device=cuda, bs=None, extra_args=['--backend', 'jit']"


def only(path):
    (run,) = read_runs(path)
    (each,) = run.measurements
    return each


def meaning(each):
    return each.metric, each.value, each.quantity.unit, each.quantity.higher_is_better


@pytest.mark.parametrize(
    ("producer", "name", "case", "read"),
    [
        (
            "torch-nightly",
            "test_eval[a-cuda-eager]_latency",
            "test_eval[a-cuda-eager]",
            ("latency", 0.002, "s", False),
        ),
        (
            "torch-nightly",
            "test_eval[a-cpu-eager]_cmem",
            "test_eval[a-cpu-eager]",
            ("host_memory", 2 * GIB, "B", False),
        ),
        ("torch-nightly", "v3_score", "v3_score", ("score", 2, "", True)),
        ("test_bench", f"{CONFIG}, metric=latencies", CONFIG, ("latency", 0.002, "s", False)),
        ("test_bench", f"{CONFIG}, metric=gpu_peak_mem", CONFIG, ("device_memory", 2 * GIB, "B", False)),
        ("cpu", "a-eval_throughput", "a-eval", ("throughput", 2, "items/s", True)),
        ("cpu", "latency", "cpu", ("latency", 0.002, "s", False)),
        ("cuda-compare", "a-train-cuda_12.1-speedup", "a-train-cuda_12.1", ("speedup", 2, "", True)),
        ("triton", "tritonbench_op[x_8-fused-gbps]", "tritonbench_op[x_8-fused]", ("gbps", 2, "GB/s", True)),
        (
            "triton",
            "tritonbench_op[x_8-fused]_latency",
            "tritonbench_op[x_8-fused]",
            ("latency", 0.002, "s", False),
        ),
        ("torch_trt", "a.bs_1.ir_ts.median_latency_ms", "a.bs_1.ir_ts", ("latency", 0.002, "s", False)),
        ("release-test", "a-latency", "a", ("latency", 2, "s", False)),
        ("release-test", "a-cpu_memory", "a", ("host_memory", 2 << 20, "B", False)),
        ("instruction-count", "add_t_median", "add", ("latency", 2, "s", False)),
        ("instruction-count", "add_count_min", "add", ("instructions_min", 2, "", False)),
        ("optim", "compile_time, a, Adam", "a, Adam", ("compile_time", 2, "s", False)),
        ("functorch", "vmap_cpu", "vmap_cpu", ("latency", 0.002, "s", False)),
        ("optim", "a, Adam, cuda, foreach", "a, Adam, cuda, foreach", ("latency", 2, "s", False)),
        (None, "test_train[a-cpu-jit]", "test_train[a-cpu-jit]", ("latency", 2, "s", False)),
        ("mine", "tokens_per_second", "tokens_per_second", ("value", 2, "", True)),
        ("mine", "efficientnet_v2_s", "efficientnet_v2_s", ("value", 2, "", None)),
    ],
)
def test_torchbenchs_spellings(producer, name, case, read):
    each = only(metrics("run.json", {name: 2}, producer))
    assert (each.case, meaning(each)) == (case, read)


@pytest.mark.parametrize(
    ("written", "failure"),
    [
        ("skip", "skip"),
        ("", "no value"),
        (None, "no value"),
        (float("nan"), "no value"),
        (-1, "-1"),
        ([1, "err"], "err"),
    ],
)
def test_a_failure_in_place_of_a_number(written, failure):
    each = only(metrics("run.json", {"a_latency": written}))
    assert (each.value, each.failure) == (None, failure)


@pytest.mark.parametrize(
    "values", [{"0-fwd_mean": 20, "0-fwd_stdev": 1}, {"a_latency": 20, "a_iter_latencies": [19, 20, 21]}]
)
def test_a_deviation_beside_a_value_is_no_metric(values):
    each = only(metrics("run.json", values))
    assert (each.metric, each.value, each.deviation) == ("latency", 0.02, pytest.approx(0.001))


def test_a_metrics_file_names_its_build_and_its_name_the_time():
    document = {"name": "a", "environ": {"git_version": "abc", "device": "T4"}, "metrics": {"a_cmem": 1}}
    (run,) = read_runs(write("metrics-20260102030405.json", document))
    assert (run.commit, run.device, run.time) == (
        "abc",
        "T4",
        dt.datetime(2026, 1, 2, 3, 4, 5, tzinfo=dt.UTC),
    )


@pytest.mark.parametrize(
    ("name", "more", "read"),
    [
        ("avg_inference_latency(ms)", {}, ("latency", 0.002, "s", False)),
        ("peak_mem_usage(mb)", {}, ("peak_mem_usage", 2 << 20, "B", False)),
        ("p99_ttft_ms", {}, ("p99_ttft", 0.002, "s", False)),
        ("time_per_output_token_ms", {}, ("time_per_output_token", 0.002, "s", False)),
        ("latency", {"unit": "us"}, ("latency", 2e-6, "s", False)),
        ("latency", {}, ("latency", 2, "", False)),
        ("compilation_latency", {}, ("compilation_latency", 2, "s", False)),
        ("memory_bandwidth(GB/s)", {}, ("memory_bandwidth", 2, "GB/s", True)),
        ("token_per_sec", {}, ("token_per_sec", 2, "", True)),
        ("compression_ratio", {}, ("compression_ratio", 2, "", True)),
        ("compile_time_instruction_count", {}, ("compile_time_instruction_count", 2, "", False)),
    ],
)
def test_v3_units_and_directions(name, more, read):
    assert meaning(only(write("run.json", record("a", name, [1, 2, 9], **more)))) == read


def test_v3_accuracy_is_a_check():
    records = [
        record(word, "accuracy", None, extra_info={"benchmark_values": [word]}) for word in ("pass", "OOM")
    ]
    (run,) = read_runs(write("run.json", records))
    assert [(each.metric, each.failure) for each in run.measurements] == [("output", ""), ("output", "OOM")]


def test_v3_lines_pool_repeats_and_keep_configurations_and_commits_apart():
    lines = [
        record("a", "speedup", [1], {"batch": 1}),
        [record("a", "speedup", [3], {"batch": 1}), record("a", "speedup", [7], {"batch": 8})],
        {"repo": "only metadata"},
        record("a", "speedup", [5]) | {"head_sha": "b", "timestamp": 1767225600000},
    ]
    Path("run.json").write_text("\n".join(map(json.dumps, lines)))
    first, second = read_runs(Path("run.json"))
    cases = {each.case: each.value for each in first.measurements}
    assert cases == {"a (benchmark.batch=1)": 2, "a (benchmark.batch=8)": 7}
    assert (second.commit, second.time.date()) == ("b", dt.date(2026, 1, 1))


def test_v3_lines_gathered_into_one_array_lose_no_record():
    (run,) = read_runs(write("run.json", [record("a", "speedup", [1]), [record("b", "speedup", [2])]]))
    assert [each.value for each in run.measurements] == [1, 2]


def test_two_spellings_of_an_accent_are_one_case(compare):
    done = compare(metrics("old.json", {"\u00e9_latency": 1}), metrics("new.json", {"e\u0301_latency": 2}))
    assert done.verdicts == [("\u00e9", "regressed")]


def test_pytest_benchmarks_of_one_name_are_told_apart_and_still_matched(compare):
    both = pytest_run("old.json", benchmark("test_x", 1), benchmark("test_x", 5, "test_b.py"))
    done = compare(both, pytest_run("new.json", benchmark("test_x", 10, "test_b.py")))
    assert done.verdicts == [("test_b.py::test_x", "regressed"), ("test_a.py::test_x", "removed")]
    assert done.rows[0]["ratio"] == 2


def test_a_regression_yaml_in_its_early_spelling_holds_two_runs(compare):
    Path("found").write_text(
        "control_env:\n  pytorch_git_version: 0123456\ntreatment_env:\n  pytorch_git_version: 1e10000\n"
        "details:\n  a_latency:\n    control: 1.0e-05\n    treatment: 2e-05\n    delta: 1.0\n"
        "no_longer_run_in_treatment:\n  b_latency: 1\nnewly_run_in_treatment:\n  c_latency: 1\n"
    )
    done = compare("found")
    assert done.verdicts == [("a", "regressed"), ("b", "removed"), ("c", "added")]
    assert [build["commit"] for build in done.report["builds"].values()] == ["0123456", "1e10000"]


def test_a_bisectors_result_of_the_pytest_era():
    step = {"commit1": "a", "commit1_time": "2026-01-02 03:04:05 +0100", "commit2": "b"}
    step |= {f"commit{side}_digest": {"test_eval[a-cpu-jit]": side} for side in (1, 2)}
    before, suspect = read_runs(write("result.json", {"start": "a", "end": "b", "result": [step]}))
    assert (before.time.hour, suspect.commit, suspect.measurements[0].value) == (2, "b", 2)


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_oneflows_comment_compares_it_with_pytorch(compare, newline):
    Path("comment").write_text(
        "GPU Name: Card \n\nOneFlow net time: 0.2s (= 30.0s / 200, num_workers=1)\n"
        "PyTorch net time: 100.0ms (= 10000.0ms / 100, num_workers=1)\nRelative speed: 0.67 (= 0.1s / 0.2s)",
        newline=newline,
    )
    done = compare("comment")
    assert (done.report["device"], done.rows[0]["control"], done.rows[0]["treatment"]) == ("Card", 0.1, 0.15)


def test_a_file_from_windows_gives_the_same_run():
    clean = metrics("run.json", {"é_latency": 2})
    text = json.dumps(json.loads(clean.read_text()), indent="\t", ensure_ascii=False)
    Path("a b's.TXT").write_text(f"\n{text}\n\n", "utf-8-sig", newline="\r\n")
    assert read_runs(Path("a b's.TXT")) == read_runs(clean)

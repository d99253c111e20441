from pathlib import Path

import pytest
import yaml

from tests.formats.made_up_files import benchmark, metrics, pytest_run, record, write
from torchhound.records.quantities import quantity_of


@pytest.mark.parametrize(
    ("name", "unit", "read"),
    [
        ("score", "ns/op", ("score", "s/op", 1e-9, False)),
        ("speed", "\u03bcs per Iteration", ("speed", "s/iteration", 1e-6, False)),
        ("speed", "s/it", ("speed", "s/iteration", 1, False)),
        ("score", "min", ("score", "s", 60, False)),
        ("score", "KB/op", ("score", "B/op", 1024, False)),
        ("score", "allocs/op", ("score", "allocs/op", 1, False)),
        ("time", "it/s", ("time", "iterations/s", 1, True)),
        ("a", "ops/ms", ("a", "ops/s", 1000, True)),
        ("a", "Mops/s", ("a", "ops/s", 1e6, True)),
        ("a", "k tok/sec", ("a", "tokens/s", 1000, True)),
        ("a", "req/min", ("a", "requests/s", 1 / 60, True)),
        ("a", "tokens/s/GPU", ("a", "tokens/s/gpu", 1, True)),
        ("a", "QPS", ("a", "queries/s", 1, True)),
        ("a", "queries per second", ("a", "queries/s", 1, True)),
        ("a", "MB/s", ("a", "GB/s", 1e-3, True)),
        ("a", "bytes/sec", ("a", "GB/s", 1e-9, True)),
        ("a", "GiB/s", ("a", "GB/s", 2**30 / 1e9, True)),
        ("a", "Gbit/s", ("a", "GB/s", 1 / 8, True)),
        ("a", "Mbps", ("a", "GB/s", 1 / 8000, True)),
        ("a", "GFLOPS", ("a", "TFLOP/s", 1e-3, True)),
        ("score", "ps/op", ("score", "s/op", 1e-12, False)),
        ("score", "mJ/op", ("score", "J/op", 1e-3, False)),
        ("score", "cycles", ("score", "cycles", 1, False)),
        ("a", "timeouts/s", ("a", "timeouts/s", 1, False)),
        ("a", "page faults/s", ("a", "page faults/s", 1, False)),
        ("a", "furlongs", ("a", "furlongs", 1, None)),
        ("gmem", "MB", ("device_memory", "B", 2**20, False)),
        ("speedup", "x", ("speedup", "", 1, True)),
        ("tokens_per_sec", "ms", ("tokens_per_sec", "s", 1e-3, False)),
        ("bandwidth (MB/s)", "", ("bandwidth", "GB/s", 1e-3, True)),
        ("bandwidth_mb_per_s", "", ("bandwidth", "GB/s", 1e-3, True)),
        ("bandwidth_gb_s", "", ("bandwidth", "GB/s", 1, True)),
        ("speed[ms/token]", "", ("speed", "s/token", 1e-3, False)),
        ("score_ns_per_op", "", ("score", "s/op", 1e-9, False)),
        ("ms_per_token", "", ("ms_per_token", "s/token", 1e-3, False)),
        ("throughput_tok_s", "", ("throughput_tok_s", "", 1, True)),
        ("throughput_per_s", "", ("throughput_per_s", "", 1, True)),
        ("errors_per_second", "", ("errors_per_second", "", 1, False)),
        ("latency(min)", "", ("latency(min)", "", 1, False)),
    ],
)
def test_a_unit_gives_the_scale_and_the_direction(name, unit, read):
    found = quantity_of(name, unit)
    assert (found.metric, found.unit, pytest.approx(found.scale), found.higher_is_better) == read


@pytest.fixture
def verdict(compare):
    def verdict(name, old, new, *flags, units=("", "")):
        values = zip(("old", "new"), (old, new), units, strict=True)
        files = [write(file, record("a", name, [value], unit=unit)) for file, value, unit in values]
        done = compare(*files, *flags)
        (row,) = done.rows
        return row["verdict"], "".join(done.report["warnings"])

    return verdict


@pytest.mark.parametrize(
    ("name", "unit", "expected"),
    [
        *((name, "", "broken") for name in ("ttft", "load_time", "peak_memory", "size(mb)", "cmem", "gmem")),
        *(("a", unit, "broken") for unit in ("ms", "ns/op", "GB", "MB/s", "tokens/s")),
        *(
            (name, "", "broken")
            for name in ("runtime", "elapsed", "inferenceTime", "peak_rss", "runtime_p50")
        ),
        *(("latency", unit, "broken") for unit in ("ps", "cycles", "millisec", "jiffies")),
        ("runtime_errors", "", "improved"),
        ("a", "errors", "improved"),
        ("graph_breaks", "", "improved"),
        ("a", "B/op", "improved"),
        ("memory_leak", "GB", "improved"),
    ],
)
def test_zero_is_a_failure_only_where_it_cannot_be_measured(verdict, name, unit, expected):
    assert verdict(name, 50, 0, units=(unit, unit))[0] == expected


def test_a_zero_time_is_a_failure_in_every_reader_and_either_run(compare):
    for run in (
        lambda file, value: metrics(file, {"load_time_ms": value}),
        lambda file, value: pytest_run(file, benchmark("a", value)),
    ):
        worked, failed = run("worked.json", 5), run("failed.json", 0)
        assert [compare(*runs).rows[0]["verdict"] for runs in ((worked, failed), (failed, worked))] == [
            "broken",
            "fixed",
        ]


def test_units_that_cannot_be_converted_are_not_compared(verdict):
    assert verdict("throughput", 100, 5, units=("tokens/s", "requests/s"))[0] == "inconclusive"


def test_a_guessed_direction_is_said_and_can_be_corrected(verdict):
    word, warning = verdict("score", 1, 2)
    assert (word, "better for score. Higher was assumed" in warning) == ("improved", True)
    assert verdict("score", 1, 2, "--lower-is-better", "score") == ("regressed", "")
    assert verdict("speedup", 1, 2) == ("improved", "")


def test_a_rate_of_something_unknown_is_a_guess(verdict):
    assert "Higher was assumed" in verdict("a", 1, 2, units=("hiccups/s",) * 2)[1]
    assert verdict("a", 1, 2, units=("tok/s",) * 2) == ("improved", "")


@pytest.mark.parametrize(
    ("old", "new", "value", "control"),
    [
        ("k, metric=ttft_ms", "k, metric=ttft_s", 1.8, 0.9),
        ("load_time_ms", "load_time_s", 1.8, 0.9),
        ("bandwidth(MB/s)", "bandwidth(GB/s)", 0.3, 0.9),
        ("m, metric=bandwidth(MB/s)", "m, metric=bandwidth(GB/s)", 0.3, 0.9),
    ],
)
def test_a_torchbench_metric_is_followed_to_another_unit(compare, cli, old, new, value, control):
    files = metrics("20260101000000", {old: 900}), metrics("20260102000000", {new: value})
    assert [row["verdict"] for row in compare(*files, "--output", "out.yaml").rows] == ["regressed"]
    assert yaml.safe_load(Path("out.yaml").read_text())["details"][new]["control"] == control
    cli("import", *files)
    assert len({line.rsplit(",", 2)[0] for line in cli("export").stdout.splitlines()[1:]}) == 1


def test_rounds_in_different_units_are_converted(compare):
    rounds = [record("a", "bandwidth", [value], unit=unit) for value, unit in ((1, "GB/s"), (3000, "MB/s"))]
    assert compare(write("run.json", rounds), "run.json").rows[0]["control"] == 2

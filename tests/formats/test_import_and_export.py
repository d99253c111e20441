import csv
import io
import json
import os
from pathlib import Path

import pandas as pd
import pytest
import yaml

from tests.formats.made_up_files import benchmark, metrics, pytest_run, record, write
from tests.nights.simulated import Nights, date
from torchhound.builds.workspace import Workspace
from torchhound.formats.recognize import read_runs

STORE = Path("home/store")


def objects():
    return {path: path.stat().st_mtime_ns for path in STORE.rglob("*") if path.is_file()}


def values(path):
    (run,) = read_runs(Path(path))
    return {(each.case, each.metric): each.failure or each.value for each in run.measurements}


@pytest.fixture
def night(index):
    cases = {"calm": lambda _: 0.002, "slow": lambda n: 2 if n else 1, "=dead": lambda n: None if n else 1}
    return Nights(Workspace(), index, cases).run(1)


def test_importing_twice_changes_nothing_even_from_a_copy(cli):
    dated = metrics("metrics-20260102030405.json", {"a_latency": 2, "b_cmem": "OOM"}, device="T4")
    undated = write("v3.json", record("a", "speedup", [2]))
    assert "Imported 2 new runs" in cli("import", dated, undated).stdout
    before = objects()
    Path("copy").write_text(dated.read_text(), "utf-8-sig", newline="\r\n")
    os.utime(undated, (0, 0))

    again = cli("import", dated, undated, "copy")

    assert (again.returncode, again.stdout.count("already there"), objects()) == (0, 3, before)
    table = pd.read_parquet(STORE / "imported").set_index(["tool", "case"])
    assert table.loc["torchbench", "a"][["value", "unit", "device"]].tolist() == [0.002, "s", "T4"]
    assert table.loc["torchbench", "b"]["failure"] == "OOM"
    assert table.loc["v3", "a"]["higher_is_better"]


def test_one_bad_file_imports_none(cli):
    done = cli("import", metrics("good.json", {"a_latency": 1}), write("bad.json", {}))
    assert (done.returncode, "bad.json" in done.stderr, objects()) == (2, True, {})


def test_a_run_with_no_time_takes_the_one_given(cli):
    cli("import", metrics("run.json", {"a_latency": 1}), "--date", "2026-01-02")
    assert str(pd.read_parquet(STORE / "imported")["time"][0]) == "2026-01-02 00:00:00+00:00"


def test_changes_sees_imported_series_beside_the_nights_and_reads_their_export(cli, night):
    files = [
        pytest_run(f"{day}.json", benchmark("test_a", 1 if day < 13 else 2), time=f"2026-01-{day:02}")
        for day in range(24, 0, -1)
    ]
    cli("import", *files)
    expected = {"changes": [{"series": "test_a.py::test_a latency", "index": "2026-01-13", "ratio": 2}]}
    assert json.loads(cli("changes", "--format", "json").stdout) == expected
    cli("export", "--output", "all.csv")
    assert json.loads(cli("changes", "all.csv", "--format", "json").stdout) == expected
    assert "cpu slow latency" in Path("all.csv").read_text()


@pytest.mark.parametrize("format", ["metrics", "v3"])
def test_a_night_comes_back_from_its_export(cli, compare, night, format):
    cli("export", "--format", format, "--control", "--output", "old.json")
    cli("export", date(1), "--format", format, "--output", "new.json")
    stored = {row.verdict.case: row.verdict for row in night.rows if row.role == "night"}
    rows = {row["case"]: row for row in compare("old.json", "new.json").rows}
    assert (rows["=dead"]["verdict"], "SIGSEGV" in rows["=dead"]["detail"]) == ("broken", True)
    assert (rows["slow"]["control"], rows["slow"]["unit"]) == (pytest.approx(stored["slow"].control), "s")
    assert rows["slow"]["ratio"] == pytest.approx(stored["slow"].ratio)


def test_a_nights_regression_yaml_holds_its_signals_in_milliseconds(cli, night):
    found = yaml.safe_load(cli("export", "--format", "regression").stdout)
    assert set(found["details"]) == {"slow_latency", "=dead_latency"}
    assert found["details"]["slow_latency"]["control"] == pytest.approx(1000, rel=0.2)
    assert found["treatment_env"]["pytorch_version"] == "1.0.dev20260303+cpu"


def test_csv_keeps_a_formula_as_text(cli, night):
    rows = list(csv.DictReader(io.StringIO(cli("export", date(1)).stdout)))
    assert {row["case"] for row in rows} == {"'=dead", "slow", "calm"}


@pytest.mark.parametrize("format", ["metrics", "v3"])
def test_any_metric_survives_a_conversion(cli, format):
    names = ("abs_latency", "compilation_latency", "p99_ttft_ms", "peak(mb)", "speedup", "graphs", "gmem")
    records = [record("a", name, [3]) for name in names] + [record("a", "accuracy", ["fail_accuracy"])]
    run_id = cli("import", write("in.json", records)).stdout.split()[0]
    cli("export", run_id, "--format", format, "--output", "out.json")
    assert values("out.json") == values("in.json")


def test_an_imported_metrics_file_keeps_its_names_and_numbers(cli):
    written = {"a-eval-eager_latency": 58.3096, "v3_score": 998.5, "a-eval_cmem": "failed"}
    cli("import", metrics("run.json", written, "cpu"))
    assert json.loads(cli("export", "--format", "metrics").stdout)["metrics"] == written


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["changes"], "holds no night yet"),
        (["export"], "holds no night, comparison or imported run"),
        (["export", "2026-01-02"], "holds no night 2026-01-02"),
        (["export", "../x"], "no night, experiment or imported run ../x"),
        (["export", "--format", "bisection"], "no finished bisection"),
    ],
)
def test_what_is_not_in_the_store_is_named(cli, arguments, cause):
    done = cli(*arguments)
    assert (done.returncode, done.stdout, cause in done.stderr) == (2, "", True)

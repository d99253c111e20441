"""A series' name, values and order depend only on its own records."""

import datetime as dt
import json
import random
import shutil
from itertools import product
from pathlib import Path

import pandas as pd
import pytest

from tests.formats import first_release
from tests.formats.made_up_files import benchmark, metrics, record, write
from torchhound.formats.importing import Importer
from torchhound.formats.recognize import read_runs
from torchhound.formats.series import imported_history
from torchhound.store import open_store

STORE = Path("home/store")
START = dt.datetime(2026, 1, 1, tzinfo=dt.UTC)


def series(store=STORE):
    history = imported_history(open_store(str(store))).dropna().sort_values("index")
    return {
        name: list(zip(rows["index"], rows["value"], strict=True)) for name, rows in history.groupby("series")
    }


def values():
    return {name: [value for _, value in points] for name, points in series().items()}


def objects():
    return {path: path.read_bytes() for path in STORE.glob("imported*/*/*")}


def pytest_file(name, tests, measured, committed=None, python="3.11.9"):
    about = {"id": f"{committed}", "time": committed and f"2026-01-{committed:02}T01:00:00+01:00"}
    run = {"machine_info": {"python_version": python}, "commit_info": about, "benchmarks": tests}
    return write(name, run | {"datetime": f"2026-02-{measured:02}"})


def write_pytest(day, chosen):
    tests = [benchmark(name, value, module) for (module, name), value in chosen]
    return [pytest_file("run.json", tests, 20 - day, day)]


def write_torchbench(day, chosen):
    return [metrics(f"metrics-202601{day:02}000000.json", dict(chosen))]


def write_v3(day, chosen):
    records = [
        record("m", metric, [value], {"batch": batch, "job_id": day, "triton_version": f"3.{day}"}, unit=unit)
        | {
            "runners": [{"gpu_info": gpu}],
            "head_sha": f"{day}",
            "timestamp": 1767225600 + 86400 * day + batch,
        }
        for (_, (metric, unit), batch, gpu), value in chosen
    ]
    for each, ((suite, *_), _) in zip(records, chosen, strict=True):
        each["benchmark"]["name"] = suite
    return [write("run.json", records)]


def write_oneflow(day, chosen):
    lines = [
        f"OneFlow {model} time: 1ms (= {value}ms / 1, batch={batch})" for (model, batch), value in chosen
    ]
    path = Path(f"comment-202601{day:02}000000")
    path.write_text("\n".join([*lines, "Relative speed: 1"]))
    return [path]


V3_METRICS = [("latency", "ms"), ("median_latency", "ms"), ("rate", "tok/s"), ("rate", "req/s")]
READERS = {
    write_pytest: list(product(("a.py", "b.py", "a.py::TestA"), ("test_x", "test_y"))),
    write_torchbench: [
        *("a_latency", "a-latency", "a_median_latency", "a, metric=latencies", "a_cmem", "a_cpu_memory"),
        *("0-fwd_mean", "0-fwd_median"),
    ],
    write_v3: list(product(("one", "two"), V3_METRICS, (1, 8), ("H100", "A100"))),
    write_oneflow: list(product(("net", "loader"), (1, 2, 4))),
}


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("writer", READERS, ids=lambda writer: writer.__name__)
def test_other_records_never_change_a_series(writer, seed):
    chance = random.Random(seed)
    days = [
        (day, [(each, chance.uniform(1, 9)) for each in chance.sample(READERS[writer], chance.randint(1, 6))])
        for day in range(1, 5)
    ]

    def imported(folder, files):
        importer = Importer(open_store(folder))
        for day, chosen in chance.sample(files, len(files)):
            for file in writer(day, chosen) if chosen else ():
                for run in read_runs(file, pool_repeats=False):
                    if run.measurements:
                        importer.add(run, file.name, None, START + dt.timedelta(day))
        return series(folder)

    workloads = sorted({each for _, chosen in days for each, _ in chosen})
    alone = [
        imported(
            f"alone-{number}", [(day, [one for one in chosen if one[0] == each]) for day, chosen in days]
        )
        for number, each in enumerate(workloads)
    ]
    together = imported("together", days)
    assert len(together) == len(workloads)
    assert together == {name: points for each in alone for name, points in each.items()}


def test_each_python_has_its_own_series_which_a_patch_release_continues(cli):
    runs = product((1, 2), ("3.10", "3.11", "3.12"))
    files = [pytest_file(f"{day}-{py}", [benchmark("t", 1)], day, python=f"{py}.{day}") for day, py in runs]
    cli("import", *files)
    assert values() == {f"[CPython 3.{minor}] test_a.py::t latency": [1, 1] for minor in (10, 11, 12)}


def test_runs_are_ordered_by_their_commits_and_then_by_when_they_ran(cli):
    runs = [(1, 9, 1), (2, 5, 2), (3, 7, 2), (4, 1, 3)]
    cli("import", *(pytest_file(f"{n}", [benchmark("t", n)], *times) for n, *times in reversed(runs)))
    (points,) = series().values()
    assert [(time.day, value) for time, value in points] == [(1, 1), (2, 2), (2, 3), (3, 4)]
    assert len({time for time, _ in points}) == 4


def test_a_v3_history_in_one_growing_file_keeps_each_point_once(cli):
    records = [record("a", "speedup", [day]) | {"timestamp": 86400 * day} for day in (3, 1, 2)]
    cli("import", write("all.json", records))
    cli("import", write("all.json", [*records, record("b", "speedup", [9]) | {"timestamp": 1}]))
    assert values() == {"suite a speedup": [1, 2, 3], "suite b speedup": [9]}


def test_a_control_comes_before_its_treatment(cli):
    Path("found").write_text(
        "control_env: {}\ntreatment_env: {}\ndetails: {a_gbps: {control: 5, treatment: 4}}"
    )
    cli("import", "found", "--date", "2026-01-01")
    assert [[(time.second, value) for time, value in each] for each in series().values()] == [
        [(0, 5), (1, 4)]
    ]


def test_a_nightly_with_no_other_time_takes_its_versions_date(cli):
    done = cli("import", metrics("run.json", {"a_latency": 1}, pytorch_version="2.6.0.dev20241120+cu124"))
    assert "of 2024-11-20 00:00" in done.stdout


def test_a_wrong_date_is_corrected_by_a_further_object(cli):
    file = metrics("run.json", {"a_latency": 1})
    cli("import", file, "--date", "2062-01-01")
    before = objects()
    for date in ("2026-01-01", "2062-01-01", "2026-01-02"):
        assert f"moved to {date}" in cli("import", file, "--date", date).stdout
    assert "already there" in cli("import", file).stdout
    assert list(series().values()) == [[(pd.Timestamp("2026-01-02"), 0.001)]]
    assert before.items() < objects().items()
    assert len(pd.read_parquet(STORE / "imported")) == 1


@pytest.mark.parametrize("dates", [["2026-01-02"], ["2026-01-05", "2026-01-02"]], ids=["run", "correction"])
def test_a_truncated_run_is_logged_and_skipped_until_it_is_imported_again(cli, dates):
    file = metrics("run.json", {"a_latency": 1})
    for date in dates:
        cli("import", file, "--date", date)
    cut = max(objects())
    cli("import", metrics("other.json", {"b_latency": 1}), "--date", "2026-01-01")
    whole = series()
    cut.write_bytes(cut.read_bytes()[:200])
    for command in (["changes"], ["export"], ["export", "--format", "metrics"]):
        done = cli(*command)
        assert (done.returncode, cut.name in done.stderr) == (0, True)
    assert "b_latency" in done.stdout
    assert "repaired" in cli("import", file, "--date", dates[-1]).stdout
    assert (series(), cli("changes").stderr, len(pd.read_parquet(STORE / "imported"))) == (whole, "", 2)


@pytest.fixture
def released():
    shutil.unpack_archive(Path(__file__).with_name("first-release.zip"), STORE)


def import_days(cli, *days, **more):
    done = [cli("import", *first_release.files(day, **more), "--date", f"2026-01-{day:02}") for day in days]
    return "".join(each.stdout for each in done)


def fresh(cli, monkeypatch, *days):
    with monkeypatch.context() as patch:
        patch.setenv("TORCHHOUND_STORE", "fresh")
        import_days(cli, *days)
    return {name: pytest.approx([value for _, value in points]) for name, points in series("fresh").items()}


def test_new_imports_continue_the_first_releases_series(cli, released, monkeypatch):
    assert sum(map(len, values().values())) == pd.read_parquet(STORE / "imported")["value"].gt(0).sum()
    import_days(cli, 4, 5)
    found, expected = values(), fresh(cli, monkeypatch, 1, 2, 3, 4, 5)
    # No later run says which Python this test ran on.
    assert found.pop("test_b.py::test_x latency") == expected.pop("[CPython 3.11] test_b.py::test_x latency")
    assert found == expected


def test_the_first_releases_files_are_not_imported_twice(cli, released, monkeypatch):
    before, rows = objects(), len(pd.read_parquet(STORE / "imported"))
    assert import_days(cli, 1, 2, 3).count("already there") == 15
    completed = objects()
    assert import_days(cli, 1, 2, 3).count("already there\n") == 15
    assert (objects(), len(pd.read_parquet(STORE / "imported"))) == (completed, rows)
    assert before.items() < completed.items()
    assert values() == fresh(cli, monkeypatch, 1, 2, 3)


def test_the_first_releases_truncated_runs_are_repaired(cli, released, monkeypatch):
    for path, content in objects().items():
        path.write_bytes(content[:200])
    assert import_days(cli, 1, 2, 3).count("repaired") == 15
    assert values() == fresh(cli, monkeypatch, 1, 2, 3)
    assert pd.read_parquet(STORE / "imported")["run"].nunique() == 15


def test_a_python_that_is_added_later_does_not_take_the_earlier_points(cli, released):
    import_days(cli, 4, 5)
    import_days(cli, 6, python="3.12.0")
    assert [len(values()[f"[CPython 3.{minor}] test_a.py::test_y latency"]) for minor in (11, 12)] == [5, 1]


def test_earlier_points_that_several_pythons_could_continue_stay_apart(cli, released):
    for python in ("3.11.9", "3.12.0"):
        import_days(cli, 4, python=python)
    done = cli("changes", "--format", "json")
    assert (json.loads(done.stdout), "import their files again" in done.stderr) == ({"changes": []}, True)
    assert len(values()["test_a.py::test_y latency"]) == 3


def extra(**fields):
    return {"benchmark": {"name": "suite", "extra_info": fields}}


def runner(**fields):
    return {"runners": [fields]}


def v3_file(name, *records):
    return write(
        name, [record("m", "latency", [ms], unit="ms") | {"timestamp": 9} | own for ms, own in records]
    )


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (extra(output=128), extra(output=2048)),
        (extra(max_output=128), extra(max_output=2048)),
        (extra(compiler_version="12.1"), extra(compiler_version="14.2")),
        (extra(python="3.13"), extra(python="3.13t")),
        (extra(python="pypy3.11"), extra(python="3.11")),
        (runner(cpu_info="Xeon"), runner(cpu_info="Graviton")),
        (runner(gpu_count=8), runner(gpu_count=1)),
        (runner(extra_info={"python_version": "3.11"}), runner(extra_info={"python_version": "3.12"})),
        tuple({"dependencies": {"cuda": {"version": version}}} for version in ("12.4", "13.0")),
    ],
)
def test_different_v3_workloads_stay_apart(cli, compare, one, other):
    old, new = v3_file("old", (10, one), (200, other)), v3_file("new", (200, other), (20, one))
    assert [row["ratio"] for row in compare(old, new).rows] == [2, 1]
    cli("import", old)
    assert sorted(values().values()) == [[0.01], [0.2]]


def test_v3_records_that_differ_outside_their_series_are_not_pooled_silently(cli, compare, caplog):
    old, new = (
        v3_file(
            name, (ms, extra(triton_version="3.1", job_id=ms)), (200, extra(triton_version="3.2", job_id=ms))
        )
        for name, ms in (("old", 10), ("new", 20))
    )
    assert [row["ratio"] for row in compare(old, new).rows] == [2, 1]
    assert not caplog.text
    cli("import", old)
    assert "benchmark.triton_version" in caplog.text


def test_a_record_in_another_unit_does_not_rename_a_series(cli):
    cli("import", v3_file("one", (10, {})))
    cli("import", write("other", record("m", "latency", [5]) | {"timestamp": 99}))
    assert values() == {"suite m latency": [0.01], "suite m latency with no unit": [5]}


def test_no_secret_in_a_field_is_stored_or_shown(cli, compare):
    address = "https://me:Zq8xLeakMe88@h.example/s"
    fields = {"endpoint": address, "hf_token": "Zq8xLeakMe77", "batch": 8}
    files = [
        v3_file("v3", (1, extra(**fields, packed=json.dumps(fields)) | runner(cpu_info=address))),
        write("args", {"name": "x", "args": fields, "environ": fields, "metrics": {f"{address}_latency": 1}}),
        pytest_file("pytest", [benchmark(f"test_get[{address}]", 1)], 1),
    ]
    shown = [compare(file, file).stdout for file in files]
    shown += [
        cli("import", *files).stdout,
        cli("export").stdout,
        pd.read_parquet(STORE / "imported").to_csv(),
    ]
    assert "LeakMe" not in "".join(shown)
    assert "m (benchmark.batch=8, benchmark.packed.batch=8)" in shown[-2]

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from torchhound.base.errors import TorchhoundError
from torchhound.builds.workspace import Workspace
from torchhound.comparisons.comparison import judge_comparison, plan_comparison
from torchhound.measure import experiment
from torchhound.measure.experiment import run_experiment
from torchhound.measure.judged import judge_experiments

THREE_CASES = "bench_a = bench_b = bench_c = lambda: toy.rest"


def judged(job):
    workspace = Workspace()
    run_experiment(job, workspace)
    return {(row.case, row.metric): row for row in judge_comparison(workspace.store, job).verdicts}


def words(job):
    return {key: row.verdict for key, row in judged(job).items() if key[1] != "host_memory"}


def test_planted_changes_get_their_verdicts(plan):
    rows = judged(
        plan("""
        def bench_slower():
            return lambda: toy.spin(0.0002 * (1 + 2 * toy.NEW))
        def bench_faster():
            return lambda: toy.spin(0.0002 * (3 - 2 * toy.NEW))
        def bench_batch():
            return bench_slower()
        bench_batch.items = 10
        def bench_bigger():
            held = b"x" * (toy.NEW * 60 << 20)
            return lambda: toy.rest() or type(held)
        """)
    )
    assert {key: row.verdict for key, row in rows.items() if row.verdict != "unchanged"} == {
        ("slower", "latency"): "regressed",
        ("faster", "latency"): "improved",
        ("batch", "throughput"): "regressed",
        ("bigger", "host_memory"): "regressed",
    }
    assert rows["slower", "latency"].ratio > 1.5 > 1 / 1.5 > rows["batch", "throughput"].ratio


def test_cases_may_be_made_by_code_and_exist_in_one_arm(plan):
    job = plan("""
        for size in (1, 2, 3) if toy.NEW else (0, 1):
            globals()[f"bench_size[{size}]"] = lambda: toy.rest
        def bench_unsupported():
            if toy.NEW:
                raise NotImplementedError
            return toy.rest
        def bench_no_callable():
            return 1
    """)
    assert {case: word for (case, _), word in words(job).items()} == {
        "size[0]": "removed",
        "size[1]": "unchanged",
        "size[2]": "added",
        "size[3]": "added",
        "unsupported": "removed",
        "no_callable": "failing",
    }


@pytest.mark.parametrize("code", ["import absent", "raise NotImplementedError", "os.abort()"])
def test_a_treatment_that_does_not_import_is_broken(plan, code):
    (row,) = judged(plan("def bench_case(): return toy.rest", treatment=code)).values()
    assert row.verdict == "broken"
    assert "on import" in row.detail


def test_a_control_that_does_not_import_is_fixed(plan):
    assert words(plan(THREE_CASES, control="1 / 0", keyword="B")) == {("b", "latency"): "fixed"}


@pytest.mark.parametrize(
    ("suite", "message"),
    [
        ("import absent", "fails with both builds, on import: ModuleNotFoundError"),
        ("def bench_a(): 1 / 0", "No case ran with either build. a: .*ZeroDivisionError"),
        (f"{THREE_CASES}\nbench_a.floor = 'high'", "bench_a has a bad option"),
    ],
)
def test_a_suite_that_cannot_run_is_an_error(plan, suite, message):
    with pytest.raises(TorchhoundError, match=message):
        judged(plan(suite))


def test_a_rerun_measures_only_what_is_missing(plan, workspace, monkeypatch):
    job, write = plan(THREE_CASES), experiment.write_result

    def write_and_die(*arguments):
        write(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as dying:
        dying.setattr(experiment, "write_result", write_and_die)
        with pytest.raises(KeyboardInterrupt):
            run_experiment(job, workspace)
    table = f"{workspace.store.location}/samples"
    (first,) = set(pd.read_parquet(table).case)
    written = []
    monkeypatch.setattr(experiment, "write_result", lambda *given: (written.append(given[2]), write(*given)))
    for _ in range(2):
        run_experiment(plan(THREE_CASES), workspace)
    assert sorted([first, *(result.case.name for result in written)]) == ["a", "b", "c"]
    assert not pd.read_parquet(table).duplicated(["case", "pair", "arm", "metric", "turn"]).any()


def test_a_spent_budget_still_gives_every_case_its_minimum(plan, workspace, monkeypatch):
    monkeypatch.setenv("TORCHHOUND_JUDGING__LIMITS", '[{"floor": 1e-9, "tolerance": 1e-9}]')
    job = plan(THREE_CASES).model_copy(update={"budget_seconds": 0.001})
    run_experiment(job, workspace)
    assert [len(result.pairs) for result in judge_experiments(workspace.store, [job]).results] == [3, 3, 3]


def test_shards_split_the_cases(plan, workspace):
    job = plan(THREE_CASES)
    shards = [job.model_copy(update={"shard": shard, "shards": 2}) for shard in range(2)]
    for shard in shards:
        run_experiment(shard, workspace)
    names = [
        [result.case.name for result in judge_experiments(workspace.store, [shard]).results]
        for shard in shards
    ]
    assert names == [["a", "c"], ["b"]]
    assert len(judge_experiments(workspace.store, shards).verdicts) == 6


def test_numpy_is_seeded_and_its_arrays_are_compared(workspace, tmp_path):
    (tmp_path / "arrays.py").write_text(
        "import sys\n"
        "def bench_seeded():\n"
        "    from numpy.random import rand\n"
        "    return lambda: (rand(3, 2).T, rand(2) * 1j, rand(0), rand(2) > 0.5)\n"
        "def bench_wrong():\n"
        "    import numpy\n"
        "    return lambda: numpy.full(3, float(sys.executable.endswith('3')))\n"
    )
    builds = (f"python:{Path(sys.executable).with_name(name)}" for name in ("python", "python3"))
    job = plan_comparison(workspace, "run", *builds, suite="arrays.py")
    assert words(job)["wrong", "output"] == "broken"
    seeded = judge_experiments(workspace.store, [job]).results[0]
    assert {pair.output for pair in seeded.pairs} == {"same"}


def test_the_worker_runs_on_python_3_10(workspace, tmp_path):
    asked = [shutil.which("python3.10") or "false", "-c", "import sys; print(sys.executable)"]
    found = subprocess.run(asked, env=os.environ | {"PYENV_VERSION": "3.10"}, capture_output=True, text=True)
    if found.returncode:
        pytest.skip("there is no python3.10 on PATH")
    (tmp_path / "old.py").write_text(
        "import time\ndef bench_nap(): return lambda: time.sleep(0.001)\ndef bench_fails(): 1 / 0"
    )
    build = f"python:{found.stdout.strip()}"
    rows = judged(plan_comparison(workspace, "run", build, build, suite="old.py"))
    assert rows["nap", "latency"].control >= 0.001
    assert "ZeroDivisionError" in rows["fails", "latency"].detail

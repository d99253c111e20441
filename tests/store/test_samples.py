import datetime as dt
import math
import random

import pandas as pd
import pyarrow as pa
import pytest

from torchhound.base.errors import TorchhoundError
from torchhound.measure.judged import judge_experiments
from torchhound.measure.machine import this_machine
from torchhound.records.build import Build, Wheel
from torchhound.records.jobs import Completion, Job, Selection
from torchhound.records.results import ArmResult, Case, CaseResult, Pair
from torchhound.store import parquet
from torchhound.store.experiments import complete_experiment
from torchhound.store.jobs import load_job, save_job
from torchhound.store.samples import Conditions, has_result, read_result, result_key, write_result

JOB = Job(
    run="run",
    role="night",
    target="cpu",
    date=dt.date(2026, 12, 24),
    control=Build(name="python:old", interpreter="old"),
    treatment=Build(name="new", wheel=Wheel(filename="toy-2.0-py3-none-any.whl", sha256="0"), commit="abc"),
    selection=Selection(suite="quick"),
)
CONDITIONS = Conditions(machine=this_machine("cpu"), control={"toy": "1.0"}, treatment={"toy": "2.0"})
FAST = ArmResult(samples={"latency": (1.0, 2.0), "host_memory": (100.0,)})
SLOW = ArmResult(samples={"latency": (3.0, 6.0), "host_memory": (200.0,)})
RESULT = CaseResult(
    Case("a/b [é]", "digest", items=8, floor={"throughput": 0.1}),
    (Pair(FAST, SLOW, "different", "1 became 2"), Pair(FAST, ArmResult("crash", "SIGSEGV"))),
)


def test_a_result_comes_back_as_it_was_first_written(store):
    assert load_job(store, save_job(store, JOB).id) == JOB
    assert not has_result(store, JOB, RESULT.case.name)
    write_result(store, JOB, RESULT, CONDITIONS)
    write_result(store, JOB, CaseResult(RESULT.case, (Pair(SLOW, SLOW),)), CONDITIONS)
    assert has_result(store, JOB, RESULT.case.name)
    assert read_result(store, JOB, RESULT.case.name) == (RESULT, CONDITIONS)


def test_pandas_reads_the_samples_unaided(store):
    failed = ArmResult("error", "no")
    other = JOB.model_copy(update={"target": "a100", "date": dt.date(2026, 12, 25)})
    write_result(store, other, CaseResult(Case("failing"), (Pair(failed, failed),)), CONDITIONS)
    write_result(store, JOB, RESULT, CONDITIONS)
    samples = pd.read_parquet(f"{store.location}/samples")
    assert len(samples) == 12
    assert set(zip(samples.target, samples.date, strict=True)) == {
        ("cpu", "2026-12-24"),
        ("a100", "2026-12-25"),
    }
    slow = samples.query("arm == 'treatment' and metric == 'latency'")
    assert slow[["version", "commit", "pair", "turn", "value", "unit"]].to_numpy().tolist() == [
        ["2.0", "abc", 0, 0, 3.0, "s"],
        ["2.0", "abc", 0, 1, 6.0, "s"],
    ]
    assert samples.query("status == 'crash'").detail.tolist() == ["SIGSEGV"]


def test_samples_of_a_newer_format_are_refused_by_name(store, monkeypatch):
    with monkeypatch.context() as newer:
        newer.setattr(parquet, "FORMAT", 2)
        write_result(store, JOB, RESULT, CONDITIONS)
    with pytest.raises(TorchhoundError, match=r"samples/target=cpu/.*\.parquet is in store format 2"):
        read_result(store, JOB, RESULT.case.name)


def test_damaged_samples_are_named(store):
    arm = ArmResult(samples={"latency": tuple(map(random.Random(0).uniform, [0] * 5000, [1] * 5000))})
    write_result(store, JOB, CaseResult(Case("case"), (Pair(arm, arm),)), CONDITIONS)
    (key,) = store.keys("samples/")
    whole = store.read(key)
    flipped = bytearray(whole)
    flipped[len(whole) // 2] ^= 1
    for damaged in (whole[:-100], b"", bytes(flipped), parquet.encode_table(pa.table({"other": [1]}))):
        store.replace(key, damaged)
        with pytest.raises(TorchhoundError, match=f"{key} in the store .* is damaged"):
            read_result(store, JOB, "case")


def test_a_finished_experiment_is_read_from_its_copy_or_else_from_its_samples(store):
    odd = ArmResult(samples={"latency": (math.inf, 0.1 + 0.2)})
    results = [RESULT, CaseResult(Case("odd"), (Pair(odd, odd),))]
    for result in results:
        write_result(store, JOB, result, CONDITIONS)
    complete_experiment(store, JOB, Completion(cases=(RESULT.case.name, "odd"), tests=2))
    for key in (result_key(JOB, "odd"), f"experiments/{JOB.id}/results.parquet"):
        whole = store.read(key)
        store.replace(key, whole[:-9])
        judged = judge_experiments(store, [JOB])
        assert (judged.results, judged.conditions["odd"]) == (results, CONDITIONS)
        store.replace(key, whole)

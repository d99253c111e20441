"""Reads the JSON in which pytest-benchmark saves a run."""

import datetime as dt
import math
import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from torchhound.base.files import UnreadableError, quote
from torchhound.base.models import Model
from torchhound.records.options import minor_version
from torchhound.records.runs import (
    SECONDS,
    Measurement,
    ToolRun,
    facts,
    measurement,
    number,
    parse_time,
    subject_with,
    text,
)

_MACHINE = (
    *("node", "processor", "machine", "system", "release", "gpu"),
    *("python_implementation", "python_implementation_version", "python_version"),
)
_TORCHBENCH_MODULE = re.compile(r"^test_bench\.py::(?:TestBenchNetwork::)?(?=test_(?:train|eval)\[)")
_DEVIATIONS_IN_IQR = 1.349


class _Stats(Model):
    mean: Any
    stddev: Any = None
    median: Any = None
    iqr: Any = None


class _Benchmark(Model):
    name: str
    fullname: str | None = None
    stats: _Stats


class _SavedRun(Model):
    benchmarks: list[_Benchmark]
    machine_info: dict[str, Any] | None = None
    commit_info: dict[str, Any] | None = None
    datetime: str | None = None


def is_saved_run(document: Any) -> bool:
    return isinstance(document, dict) and "benchmarks" in document and "context" not in document


def read_saved_run(document: Any) -> list[ToolRun]:
    file = _SavedRun.model_validate(document)
    info, commit = file.machine_info or {}, facts(file.commit_info or {})
    cpu = info["cpu"] if isinstance(info.get("cpu"), dict) else {}
    machine = facts(
        {key: info.get(key) for key in _MACHINE} | {"cpu": cpu.get("brand_raw", cpu.get("brand"))}
    )
    for name, count in Counter(each.fullname or each.name for each in file.benchmarks).most_common(1):
        if count > 1:
            raise UnreadableError(f"the benchmark {quote(name)} is there {count} times. Keep one.")
    # TorchBench records the PyTorch build here. Its `commit_info` is about the benchmarks' repository.
    build = facts({"commit": info.get("pytorch_git_version"), "version": info.get("pytorch_version")})
    own = None if commit.get("id") in ("unknown", "unversioned") else commit.get("id")
    run = ToolRun(
        tool="pytest-benchmark",
        name=commit.get("project", ""),
        measurements=tuple(_measurement(each) for each in file.benchmarks),
        version=build.get("version"),
        commit=build.get("commit", own),
        device=machine.get("cpu") or machine.get("processor", ""),
        time=parse_time(file.datetime),
        subject=subject_with("", _platform(machine)),
        commit_time=None if build else _commit_time(commit),
        machine=machine,
        setup=facts({key: value for key, value in info.items() if key.startswith("torch")}),
    )
    return [run]


def case_of(full_name: str) -> str:
    """Drops the module from the names of TorchBench's own tests, as its other files do."""
    return _TORCHBENCH_MODULE.sub("", full_name)


def _platform(machine: Mapping[str, str]) -> str:
    """What distinguishes a project's CI jobs. A new host name or kernel does not start a new series."""
    version = minor_version(machine.get("python_version", ""))
    python = version and f"{machine.get('python_implementation', 'CPython')} {version}"
    return ", ".join(filter(None, (python, *map(machine.get, ("system", "machine", "gpu")))))


def _commit_time(commit: Mapping[str, str]) -> dt.datetime | None:
    with suppress(UnreadableError):  # such as `unknown`, outside a repository
        return parse_time(commit.get("time") or commit.get("author_time"))
    return None


def _measurement(benchmark: _Benchmark) -> Measurement:
    name, stats = text(benchmark.fullname or benchmark.name), benchmark.stats
    found = measurement(name, case_of(name), SECONDS, stats.mean, short_case=text(benchmark.name))
    median, iqr, spread = number(stats.median), number(stats.iqr), None
    if found.value and median and iqr is not None:
        # A few slow rounds can make the deviation larger than the mean, and would hide any change.
        spread = math.hypot(iqr / _DEVIATIONS_IN_IQR, (found.value - median) / 3)
    return replace(found, deviation=number(stats.stddev), robust_spread=spread)

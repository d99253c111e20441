"""Reads any tool's result file. Its content says which."""

import datetime as dt
import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from torchhound.base.files import UnreadableError, json_documents, quote, read_text, reading, yaml_document
from torchhound.formats.bisector import is_bisection, read_bisection
from torchhound.formats.oneflow import is_speed_stats, read_speed_stats
from torchhound.formats.pytest_benchmark import is_pytest_benchmark, read_pytest_benchmark
from torchhound.formats.regression import is_regression, read_regression
from torchhound.formats.torchbench import is_metrics, read_metrics
from torchhound.formats.v3 import read_v3, v3_records
from torchhound.records.runs import ToolRun, masked

_FOREIGN = (
    "it holds no result of a known kind: TorchBench's metrics, regression YAML or bisection JSON, "
    "pytest-benchmark's JSON, records of PyTorch's benchmark database v3, or OneFlow's Speed stats."
)


def read_runs(path: Path, pool_repeats: bool = True) -> list[ToolRun]:
    """The file's runs, the control before its treatment where it holds both.

    `pool_repeats` takes the v3 records of one workload and commit for rounds, whatever their times.
    """
    with reading(path):
        runs = [_masked(run) for run in _runs(read_text(path), pool_repeats)]
    if len(runs) == 1 and not runs[0].time:
        return [replace(runs[0], time=time_in_name(path))]
    return runs


def _runs(text: str, pool_repeats: bool) -> list[ToolRun]:
    if not text.lstrip().startswith(("{", "[")):
        if is_regression(text):
            return read_regression(yaml_document(text))
        if is_speed_stats(text):
            return read_speed_stats(text)
        raise UnreadableError(_FOREIGN)
    documents = json_documents(text)
    if records := v3_records(documents):
        return read_v3(records, pool_repeats)
    runs = []
    for document in documents:
        if is_metrics(document):
            runs.append(read_metrics(document))
        elif is_pytest_benchmark(document):
            runs.append(read_pytest_benchmark(document))
        elif is_bisection(document):
            runs += read_bisection(document)
        else:
            raise UnreadableError(_FOREIGN)
    if not any(run.measurements for run in runs):
        raise UnreadableError("it holds no measurement.")
    return runs


def _masked(run: ToolRun) -> ToolRun:
    measurements = tuple(map(masked, run.measurements))
    changed = Counter(
        new.name for new, old in zip(measurements, run.measurements, strict=True) if new is not old
    )
    for name, count in changed.most_common(1):
        if count > 1:
            raise UnreadableError(
                f"{count} benchmarks are called {quote(name)} once secrets are masked. Rename them."
            )
    return replace(run, measurements=measurements)


def night_of(run: ToolRun) -> dt.datetime | None:
    """The date in a nightly's version, such as `2.6.0.dev20241120`."""
    if night := re.search(r"\.dev(20\d{6})(?!\d)", run.version or ""):
        with suppress(ValueError):
            return dt.datetime.strptime(f"{night[1]}Z", "%Y%m%d%z")
    return None


def time_in_name(path: Path) -> dt.datetime | None:
    """TorchBench's `metrics-YYYYmmddHHMMSS.json` has no other."""
    if stamp := re.search(r"(?<!\d)20\d{12}(?!\d)", path.name):
        with suppress(ValueError):
            return dt.datetime.strptime(f"{stamp[0]}Z", "%Y%m%d%H%M%S%z")
    return None

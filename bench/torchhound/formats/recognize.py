"""Reads any tool's result file. Its content says which."""

import datetime as dt
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from torchhound.formats.bisector import is_bisection, read_bisection
from torchhound.formats.files import UnreadableError, json_documents, read_text, reading, yaml_document
from torchhound.formats.oneflow import is_speed_stats, read_speed_stats
from torchhound.formats.pytest_benchmark import is_pytest_benchmark, read_pytest_benchmark
from torchhound.formats.regression import is_regression, read_regression
from torchhound.formats.runs import Run
from torchhound.formats.torchbench import is_metrics, read_metrics
from torchhound.formats.v3 import read_v3, v3_records

_FOREIGN = (
    "it holds no result of a known kind: TorchBench's metrics, regression YAML or bisection JSON, "
    "pytest-benchmark's JSON, records of PyTorch's benchmark database v3, or OneFlow's Speed stats."
)


def read_runs(path: Path) -> list[Run]:
    """The file's runs, the control before its treatment where it holds both."""
    with reading(path):
        runs = _runs(read_text(path))
        if not any(run.measurements for run in runs):
            raise UnreadableError("it holds no measurement.")
    if len(runs) == 1 and not runs[0].time:
        return [replace(runs[0], time=_time_in_name(path))]
    return runs


def _runs(text: str) -> list[Run]:
    if not text.lstrip().startswith(("{", "[")):
        if is_regression(text):
            return read_regression(yaml_document(text))
        if is_speed_stats(text):
            return read_speed_stats(text)
        raise UnreadableError(_FOREIGN)
    documents = json_documents(text)
    if records := v3_records(documents):
        return read_v3(records)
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
    return runs


def _time_in_name(path: Path) -> dt.datetime | None:
    """TorchBench's `metrics-YYYYmmddHHMMSS.json` has no other."""
    if stamp := re.search(r"(?<!\d)20\d{12}(?!\d)", path.name):
        with suppress(ValueError):
            return dt.datetime.strptime(f"{stamp[0]}Z", "%Y%m%d%H%M%S%z")
    return None

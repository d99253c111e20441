"""Reads and writes TorchBench's metrics file, which each userbenchmark fills in differently."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from torchhound.base.models import Model
from torchhound.formats.torchbench_names import spell_name, split_name, variant_of
from torchhound.records.options import workload_options
from torchhound.records.runs import Measurement, ToolRun, facts, measurement, number, subject_with, text

# We export under this userbenchmark's name, because its detector accepts a failure in place of a number.
_EXPORT_NAME = "test_bench"

_SUBJECT = ("model", "distributed")
_COMMITS = ("git_commit_hash", "pytorch_git_version", "git_version")


class _MetricsFile(Model):
    name: str | None = None
    environ: dict[str, Any] | None = None
    args: dict[str, Any] | list[Any] | None = None
    metrics: dict[str, Any]


def is_metrics(document: Any) -> bool:
    return (
        isinstance(document, dict) and "metrics" in document and not {"name", "environ"}.isdisjoint(document)
    )


def read_metrics(document: Any) -> ToolRun:
    file = _MetricsFile.model_validate(document)
    name, environ = text(file.name), facts(file.environ or {})
    commits = [environ.pop(key) for key in _COMMITS if key in environ]
    version, device = environ.pop("pytorch_version", None), environ.pop("device", "")
    options = facts(file.args if isinstance(file.args, dict) else {})
    options = {key: value for key, value in options.items() if not key.endswith(("_dir", "_url"))}
    subject = " ".join(options[key] for key in _SUBJECT if key in options)
    others = {key: value for key, value in options.items() if key not in _SUBJECT}
    python = {key: value for key, value in environ.items() if key in ("python", "python_version")}
    return ToolRun(
        tool="torchbench",
        name=name,
        measurements=_measurements(name, file.metrics),
        version=None if version == "unknown" else version,
        commit=next((commit for commit in commits if "unknown" not in commit.lower()), None),
        device=device,
        subject=subject_with(subject, workload_options(others | python)),
        machine=facts({"device": device}),
        setup=environ | options,
    )


def metrics_document(run: ToolRun) -> dict[str, Any]:
    metrics = dict(metric_entry(run, each) for each in run.measurements)
    return {"name": benchmark_name(run), "environ": environ(run), "metrics": metrics}


def benchmark_name(run: ToolRun) -> str:
    return run.name if run.tool == "torchbench" and run.name else _EXPORT_NAME


def environ(run: ToolRun) -> dict[str, str]:
    commit = run.commit or "unknown"
    known = facts({"pytorch_version": run.version or "unknown", "device": run.device})
    return {"pytorch_git_version": commit, **known, "git_commit_hash": commit}


def metric_entry(run: ToolRun, each: Measurement) -> tuple[str, float | str]:
    """A measurement's name and value as TorchBench writes them."""
    name, scale = each.name, each.quantity.scale
    if run.tool != "torchbench":
        name = spell_name(each.case, each.quantity)
        scale = split_name(name)[1].scale if each.quantity.unit else 1
    value = number(each.value, 1 / scale)
    return name, (each.failure or "pass") if value is None else value


def _measurements(benchmark: str, metrics: Mapping[str, Any]) -> tuple[Measurement, ...]:
    found, spreads = {}, set()
    for name, written in metrics.items():
        case, quantity = split_name(name, benchmark)
        each = measurement(name, case, quantity, written, variant=variant_of(text(name), benchmark))
        stem, _, last = name.rpartition("_")
        stdev = f"{stem}_stdev" if f"{stem}_stdev" in metrics else f"{stem}_stddev"
        rounds = f"{stem}_iter_{last}s".replace("latencys", "latencies").lstrip("_")
        if last in ("median", "mean") and stdev in metrics:
            each = replace(each, deviation=number(metrics[stdev], each.quantity.scale))
            spreads.add(stdev)
        elif rounds in metrics:
            each = replace(each, deviation=measurement(rounds, case, quantity, metrics[rounds]).deviation)
            spreads.add(rounds)
        found[name] = each
    return tuple(each for name, each in found.items() if name not in spreads)

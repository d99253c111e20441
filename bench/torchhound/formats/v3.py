"""Records of PyTorch's benchmark database, version 3."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from torchhound.formats.quantities import quantity_of
from torchhound.formats.runs import Measurement, Run, facts, measurement, moment, text
from torchhound.models import Model

_QUALIFIERS = ("benchmark.mode", "benchmark.dtype", "model.backend", "benchmark.device")
_MACHINE = ("type", "cpu_info", "cpu_count", "gpu_info", "gpu_count")


class _Metric(Model):
    name: str
    benchmark_values: Any = None
    unit: str | None = None
    extra_info: dict[str, Any] | None = None


class _Record(Model):
    metric: _Metric
    benchmark: dict[str, Any] | None = None
    model: dict[str, Any] | None = None
    inputs: dict[str, Any] | None = None
    dependencies: dict[str, Any] | None = None
    runners: list[dict[str, Any]] | None = None
    head_sha: str | None = None
    timestamp: Any = None

    def fields(self) -> dict[str, str]:
        """All that can tell its workload from another's."""
        runner = {"type": self.runners[0].get("type")} if self.runners else None
        parts = {"benchmark": self.benchmark, "model": self.model, "inputs": self.inputs, "runner": runner}
        metric = {"name": self.metric.name, "extra_info": self.metric.extra_info}
        found = facts(dict(_flat({**parts, "metric": metric})))
        return {name: value for name, value in found.items() if name != "metric.benchmark_values"}


def v3_records(documents: Sequence[Any]) -> list[Any]:
    """An array, one object, or one of either a line. Those that hold only a job's metadata are left out."""
    found = (each for one in documents for each in (v3_records(one) if type(one) is list else [one]))
    return [each for each in found if isinstance(each, dict) and "metric" in each]


def read_v3(records: Sequence[Any]) -> list[Run]:
    """One run for each commit."""
    commits = defaultdict(list)
    for record in map(_Record.model_validate, records):
        commits[text(record.head_sha) or None].append(record)
    return [_run(commit, each) for commit, each in commits.items()]


def v3_document(run: Run) -> list[dict[str, Any]]:
    """The upload action adds the repository, branch, workflow and job."""
    shared = {"timestamp": run.time and int(run.time.timestamp()), "head_sha": run.commit}
    about = facts({"arch": run.device, "pytorch_version": run.version})
    return [
        {"schema_version": "v3", **{name: value for name, value in shared.items() if value}}
        | {"benchmark": {"name": run.name or run.tool, "extra_info": about}, "model": {"name": each.case}}
        | {"metric": _metric(each)}
        for each in run.measurements
    ]


def _metric(each: Measurement) -> dict[str, Any]:
    name = "accuracy" if each.metric == "output" else each.metric
    extra: dict[str, Any] = facts({"unit": each.quantity.unit})
    if each.value is None:  # the column holds only numbers, so PyTorch's own records put words here
        extra["benchmark_values"] = [each.failure or "pass"]
    return {"name": name, "benchmark_values": [] if each.value is None else [each.value], "extra_info": extra}


def _run(commit: str | None, records: Sequence[_Record]) -> Run:
    described = [(record, record.fields()) for record in records]
    shared = _shared([fields for _, fields in described])
    runner = (records[0].runners or [{}])[0]
    machine = facts({key: runner.get(key) for key in _MACHINE})
    dependencies = facts(dict(_flat(records[0].dependencies or {})))
    options = {name: value for name, value in shared.items() if not name.startswith(("metric.", "runner."))}
    device = options.get("benchmark.arch") or machine.get("gpu_info") or machine.get("type")
    return Run(
        tool="v3",
        name=", ".join(sorted({fields.get("benchmark.name", "") for _, fields in described} - {""})),
        measurements=tuple(_measurements(described)),
        version=options.pop("benchmark.pytorch_version", None),
        commit=commit,
        device=device or options.get("benchmark.device", ""),
        time=min(filter(None, (moment(record.timestamp) for record in records)), default=None),
        machine=machine,
        setup=options | dependencies,
    )


def _measurements(described: Sequence[tuple[_Record, dict[str, str]]]) -> Iterator[Measurement]:
    """Records that agree in every field are rounds of one measurement."""
    rounds: dict[str, list[Any]] = defaultdict(list)
    namesakes: dict[tuple[str, str], dict[str, dict[str, str]]] = defaultdict(dict)
    quantities = {}
    for record, fields in described:
        name = json.dumps(fields, sort_keys=True, ensure_ascii=False)
        rounds[name] += _values(record.metric)
        quantities[name] = quantity_of(
            record.metric.name, record.metric.unit or fields.get("metric.unit", "")
        )
        namesakes[_case(fields), quantities[name].metric][name] = fields
    for (case, _), group in namesakes.items():
        shared = _shared(list(group.values()))
        for name, fields in group.items():
            own = ", ".join(f"{key}={value}" for key, value in sorted(fields.items()) if key not in shared)
            yield measurement(name, f"{case} ({own})" if own else case, quantities[name], rounds[name])


def _case(fields: Mapping[str, str]) -> str:
    name = fields.get("model.name") or fields.get("benchmark.name", "benchmark")
    qualifiers = "-".join(fields[key] for key in _QUALIFIERS if key in fields)
    return f"{name}[{qualifiers}]" if qualifiers else name


def _values(metric: _Metric) -> list[Any]:
    values, words = metric.benchmark_values, (metric.extra_info or {}).get("benchmark_values")
    if values in (None, []):  # the database holds a list as text
        values = words.strip("[]'\"") if isinstance(words, str) else words
    return values if type(values) is list else [values]


def _shared(fields: Sequence[Mapping[str, str]]) -> dict[str, str]:
    return {key: value for key, value in fields[0].items() if all(each.get(key) == value for each in fields)}


def _flat(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in tree.items():
        if isinstance(value, dict):
            yield from _flat(value, prefix if name == "extra_info" else f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value

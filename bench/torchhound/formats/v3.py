"""Reads and writes records of PyTorch's benchmark database, version 3."""

import datetime as dt
import json
import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from torchhound.base.files import quote
from torchhound.base.models import Model
from torchhound.base.secret_names import is_secret
from torchhound.base.secrets import scrub
from torchhound.records.options import (
    flat,
    is_run_id,
    platform_of,
    unpacked,
    without_secrets,
    workload_options,
)
from torchhound.records.quantities import KNOWN, bare_name, quantity_of
from torchhound.records.runs import (
    Measurement,
    ToolRun,
    as_text,
    facts,
    measurement,
    number,
    parse_time,
    text,
)

log = logging.getLogger(__name__)

_QUALIFIERS = ("benchmark.mode", "benchmark.dtype", "model.backend", "benchmark.device")
# These name the suite, the case, the metric or the machine. The other fields are the case's options.
_NOT_OPTIONS = {
    *_QUALIFIERS,
    *("benchmark.name", "benchmark.arch", "model.name", "metric.name", "metric.unit", "runner.type"),
}
_MACHINE = ("type", "cpu_info", "cpu_count", "gpu_info", "gpu_count")
# Records that differ only in these are repeats: a metric has several spellings, and runners can be identical.
_NO_DIFFERENCE = ("metric.name", "metric.unit", "runner.name", "runner.avail_")


class _MetricRecord(Model):
    name: str
    benchmark_values: Any = None
    unit: str | None = None
    extra_info: dict[str, Any] | None = None


class _Record(Model):
    metric: _MetricRecord
    benchmark: dict[str, Any] | None = None
    model: dict[str, Any] | None = None
    inputs: dict[str, Any] | None = None
    dependencies: dict[str, Any] | None = None
    runners: list[dict[str, Any]] | None = None
    head_sha: str | None = None
    timestamp: Any = None

    def fields(self) -> dict[str, str]:
        """Every field that can distinguish its workload from another."""
        runner = {"type": self.runners[0].get("type")} if self.runners else None
        parts = {"benchmark": self.benchmark, "model": self.model, "inputs": self.inputs, "runner": runner}
        metric = {"name": self.metric.name, "extra_info": self.metric.extra_info}
        metric |= facts({"unit": self.metric.unit})
        found = as_text(dict(flat({**parts, "metric": metric})))
        return {name: value for name, value in found.items() if name != "metric.benchmark_values"}

    def surroundings(self) -> dict[str, str]:
        """Its runner and its dependencies."""
        return as_text(dict(flat({"runner": (self.runners or [{}])[0], "dependencies": self.dependencies})))


@dataclass(frozen=True)
class _ParsedRecord:
    record: _Record
    fields: dict[str, str]
    described: Measurement
    """The measurement without its value."""
    written: dict[str, str]
    """All its fields and surroundings. They may hold secrets."""

    @property
    def workload(self) -> tuple[object, ...]:
        each = self.described
        return each.suite, each.case, each.metric, each.variant, each.quantity.unit, each.device


def v3_records(documents: Sequence[Any]) -> list[Any]:
    """The records in an array, an object, or JSON Lines of either. Skips objects with only job metadata."""
    found = (each for one in documents for each in (v3_records(one) if type(one) is list else [one]))
    return [each for each in found if isinstance(each, dict) and "metric" in each]


def read_v3(records: Sequence[Any], pool_repeats: bool) -> list[ToolRun]:
    """One run for each commit. Without `pool_repeats`, a workload measured twice gives two runs."""
    read = [_parse(_Record.model_validate(each)) for each in records]
    _warn_of_pooling(read, are_details_kept=pool_repeats)
    times = defaultdict(set)
    for each in read:
        if each.described.time:
            times[_build(each), each.workload].add(each.described.time)
    repeats = {key: {time: n for n, time in enumerate(sorted(each))} for key, each in times.items()}
    runs = defaultdict(list)
    for each in read:
        time = each.described.time
        repeat = repeats[_build(each), each.workload][time] if time and not pool_repeats else None
        runs[_build(each), repeat].append(each)
    return [_run(each) for each in runs.values()]


def describe(fields: Mapping[str, str]) -> Measurement:
    """What a record with these fields measures."""
    fields = without_secrets(fields)
    name = fields.get("model.name") or fields.get("benchmark.name", "benchmark")
    qualifiers = "-".join(fields[key] for key in _QUALIFIERS if key in fields)
    short = f"{name}[{qualifiers}]" if qualifiers else name
    options = workload_options({key: value for key, value in fields.items() if key not in _NOT_OPTIONS})
    metric = fields.get("metric.name", "")
    quantity, bare = quantity_of(metric, fields.get("metric.unit", "")), bare_name(metric)
    return Measurement(
        json.dumps(fields, sort_keys=True, ensure_ascii=False),
        f"{short} ({options})" if options else short,
        quantity,
        short_case=short,
        variant=bare if bare.lower() in KNOWN and bare != quantity.metric else "",
        suite=fields.get("benchmark.name", ""),
    )


def device_of(fields: Mapping[str, str], gpu: str, *more: str | None) -> str:
    parts = fields.get("benchmark.arch"), gpu, fields.get("runner.type")
    known = dict.fromkeys(filter(None, parts)) or [fields.get("benchmark.device")]
    return ", ".join(filter(None, (*known, *more)))


def v3_document(run: ToolRun) -> list[dict[str, Any]]:
    """The run as records. PyTorch's upload action adds the repository, branch, workflow and job."""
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


def _parse(record: _Record) -> _ParsedRecord:
    written, surroundings = record.fields(), record.surroundings()
    fields, device = without_secrets(written), _device(written, without_secrets(surroundings))
    described = replace(describe(fields), device=device, time=parse_time(record.timestamp))
    return _ParsedRecord(record, fields, described, dict(unpacked(written | surroundings)))


def _device(written: Mapping[str, str], around: Mapping[str, str]) -> str:
    counts = ((around.get(f"runner.{kind.lower()}_count", "0"), kind) for kind in ("GPU", "CPU"))
    return device_of(
        without_secrets(written),
        around.get("runner.gpu_info", ""),
        around.get("runner.cpu_info"),
        *(f"{count} {kind}{'' if count == '1' else 's'}" for count, kind in counts if count != "0"),
        *platform_of(around),
    )


def _differences(read: Sequence[_ParsedRecord]) -> list[str]:
    """The names of the fields in which the records differ."""
    names = {name for each in read for name in each.written if not name.startswith(_NO_DIFFERENCE)}
    return sorted(name for name in names if len({each.written.get(name) for each in read}) > 1)


def _distinct_measurements(read: Sequence[_ParsedRecord]) -> Iterator[Measurement]:
    """Pools those records of one workload that differ only in when and where they ran."""
    names = [name for name in _differences(read) if not is_run_id(name)] if read[1:] else []
    rounds = defaultdict(list)
    for each in read:
        own = ((name, each.written[name]) for name in names if name in each.written)
        details = (f"{name}={scrub(value)}" for name, value in own if not is_secret(name, value))
        rounds[", ".join(details)].append(each)
    return (replace(_measurement(each), details=details) for details, each in rounds.items())


def _warn_of_pooling(read: Sequence[_ParsedRecord], are_details_kept: bool) -> None:
    """`compare` keeps records apart by their details, but an imported series has one point for each time."""
    groups = defaultdict(list)
    for each in read:
        groups[_build(each), each.described.time, each.workload].append(each)
    for group in groups.values():
        names = _differences(group) if group[1:] else []
        if names := [name for name in names if is_run_id(name) or not are_details_kept]:
            log.warning(
                "Records of %s have one commit and time, and differ only in %s. They count as repeats of one "
                "benchmark. If they are different benchmarks, give them different names.",
                quote(group[0].described.case),
                ", ".join(map(quote, names)),
            )
            return


def _build(each: _ParsedRecord) -> str | None:
    return text(each.record.head_sha) or each.fields.get("benchmark.pytorch_version")


def _run(read: Sequence[_ParsedRecord]) -> ToolRun:
    workloads = defaultdict(list)
    for each in read:
        workloads[each.workload].append(each)
    first, shared = read[0].record, _shared([each.fields for each in read])
    runner = (first.runners or [{}])[0]
    machine = facts({key: runner.get(key) for key in _MACHINE})
    options = {name: value for name, value in shared.items() if not name.startswith(("metric.", "runner."))}
    device = options.get("benchmark.arch") or machine.get("gpu_info") or machine.get("type")
    return ToolRun(
        tool="v3",
        name=", ".join(sorted({each.described.suite or "" for each in read} - {""})),
        measurements=tuple(one for each in workloads.values() for one in _distinct_measurements(each)),
        version=options.pop("benchmark.pytorch_version", None),
        commit=text(first.head_sha) or None,
        device=device or options.get("benchmark.device", ""),
        time=_earliest(read),
        machine=machine,
        setup=options | facts(dict(flat(first.dependencies or {}))),
    )


def _measurement(rounds: Sequence[_ParsedRecord]) -> Measurement:
    """Pools repeated records into one measurement, converting them to one unit."""
    first = min((each.described for each in rounds), key=lambda each: each.name)
    values = []
    for each in rounds:
        scale = each.described.quantity.scale / first.quantity.scale
        for written in _values(each.record.metric):
            is_converted = scale != 1 and (number(written) or 0) > 0
            values.append(number(written, scale) if is_converted else written)
    found = measurement(first.name, first.case, first.quantity, values)
    outcome = {name: getattr(found, name) for name in ("quantity", "value", "failure", "deviation")}
    return replace(first, time=_earliest(rounds), **outcome)


def _earliest(read: Sequence[_ParsedRecord]) -> dt.datetime | None:
    return min(filter(None, (each.described.time for each in read)), default=None)


def _values(metric: _MetricRecord) -> list[Any]:
    values, words = metric.benchmark_values, (metric.extra_info or {}).get("benchmark_values")
    if values in (None, []):  # the database holds a list as text
        values = words.strip("[]'\"") if isinstance(words, str) else words
    return values if type(values) is list else [values]


def _shared(fields: Sequence[Mapping[str, str]]) -> dict[str, str]:
    return {key: value for key, value in fields[0].items() if all(each.get(key) == value for each in fields)}

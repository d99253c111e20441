"""Parses TorchBench's metric names, which alone give the case, the metric and the unit of a number."""

import re
from dataclasses import replace
from functools import lru_cache

from torchhound.records.quantities import KNOWN, Quantity, quantity_of, without_unit
from torchhound.records.units import parse_unit

_SUFFIXES = (*KNOWN, "accuracy", "speedup", "compression_ratio", "compile_time", "maxdelta")
_CASE_AND_METRIC = (
    re.compile(r"(?P<case>.+), metric=(?P<metric>.+)"),
    re.compile(r"(?P<metric>compile_time), (?P<case>.+)"),
    re.compile(r"(?P<case>tritonbench_[^\[]*\[.*)-(?P<metric>\w+)(?P<closing>\])"),
    re.compile(r"(?P<case>tritonbench_.*\])[-_](?P<metric>.+)"),
    re.compile(r"(?P<case>.+\.bs_\w+(?:\.\w+)*)\.(?P<metric>\w+)"),
    re.compile(rf"(?P<case>.+?)[-_.](?P<metric>{'|'.join(_SUFFIXES)})"),
)
_RANK = re.compile(r"(\d+-\w+)_(?:median|mean)")
_INSTRUCTION_COUNT = re.compile(r"(.+)_(count|t)_([a-z0-9]+)")
_CASE_IN_SECONDS = re.compile(r"test_(?:train|eval)\[.*\]|[^,=]+, [^,=]+, (?:cpu|cuda|mps|xpu)[^,]*, .*")
_ONLY_TIMES = ("functorch", "nvfuser", "optim")
_IN_SECONDS = ("optim", "release-test")
_LONGEST = 1000  # the patterns take quadratic time
_USUAL = {"host_memory": "cmem", "device_memory": "gmem"}
_USUAL_IN_CONFIGS = {
    "latency": "latencies",
    "throughput": "throughputs",
    "host_memory": "cpu_peak_mem",
    "device_memory": "gpu_peak_mem",
}
_EXPORT_SUFFIXES = {
    ("latency", "s"): "latency",
    ("throughput", "items/s"): "throughput",
    ("host_memory", "B"): "cmem",
    ("device_memory", "B"): "gmem",
    ("output", ""): "accuracy",
}


@lru_cache(maxsize=1 << 16)
def split_name(name: str, producer: str = "") -> tuple[str, Quantity]:
    """The case and the quantity that a name stands for. `producer` is the userbenchmark that wrote it."""
    unit = "s" if producer in _IN_SECONDS or name.startswith("compile_time, ") else "ms"
    if name in KNOWN:
        return producer or name, quantity_of(name, time_unit=unit)
    if rank := _RANK.fullmatch(name):
        return rank[1], quantity_of("latency", unit)
    if len(name) <= _LONGEST:
        if producer == "instruction-count" and (parts := _INSTRUCTION_COUNT.fullmatch(name)):
            metric, unit = ("instructions", "") if parts[2] == "count" else ("latency", "s")
            is_median = parts[3] == "median"
            found = Quantity(metric if is_median else f"{metric}_{parts[3]}", unit)
            return parts[1], replace(found, zero_fails=is_median and unit == "s")
        if parts := next(filter(None, (each.fullmatch(name) for each in _CASE_AND_METRIC)), None):
            case = parts["case"] + parts.groupdict().get("closing", "")
            return case, quantity_of(parts["metric"], time_unit=unit)
        if _CASE_IN_SECONDS.fullmatch(name):
            return name, quantity_of("latency", "s")
    if producer in _ONLY_TIMES and not (len(name) <= _LONGEST and quantity_of(name).unit):
        return name, quantity_of("latency", unit)
    guess = quantity_of(name, time_unit=unit)
    metric = "latency" if guess.unit == "s" else "score" if name.endswith("score") else "value"
    return name, replace(guess, metric=metric, is_guess=guess.is_guess and not re.match(r"v\d_score", name))


@lru_cache(maxsize=1 << 16)
def variant_of(name: str, producer: str) -> str:
    """The name without its unit, unless that is its producer's usual spelling of its case and metric."""
    case, quantity = split_name(name, producer)
    if producer in ("triton", "instruction-count") or name == case or name.startswith("compile_time, "):
        return ""
    if _RANK.fullmatch(name):
        return "" if name.endswith("median") == case.endswith("latency") else name
    name = without_unit(name) if quantity.unit else name
    is_config = "=" in case
    word = (_USUAL_IN_CONFIGS if is_config else _USUAL).get(quantity.metric, quantity.metric)
    joint = ", metric=" if is_config else "-" if producer in ("release-test", "cuda-compare") else "_"
    return "" if name in (word, f"{case}{joint}{word}") else name


def spell_name(case: str, quantity: Quantity) -> str:
    """The inverse of `split_name`."""
    if suffix := _EXPORT_SUFFIXES.get((quantity.metric, quantity.unit)):
        return f"{case}_{suffix}"
    compound = f"({quantity.unit})" if parse_unit(quantity.unit) else ""
    unit = {"s": "_ms", "B": "_bytes"}.get(quantity.unit, compound)
    return f"{case}, metric={quantity.metric}{unit}"

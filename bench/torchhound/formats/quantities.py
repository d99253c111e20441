"""What another tool's name for a metric says of its unit and its better direction."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Quantity:
    metric: str
    unit: str = ""
    scale: float = 1
    """Times the file's number gives `unit`."""
    higher_is_better: bool | None = False
    """None where the name does not say."""


_UNITS = {
    **dict.fromkeys(("s", "sec", "secs", "seconds"), ("s", 1.0)),
    **dict.fromkeys(("ms", "msec", "milliseconds"), ("s", 1e-3)),
    **dict.fromkeys(("us", "µs", "usec", "microseconds"), ("s", 1e-6)),
    **dict.fromkeys(("ns", "nanoseconds"), ("s", 1e-9)),
    **dict.fromkeys(("b", "bytes"), ("B", 1.0)),
    **dict.fromkeys(("kb", "kib"), ("B", 2.0**10)),
    **dict.fromkeys(("mb", "mib"), ("B", 2.0**20)),
    **dict.fromkeys(("gb", "gib"), ("B", 2.0**30)),
}
# Our name for a metric, with the unit that its producers use where they state none.
KNOWN: dict[str, tuple[str, tuple[str, float] | None]] = {
    **dict.fromkeys(("latency", "median_latency", "avg_inference_latency"), ("latency", None)),
    **dict.fromkeys(("latencies", "abs_latency"), ("latency", _UNITS["ms"])),
    **dict.fromkeys(("cmem", "cpu_peak_mem"), ("host_memory", _UNITS["gib"])),
    **dict.fromkeys(("gmem", "gpu_peak_mem"), ("device_memory", _UNITS["gib"])),
    **dict.fromkeys(("throughput", "throughputs"), ("throughput", ("items/s", 1))),
    "cpu_memory": ("host_memory", _UNITS["mib"]),
    "gpu_memory": ("device_memory", _UNITS["mib"]),
    "compilation_latency": ("compilation_latency", _UNITS["s"]),
    "pt2_compilation_time": ("pt2_compilation_time", _UNITS["s"]),
    "eager_peak_mem": ("eager_peak_mem", ("B", 1e9)),
    "dynamo_peak_mem": ("dynamo_peak_mem", ("B", 1e9)),
    "gbps": ("gbps", ("GB/s", 1)),
    "tflops": ("tflops", ("TFLOP/s", 1)),
}
_TIMES = "latency latencies time walltime duration ttfb ttft tpot itl"
_COSTS = (
    "mem memory cmem gmem footprint size count instruction instructions breaks "
    "overhead loss perplexity error maxdelta"
)
_GAINS = (
    "throughput throughputs goodput speedup speed score bandwidth gbps flops gflops tflops qps fps tps ips "
    "accuracy pass passrate utilization mfu efficiency compression coverage roofline"
)
_DIRECTIONS = dict.fromkeys(f"{_TIMES} {_COSTS}".split(), False) | dict.fromkeys(_GAINS.split(), True)
_RATE = re.compile(r"(?:/|(?<![a-z])per[_ -]?)(?:s|sec|second)(?![a-z])")
_STATED = re.compile(rf"(?:[_ -]in)?(?:[_ -]({'|'.join(_UNITS)})| ?\(({'|'.join(_UNITS)})\))(?=$|\()", re.I)


def quantity_of(name: str, unit: str = "", time_unit: str = "") -> Quantity:
    """`unit` is one that the file states beside the name. `time_unit` is its producer's habit."""
    words = [word for word in re.findall("[a-z0-9]+", name.lower()) if word in _DIRECTIONS]
    if _RATE.search(f"{name} {unit}".lower()):
        return Quantity(name, "items/s" if name == "throughput" else "", higher_is_better=True)
    bare = name
    # A model's size is one letter too, as in `efficientnet_v2_s`.
    if (stated := _STATED.search(name)) and (words or len(stated[1] or "") != 1):
        bare, unit = name[: stated.start()] + name[stated.end() :], unit or stated[1] or stated[2]
    metric, usual = KNOWN.get(bare.lower(), (bare or name, None))
    is_time = bool(words) and words[-1] in _TIMES.split()
    ours, scale = _UNITS.get(unit.lower()) or usual or _UNITS.get(time_unit if is_time else "", ("", 1))
    direction = False if ours in ("s", "B") else _DIRECTIONS[words[-1]] if words else None
    return Quantity(metric, ours, scale, direction)

"""Infers a metric's unit, and whether higher is better, from the name and unit in another tool's file."""

import re
from dataclasses import dataclass

from torchhound.records.units import SIMPLE, Unit, parse_unit


@dataclass(frozen=True)
class Quantity:
    metric: str
    unit: str = ""
    scale: float = 1
    """Multiply the file's number by this to get a value in `unit`."""
    higher_is_better: bool | None = False
    """None if neither the name nor the unit shows it."""
    is_guess: bool = False
    """The direction comes from an ambiguous word, such as `score`."""
    zero_fails: bool = False
    """It is a time, a size or a rate, which is 0 only where the run failed."""


# Our name for a metric, with the unit that its producers use where they state none.
KNOWN: dict[str, tuple[str, Unit | None]] = {
    **dict.fromkeys(("latency", "median_latency", "avg_inference_latency"), ("latency", None)),
    **dict.fromkeys(("latencies", "abs_latency"), ("latency", SIMPLE["ms"])),
    **dict.fromkeys(("cmem", "cpu_peak_mem"), ("host_memory", SIMPLE["gib"])),
    **dict.fromkeys(("gmem", "gpu_peak_mem"), ("device_memory", SIMPLE["gib"])),
    **dict.fromkeys(("throughput", "throughputs"), ("throughput", Unit("items/s", 1, True))),
    "cpu_memory": ("host_memory", SIMPLE["mib"]),
    "gpu_memory": ("device_memory", SIMPLE["mib"]),
    "compilation_latency": ("compilation_latency", SIMPLE["s"]),
    "pt2_compilation_time": ("pt2_compilation_time", SIMPLE["s"]),
    "eager_peak_mem": ("eager_peak_mem", Unit("B", 1e9)),
    "dynamo_peak_mem": ("dynamo_peak_mem", Unit("B", 1e9)),
    "gbps": ("gbps", Unit("GB/s", 1, True)),
    "tflops": ("tflops", Unit("TFLOP/s", 1, True)),
}
_TIMES = {"latency", "latencies", "time", "walltime", "duration", "ttfb", "ttft", "tpot", "itl"}
_SIZES = {"mem", "memory", "cmem", "gmem", "footprint", "size"}
_RATES = {
    "throughput",
    "throughputs",
    "goodput",
    "bandwidth",
    "gbps",
    "gflops",
    "tflops",
    "qps",
    "fps",
    "tps",
    "ips",
}
_COSTS = "count instruction instructions breaks overhead loss perplexity error maxdelta"
_GAINS = (
    "speedup speed score flops accuracy pass passrate utilization mfu "
    "efficiency compression coverage roofline"
)
_DIRECTIONS = {
    **dict.fromkeys((*_TIMES, *_SIZES, *_COSTS.split()), False),
    **dict.fromkeys((*_RATES, *_GAINS.split()), True),
}
# A score can be a time, a speed can be in ms per token, and a count can be of work done.
_VAGUE = {"score", "speed", "count", "size", "flops", "pass", "utilization", "compression", "coverage"}
# These also name other things, as in `onnx_runtime_speedup`, so they count only at the end of a name.
_LAST_COST = re.compile(
    r"(?!up|down|idle)[a-z]*time|elapsed|timing|wall|wallclock|(?:max)?rss|v?ram|heap|cycles"
)
_STATISTIC = re.compile(r"avg|average|mean|median|min|max|peak|total|used|usage|p?\d+|s|b")
_NEVER_ZERO = re.compile(r"[sJ](?:/.*)?|B|.*(?:cycles|ticks)(?:/.*)?")
_DIFFERENCES = {"delta", "diff", "growth", "increase", "leak", "leaked", "overhead"}
_NO_UNIT = {"", "-", "1", "x", "ratio", "count", "score", "none", "n/a"}

_ANY_SIMPLE = "|".join(SIMPLE)
_IN_BRACKETS = re.compile(r"(?:[_ -]in)?[_ ]?[(\[](?P<unit>(?!min\b)[^()\[\]]{1,40})[)\]](?=$|\()")
_SUFFIX = re.compile(
    r"(?:(?:[_ -]in)?[_ -]|^(?=.*(?:/|per)))"
    rf"(?P<unit>(?:{_ANY_SIMPLE})(?:(?:/|[_ -]per[_ -])[a-z]+)?)(?=$|\()",
    re.I,
)
_PER_SECOND = re.compile(r"(?<![a-z])([kmgt]i?b|bytes|tok|tokens|req|samples|images|items|ops|it)_s$", re.I)
_RATE = re.compile(r"(?:/|(?<![a-z])per[_ -]?)(?:ms|s|sec|second|min|minute|hour)(?![a-z])")


def quantity_of(name: str, unit: str = "", time_unit: str = "") -> Quantity:
    """`unit` is one that the file states beside the name. `time_unit` is the tool's default for times."""
    every_word = re.findall("[a-z0-9]+", re.sub("(?<=[a-z])(?=[A-Z][a-z]|RSS)", " ", name).lower())
    words = _known_words(name)
    last = words[-1] if words else ""
    bare, named = _without_unit(name, is_a_measure=bool(words))
    metric, usual = KNOWN.get(bare.lower(), (bare or name, None))
    default = SIMPLE.get(time_unit) if last in _TIMES else None
    last = last or _last_word(bare)
    unknown = None if unit.strip().lower() in _NO_UNIT else Unit(unit.strip(), 1, None)
    found = parse_unit(unit) or named or unknown or usual or default or Unit("", 1, None)
    if found.higher_is_better is not None:
        direction: bool | None = found.higher_is_better
        is_guess = found.is_guess and last not in _RATES
        zero_fails = bool(_NEVER_ZERO.fullmatch(found.name)) or found.higher_is_better
    else:
        direction = _DIRECTIONS.get(last)
        is_guess = last in _VAGUE and "instruction" not in words and "compression_ratio" not in name
        zero_fails = found.name not in ("%", "percent") and last in _TIMES | _SIZES | _RATES
    # A model that runs on the CPU does use no device memory.
    can_be_zero = metric == "device_memory" or not _DIFFERENCES.isdisjoint(every_word)
    return Quantity(metric, found.name, found.scale, direction, is_guess, zero_fails and not can_be_zero)


def bare_name(name: str) -> str:
    """A metric's name without the unit that it holds."""
    return _without_unit(name, is_a_measure=True)[0]


def without_unit(name: str) -> str:
    """Like `bare_name`, for a name that may be a model's, such as `efficientnet_v2_s`."""
    return _without_unit(name, is_a_measure=bool(_known_words(name)))[0]


def usual_unit(metric: str) -> str:
    """The unit that a series' name leaves out, because it is the usual one for the metric."""
    words = _known_words(metric)
    is_memory = bool(words) and words[-1] in _SIZES - {"size"}
    return quantity_of(metric, time_unit="s").unit or ("B" if is_memory else "")


def _known_words(name: str) -> list[str]:
    return [word for word in re.findall("[a-z0-9]+", name.lower()) if word in _DIRECTIONS]


def _last_word(name: str) -> str:
    """The known word that stands for the end of a name such as `inferenceTime` or `peak_rss`."""
    words = re.findall("[a-z0-9]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())
    last = next((word for word in reversed(words) if not _STATISTIC.fullmatch(word)), "")
    return last if last in _DIRECTIONS else "time" if _LAST_COST.fullmatch(last) else ""


def _without_unit(name: str, is_a_measure: bool) -> tuple[str, Unit | None]:
    if len(name) > 1000:  # the patterns take quadratic time
        return name, None
    if (stated := _IN_BRACKETS.search(name)) and (unit := parse_unit(stated["unit"])):
        return name[: stated.start()] + name[stated.end() :], unit
    spelled = _PER_SECOND.sub(r"\1/s", name)
    stated = _SUFFIX.search(spelled)
    # A model's size is one letter too, as in `efficientnet_v2_s`.
    if stated and (is_a_measure or len(stated["unit"]) > 1):
        bare = spelled[: stated.start()] + spelled[stated.end() :]
        if not re.search(r"(?i)(?<![a-z])per$", bare):
            return bare, parse_unit(stated["unit"])
    if rate := _RATE.search(spelled.lower()):
        counted = parse_unit(f"{re.split('[^a-z]+', spelled[: rate.start()].lower().strip('_ -'))[-1]}/s")
        return name, counted._replace(name="", scale=1) if counted else Unit("", 1, None)
    return name, None

"""The metrics that are judged, and the policy that they are judged by.

The settings import this module, so it needs only the standard library.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Literal

from torchhound.records.results import Case

KIB, MIB = 1 << 10, 1 << 20


@dataclass(frozen=True)
class Metric:
    name: str
    unit: str
    higher_is_better: bool
    floor: float
    """The smallest change worth a signal, as a fraction."""
    tolerance: float
    """The largest change that `unchanged` may hide, as a fraction."""
    least: float
    """The smallest change worth a signal, in `unit`."""
    kind: Literal["time", "memory"]
    backs: str | None = None
    """For a secondary metric: the main metric whose blind spot it covers."""
    weight: float = 1.0
    """How much of a test it counts as. Secondary metrics take their weights from the memory metrics'."""


METRICS: Mapping[str, Metric] = {
    metric.name: metric
    for metric in (
        Metric("latency", "s", False, floor=0.02, tolerance=0.05, least=0, kind="time"),
        Metric("throughput", "items/s", True, floor=0.02, tolerance=0.05, least=0, kind="time"),
        Metric("host_memory", "B", False, 0.05, 0.10, least=4 * MIB, kind="memory", weight=0.6),
        Metric("device_memory", "B", False, 0.05, 0.10, least=4 * MIB, kind="memory", weight=0.9),
        Metric("mean_latency", "s", False, 0.05, 0.10, 0, "time", backs="latency", weight=0.1),
        Metric("first_call", "s", False, 0.20, 0.50, 0.005, "time", backs="latency", weight=0.1),
        Metric("page_faults", "faults", False, 0.20, 0.50, 0, "time", backs="latency", weight=0.1),
        Metric("memory_growth", "B", False, 0.20, 0.50, KIB, "memory", backs="host_memory", weight=0.1),
        Metric("device_memory_growth", "B", False, 0.20, 0.50, KIB, "memory", "device_memory", weight=0.1),
    )
}


def time_metric(case: Case) -> Metric:
    return METRICS["throughput" if case.items else "latency"]


def main_metric(case: Case, metric: Metric) -> Metric:
    """The metric that a secondary one backs in this case. A main metric is its own."""
    return time_metric(case) if metric.backs == "latency" else METRICS[metric.backs or metric.name]


def case_weight(device: str) -> int:
    """The weights of the metrics that a case has on this kind of device add up to this."""
    return 2 if device == "cpu" else 3


def matches(name: str, pattern: str) -> bool:
    """`*` and `?` are wild. Brackets are text, as in `test_eval[resnet50-*]`."""
    return fnmatchcase(name, pattern.replace("[", "[[]"))


@dataclass(frozen=True)
class Limit:
    """Overrides the floor, tolerance or gates of the cases and metrics that match, by name or by pattern."""

    case: str = "*"
    metric: str = "*"
    floor: float | None = None
    tolerance: float | None = None
    least_ratio: float | None = None
    greatest_seconds: float | None = None
    """0 takes a gate away."""

    def __post_init__(self) -> None:
        if not any(matches(name, self.metric) for name in METRICS):
            raise ValueError(f"no metric matches {self.metric!r}; the metrics are {', '.join(METRICS)}")
        if self.floor is not None and not 0 <= self.floor < math.inf:
            raise ValueError(f"a floor is a fraction of 0 or more, such as 0.02, not {self.floor}")
        if self.tolerance is not None and not 0 < self.tolerance < math.inf:
            raise ValueError(f"a tolerance is a fraction over 0, such as 0.05, not {self.tolerance}")
        for gate in (self.least_ratio, self.greatest_seconds):
            if gate is not None and not 0 <= gate < math.inf:
                raise ValueError(f"a gate is a number over 0, or 0 for none, not {gate}")


@dataclass(frozen=True)
class WatchedSeries:
    """A series of an open incident. It gets a verdict even when nothing has changed."""

    case: str
    metric: str
    pairs: int = 0
    """After a failure or a wrong output: the clean pairs that it takes to show that the problem is gone."""


@dataclass(frozen=True)
class Policy:
    tests: int = 1
    """The sum of the weights of the whole run's (case, measured metric) tests, over all its shards."""
    false_discovery_rate: float = 0.01
    min_pairs: int = 6
    max_pairs: int = 60
    limits: tuple[Limit, ...] = ()
    watched: tuple[WatchedSeries, ...] = ()

    def __post_init__(self) -> None:
        if not 0 < self.false_discovery_rate < 1:
            raise ValueError(f"false_discovery_rate must be between 0 and 1, not {self.false_discovery_rate}")
        if self.min_pairs < 2:
            raise ValueError(f"min_pairs must be 2 or more, not {self.min_pairs}: one pair shows no noise")
        if self.max_pairs < self.min_pairs:
            raise ValueError(f"max_pairs ({self.max_pairs}) is under min_pairs ({self.min_pairs})")

    def floor_and_tolerance(self, case: Case, metric: Metric) -> tuple[float, float]:
        """The last matching limit wins, then the case's own options, then the metric's defaults.

        A secondary metric is noisier than its main one. Unless a limit names it, it keeps the wider of its
        own defaults and the main metric's limits.
        """
        floor, tolerance = metric.floor, metric.tolerance
        if metric.backs:
            main_floor, main_tolerance = self.floor_and_tolerance(case, main_metric(case, metric))
            floor, tolerance = max(floor, main_floor), max(tolerance, main_tolerance)
        floor, tolerance = case.floor.get(metric.name, floor), case.tolerance.get(metric.name, tolerance)
        for limit in self.limits:
            is_named = matches(metric.name, limit.metric) and not (metric.backs and limit.metric == "*")
            if is_named and matches(case.name, limit.case):
                floor = floor if limit.floor is None else limit.floor
                tolerance = tolerance if limit.tolerance is None else limit.tolerance
        return floor, max(floor, tolerance)

    def is_watched(self, case: Case, metric: str) -> bool:
        return any((each.case, each.metric) == (case.name, metric) for each in self.watched)

    def clean_pairs_wanted(self, case: Case) -> int:
        return max((each.pairs for each in self.watched if each.case == case.name), default=0)

    def gates(self, case: Case) -> tuple[float | None, float | None]:
        """The least ratio and the greatest seconds: of the last matching limit, or else the case's own."""
        ratio, seconds = case.least_ratio, case.greatest_seconds
        for limit in self.limits:
            if matches(case.name, limit.case) and matches(time_metric(case).name, limit.metric):
                ratio = ratio if limit.least_ratio is None else limit.least_ratio
                seconds = seconds if limit.greatest_seconds is None else limit.greatest_seconds
        return ratio or None, seconds or None

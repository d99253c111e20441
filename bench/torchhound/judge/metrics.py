"""The metrics that are judged, and the policy that they are judged by.

The settings import this module, so it needs only the standard library.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Literal

from torchhound.measure.results import Case

MIB = 1 << 20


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


METRICS: Mapping[str, Metric] = {
    metric.name: metric
    for metric in (
        Metric("latency", "s", False, floor=0.02, tolerance=0.05, least=0, kind="time"),
        Metric("throughput", "items/s", True, floor=0.02, tolerance=0.05, least=0, kind="time"),
        Metric("host_memory", "B", False, floor=0.05, tolerance=0.10, least=4 * MIB, kind="memory"),
        Metric("device_memory", "B", False, floor=0.05, tolerance=0.10, least=4 * MIB, kind="memory"),
    )
}


def time_metric(case: Case) -> Metric:
    return METRICS["throughput" if case.items else "latency"]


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
class Policy:
    tests: int = 1
    """The number of (case, measured metric) tests in the whole run, over all its shards."""
    false_discovery_rate: float = 0.01
    min_pairs: int = 6
    max_pairs: int = 60
    limits: tuple[Limit, ...] = ()

    def __post_init__(self) -> None:
        if not 0 < self.false_discovery_rate < 1:
            raise ValueError(f"false_discovery_rate must be between 0 and 1, not {self.false_discovery_rate}")
        if self.min_pairs < 2:
            raise ValueError(f"min_pairs must be 2 or more, not {self.min_pairs}: one pair shows no noise")
        if self.max_pairs < self.min_pairs:
            raise ValueError(f"max_pairs ({self.max_pairs}) is under min_pairs ({self.min_pairs})")

    def floor_and_tolerance(self, case: Case, metric: Metric) -> tuple[float, float]:
        """The last matching limit wins, then the case's own options, then the metric's defaults."""
        floor = case.floor.get(metric.name, metric.floor)
        tolerance = case.tolerance.get(metric.name, metric.tolerance)
        for limit in self.limits:
            if matches(case.name, limit.case) and matches(metric.name, limit.metric):
                floor = floor if limit.floor is None else limit.floor
                tolerance = tolerance if limit.tolerance is None else limit.tolerance
        return floor, max(floor, tolerance)

    def gates(self, case: Case) -> tuple[float | None, float | None]:
        """The least ratio and the greatest seconds: of the last matching limit, or else the case's own."""
        ratio, seconds = case.least_ratio, case.greatest_seconds
        for limit in self.limits:
            if matches(case.name, limit.case) and matches(time_metric(case).name, limit.metric):
                ratio = ratio if limit.least_ratio is None else limit.least_ratio
                seconds = seconds if limit.greatest_seconds is None else limit.greatest_seconds
        return ratio or None, seconds or None

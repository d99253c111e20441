"""The self-check: what comparing a build with itself says about a machine."""

import statistics
from collections.abc import Iterable
from dataclasses import dataclass

from torchhound.judge.incidents import Row

_FALSE = ("regressed", "improved", "broken", "fixed")


@dataclass(frozen=True)
class SelfCheck:
    tests: int
    false_alarms: int
    detectable: float | None
    """The smallest change in time that the median case would have shown, as a fraction."""


def self_check(rows: Iterable[Row]) -> SelfCheck:
    verdicts = [row.verdict for row in rows if row.role == "self_check"]
    sizes = [verdict.detectable for verdict in verdicts if verdict.kind == "time" and verdict.detectable]
    return SelfCheck(
        tests=len(verdicts),
        false_alarms=sum(verdict.verdict in _FALSE for verdict in verdicts),
        detectable=statistics.median(sizes) if sizes else None,
    )

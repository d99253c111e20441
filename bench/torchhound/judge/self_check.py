"""The self-check tests a machine by comparing a build with itself. Any difference is a false alarm."""

import datetime as dt
import statistics
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from torchhound.judge.rows import Row

_FALSE_ALARMS = ("regressed", "improved", "broken", "fixed")
SELF_CHECK_WINDOW = dt.timedelta(days=7)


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
        false_alarms=sum(verdict.verdict in _FALSE_ALARMS for verdict in verdicts),
        detectable=statistics.median(sizes) if sizes else None,
    )


def unfit_nodes(rows: Iterable[Row], night: dt.date) -> list[str]:
    """The hosts that failed a self-check on this night, or on two of the seven before, worst first."""
    failures = defaultdict(set)
    for row in rows:
        is_recent = night - SELF_CHECK_WINDOW <= row.night <= night
        if is_recent and row.role == "self_check" and row.verdict.verdict in _FALSE_ALARMS:
            failures[row.host].add(row.night)
    unfit = {host: nights for host, nights in failures.items() if night in nights or len(nights) > 1}
    return sorted(unfit, key=lambda host: (night not in unfit[host], -len(unfit[host]), host))

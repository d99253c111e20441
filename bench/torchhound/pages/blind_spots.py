"""Finds the series that keep getting no conclusive verdict, and the cases that take the most device time."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
from pyarrow.compute import field

from torchhound.judge.table import IS_CHECK, distinct, is_among, tuples
from torchhound.judge.verdicts import Verdict
from torchhound.nights.status import UNDECIDED
from torchhound.pages.runs import RunView

_UNDECIDED_NIGHTS = 3
_COSTED_NIGHTS = 7
_COSTLIEST = 5
_IS_UNDECIDED = field("verdict").isin(UNDECIDED)


@dataclass(frozen=True)
class Undecided:
    verdict: Verdict
    """The newest verdict of the series."""
    nights: int


@dataclass(frozen=True)
class CaseCost:
    case: str
    seconds: float
    """The mean over the recent nights."""
    share: float


def undecided(judged: Sequence[RunView]) -> list[Undecided]:
    """The series of the newest run that have had no conclusive verdict for some nights, the longest first."""
    streaks: dict[tuple[str, ...], int] = {}
    continuing = None
    for nights, run in enumerate(reversed(judged), 1):
        continuing = _undecided_series(run) if continuing is None else continuing & _undecided_series(run)
        if not continuing:
            break
        streaks |= dict.fromkeys(continuing, nights)
    newest: dict[tuple[str, ...], Verdict] = {
        (row.verdict.case, row.verdict.metric): row.verdict
        for run in judged[-1:]
        for row in run.rows(~IS_CHECK & _IS_UNDECIDED)
    }
    long = (Undecided(newest[key], count) for key, count in streaks.items() if count >= _UNDECIDED_NIGHTS)
    return sorted(long, key=lambda streak: (-streak.nights, streak.verdict.case, streak.verdict.metric))


def _undecided_series(run: RunView) -> set[tuple[str, ...]]:
    series = distinct(run.verdicts, "case", "metric", where=~IS_CHECK & _IS_UNDECIDED)
    of_cases = is_among("case", (case for case, _ in series))
    return series - distinct(run.verdicts, "case", "metric", where=of_cases & ~IS_CHECK & ~_IS_UNDECIDED)


def costliest(judged: Sequence[RunView]) -> list[CaseCost]:
    if not (recent := judged[-_COSTED_NIGHTS:]):
        return []
    # Each metric's row repeats the seconds of its case.
    rows = pa.concat_tables(run.verdicts for run in recent).filter(field("seconds") > 0)
    spent = rows.group_by(["case", "night", "role", "control_date"]).aggregate([("seconds", "max")])
    by_case = dict(
        tuples(spent.group_by("case").aggregate([("seconds_max", "sum")]), "case", "seconds_max_sum")
    )
    total = sum(by_case.values())
    worst = sorted(by_case, key=lambda case: (-by_case[case], case))[:_COSTLIEST]
    return [CaseCost(case, by_case[case] / len(recent), by_case[case] / total) for case in worst]

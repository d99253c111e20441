"""What the overview says of a target's blind spots, and of the cases that take the most device time."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
from pyarrow.compute import field

from torchhound.judge.table import tuples
from torchhound.nights.undecided import Streak, read_streaks
from torchhound.pages.runs import RunView
from torchhound.store.snapshot import Snapshot

_UNDECIDED_NIGHTS = 3
_COSTED_NIGHTS = 7
_COSTLIEST = 5


@dataclass(frozen=True)
class CaseCost:
    case: str
    seconds: float
    """The mean over the recent nights."""
    share: float


def undecided(snapshot: Snapshot, target: str, newest: dt.date | None) -> list[Streak]:
    """The series that have had no conclusive verdict for several nights, the longest first."""
    streaks = read_streaks(snapshot, target, newest) if newest else ()
    return [each for each in streaks if each.nights >= _UNDECIDED_NIGHTS]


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

"""What the nights do not see, and where their device time goes."""

import datetime as dt
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from torchhound.judge.verdicts import Verdict
from torchhound.pages.runs import Run, is_conclusive

_UNDECIDED_NIGHTS = 3
_COSTED_NIGHTS = 7
_COSTLIEST = 5


@dataclass(frozen=True)
class Undecided:
    verdict: Verdict
    """The newest."""
    nights: int
    since: dt.date


@dataclass(frozen=True)
class Cost:
    case: str
    seconds: float
    """On an average night."""
    share: float


def undecided(judged: Sequence[Run]) -> list[Undecided]:
    """The series of the newest run that have had no conclusive verdict for some nights, the longest first."""
    streaks: dict[tuple[str, str], Undecided] = {}
    for run in judged:
        decided = {
            (row.verdict.case, row.verdict.metric) for row in run.measured if is_conclusive(row.verdict)
        }
        earlier, streaks = streaks, {}
        for verdict in (row.verdict for row in run.measured):
            if (series := (verdict.case, verdict.metric)) not in decided:
                before = earlier.get(series, Undecided(verdict, 0, run.night))
                streaks[series] = Undecided(verdict, before.nights + 1, before.since)
    long = (streak for streak in streaks.values() if streak.nights >= _UNDECIDED_NIGHTS)
    return sorted(long, key=lambda streak: (-streak.nights, streak.verdict.case))


def costliest(judged: Sequence[Run]) -> list[Cost]:
    recent = judged[-_COSTED_NIGHTS:]
    # Each metric's row repeats the seconds of its case.
    spent = {
        (row.verdict.case, row.night, row.role, row.control): row.seconds or 0.0
        for run in recent
        for row in run.rows or ()
    }
    by_case: dict[str, float] = defaultdict(float)
    for (case, *_), seconds in spent.items():
        by_case[case] += seconds
    total = sum(by_case.values())
    costs = (
        Cost(case, seconds / len(recent), seconds / total) for case, seconds in by_case.items() if seconds
    )
    return sorted(costs, key=lambda cost: -cost.seconds)[:_COSTLIEST]

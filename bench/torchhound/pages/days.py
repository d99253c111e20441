"""What happened on each of a target's dates, including those on which nothing ran."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass

from torchhound.nights.status import NightStatus
from torchhound.pages.runs import RunView, read_runs
from torchhound.pages.snapshot import Snapshot

DAY = dt.timedelta(days=1)


@dataclass(frozen=True)
class Day:
    night: dt.date
    status: NightStatus
    """That of the run that speaks for the night."""
    runs: Sequence[RunView]


def read_days(snapshot: Snapshot, target: str, first: dt.date, last: dt.date, today: dt.date) -> list[Day]:
    runs = read_runs(snapshot, target, first, last)

    def status(night: dt.date) -> NightStatus:
        return (
            runs[night][0].status
            if night in runs
            else NightStatus("waiting" if night >= today else "not_run")
        )

    nights = (first + number * DAY for number in range((last - first).days + 1))
    return [Day(night, status(night), runs.get(night, ())) for night in nights]

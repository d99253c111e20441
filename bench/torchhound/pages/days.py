"""What happened on each of a target's dates, including those on which nothing ran."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass

from torchhound.builds.mirror import Mirror
from torchhound.pages.runs import STATES, Run, read_runs
from torchhound.pages.snapshot import Snapshot
from torchhound.workspace import Workspace

DAY = dt.timedelta(days=1)


@dataclass(frozen=True)
class Day:
    night: dt.date
    state: str
    """A key of `STATES`."""
    runs: Sequence[Run]

    @property
    def words(self) -> str:
        return STATES[self.state]

    @property
    def is_judged(self) -> bool:
        return bool(self.runs) and self.runs[0].is_judged


def mirrored_nights(workspace: Workspace, snapshot: Snapshot, target: str) -> list[dt.date]:
    """Empty for a target that the settings do not name, since only they say which wheels are its own."""
    if target not in workspace.settings.targets:
        return []
    variant = workspace.settings.targets[target].variant
    return list(Mirror(workspace.settings, variant, snapshot, workspace.wheels).mirrored())


def read_days(
    snapshot: Snapshot, target: str, wheels: Sequence[dt.date], first: dt.date, last: dt.date, today: dt.date
) -> list[Day]:
    runs = read_runs(snapshot, target, first, last)

    def state(night: dt.date) -> str:
        if night in runs:
            return runs[night][0].state
        if wheels and night == wheels[0]:
            return "first"
        return "waiting" if night >= today else "not_run" if night in wheels else "no_wheel"

    nights = (first + number * DAY for number in range((last - first).days + 1))
    return [Day(night, state(night), runs.get(night, ())) for night in nights]

"""One run of one target's night."""

import datetime as dt
from dataclasses import dataclass, replace

from torchhound.base.ids import digest

MOST_RETAKES = 2


@dataclass(frozen=True)
class NightRun:
    target: str
    night: dt.date
    run: str
    is_backfill: bool = False
    """A backfill compares only with its control, so its nights can run in any order."""
    alerts_on_backfill: bool = False
    retakes: int = 0
    """How many runs before this one failed their self-check, or could not install their control."""

    @property
    def key(self) -> str:
        """The key of the run's plan in the store."""
        return f"nights/{self.target}/{self.night}/{digest(self.run)}.json"

    @property
    def may_alert(self) -> bool:
        return self.alerts_on_backfill or not self.is_backfill

    def retake(self) -> "NightRun | None":
        """The next run that measures this night, or None after `MOST_RETAKES` of them."""
        name = f"retake-{self.target}-{self.night}-{digest(self.run)}"
        return replace(self, run=name, retakes=self.retakes + 1) if self.retakes < MOST_RETAKES else None

    def replacement(self) -> "NightRun":
        """The run that measures this night from the start, if somebody asks again after this one failed."""
        return replace(self, run=f"again-{self.target}-{self.night}-{digest(self.run)}", retakes=0)

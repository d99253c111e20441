"""A verdict of a night, with the comparison that it came from."""

import datetime as dt
from dataclasses import dataclass

from torchhound.judge.verdicts import Verdict
from torchhound.records.jobs import Role


@dataclass(frozen=True)
class Row:
    """A verdict on the build of `night`, against the build of `control`."""

    night: dt.date
    control: dt.date
    role: Role
    verdict: Verdict
    machine_class: str = ""
    host: str = ""
    seconds: float = 0.0
    """The device time that the case took in this comparison. All its metrics' rows repeat it."""

    @property
    def span(self) -> tuple[dt.date, dt.date]:
        return self.control, self.night

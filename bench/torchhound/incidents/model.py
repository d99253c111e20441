"""An incident, and the records of what happens to it. A date here identifies a nightly build."""

import datetime as dt
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from torchhound.base.errors import InputError
from torchhound.base.ids import digest
from torchhound.judge.rows import Row
from torchhound.judge.verdicts import SignalKind, Verdict
from torchhound.records.build import Build
from torchhound.records.metrics import matches
from torchhound.records.night_source import NightSource

FixOutcome = Literal["fixed", "partial", "not_fixed", "broken", "inconclusive"]


class IncidentError(InputError):
    """There is no such incident, or it is in the wrong state. Trying again would not help."""


@dataclass(frozen=True)
class Recovery:
    night: dt.date
    """The night of the fix."""
    measured: dt.date
    """The night that was measured to be as good as the last good one."""


@dataclass(frozen=True)
class Acceptance:
    reason: str
    baseline: dt.date
    """The build that becomes the baseline and the anchor of the incident's series."""
    user: str = ""
    time: dt.datetime | None = None
    """An older release recorded neither who nor when."""


@dataclass(frozen=True)
class Retirement:
    """All the incident's cases were deleted or redefined, so it cannot be measured any more."""

    night: dt.date
    reason: str


@dataclass(frozen=True)
class CheckedSignal:
    """What a proposed fix does to one of an incident's signals. The fix is the treatment of both verdicts."""

    case: str
    metric: str
    outcome: FixOutcome
    share: float | None
    """Of the added time, memory or failures, the share that is gone. It can lie outside 0 to 1."""
    against_good: Verdict | None
    against_bad: Verdict | None
    detail: str = ""


@dataclass(frozen=True)
class FixCheck:
    """A proposed fix, measured beside the incident's good and bad builds."""

    build: Build
    time: dt.datetime
    outcome: FixOutcome
    signals: tuple[CheckedSignal, ...]
    other_signals: tuple[Verdict, ...] = ()
    """Other ways in which the fix is worse than the good build, on the same cases."""
    machine_class: str = ""
    warning: str = ""
    user: str = ""
    run: str = ""
    """The DAG run that measured it. Empty if the command line did."""


@dataclass(frozen=True)
class Request:
    """Somebody asked for a bisection, or for the check of a fix."""

    user: str
    time: dt.datetime
    run: str = ""
    """The DAG run that does the work. Empty if the command line does."""
    build: str = ""
    """The proposed fix, as it was written. Empty for a bisection."""
    base: str = ""


@dataclass(frozen=True)
class FailedRun:
    """A DAG run that could not bisect the incident, or could not check a fix for it."""

    dag: str
    run: str
    time: dt.datetime
    reason: str


@dataclass(frozen=True)
class Mute:
    case: str
    until: dt.date
    """The last night on which the case is muted."""
    reason: str = ""
    user: str = ""
    time: dt.datetime | None = None


@dataclass(frozen=True)
class Incident:
    target: str
    kind: SignalKind
    control: dt.date
    """The last good night."""
    night: dt.date
    """The night that first showed it."""
    signals: tuple[Row, ...]
    recovery: Recovery | None = None
    acceptance: Acceptance | None = None
    retirement: Retirement | None = None
    later_bisections: tuple[str, ...] = ()
    """The ids of its bisections after the first, oldest first."""
    checks: tuple[FixCheck, ...] = ()
    """Oldest first."""
    source: NightSource | None = None
    """None if its builds are the nightly wheels that the top level of the settings names."""
    requests: tuple[Request, ...] = ()
    failed_runs: tuple[FailedRun, ...] = ()
    """Both are oldest first."""

    @property
    def build_name(self) -> str:
        """What its builds are called, for a title: `nightly`, or as in `mylib main`."""
        return f"{self.source.package} {self.source.branch or 'nightly'}" if self.source else "nightly"

    @cached_property
    def id(self) -> str:
        return digest(self.target, self.control, self.night, self.kind)

    @property
    def bisections(self) -> tuple[str, ...]:
        """Their ids, oldest first. The last one may not have been opened yet."""
        return self.id, *self.later_bisections

    @property
    def state(self) -> Literal["open", "recovered", "accepted", "retired"]:
        if self.recovery:
            return "recovered"
        return "accepted" if self.acceptance else "retired" if self.retirement else "open"

    @property
    def end(self) -> dt.date:
        """The night of its fix, its accepted build or its retirement. An open one has no end."""
        if self.recovery:
            return self.recovery.night
        if self.acceptance:
            return self.acceptance.baseline
        return self.retirement.night if self.retirement else dt.date.max

    @property
    def closed(self) -> dt.datetime:
        """When it was accepted, or else the start of the night that ended it. An open one sorts last."""
        if self.state == "accepted" and self.acceptance and self.acceptance.time:
            return self.acceptance.time
        return dt.datetime.combine(self.recovery.measured if self.recovery else self.end, dt.time(), dt.UTC)

    @property
    def closing_reason(self) -> str:
        closing = self.acceptance or self.retirement
        return closing.reason if closing else ""

    @cached_property
    def cases(self) -> list[str]:
        return sorted({signal.verdict.case for signal in self.signals})

    def holds(self, verdict: Verdict) -> bool:
        """Whether one of its signals is on this verdict's case and metric."""
        return verdict.kind == self.kind and (verdict.case, verdict.metric) in self.series

    @cached_property
    def series(self) -> set[tuple[str, str]]:
        """The case and metric of each signal."""
        return {(signal.verdict.case, signal.verdict.metric) for signal in self.signals}


def by_case(incidents: Iterable[Incident]) -> dict[str, list[Incident]]:
    """The incidents that hold each case. Any other case gives an empty list."""
    found = defaultdict(list)
    for incident in incidents:
        for case in incident.cases:
            found[case].append(incident)
    return found


def is_muted(row: Row, mutes: Iterable[Mute]) -> bool:
    return any(matches(row.verdict.case, mute.case) and row.night <= mute.until for mute in mutes)

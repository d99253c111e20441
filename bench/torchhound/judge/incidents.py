"""Incidents: which of a night's signals are news, and which incidents the night ends.

A nightly build is known here by its date.
"""

import datetime as dt
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from torchhound.ids import digest
from torchhound.judge.metrics import matches
from torchhound.judge.verdicts import Kind, Verdict
from torchhound.measure.jobs import Role

GAINS = ("improved", "fixed")
_RAN = ("unchanged", "improved", "regressed")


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


@dataclass(frozen=True)
class Mute:
    case: str
    until: dt.date
    """The last night on which it holds."""
    reason: str = ""


@dataclass(frozen=True)
class Incident:
    target: str
    kind: Kind
    control: dt.date
    """The last good night."""
    night: dt.date
    """The night that first showed it."""
    signals: tuple[Row, ...]
    recovery: Recovery | None = None
    acceptance: Acceptance | None = None

    @cached_property
    def id(self) -> str:
        return digest(self.target, self.control, self.night, self.kind)

    @property
    def state(self) -> Literal["open", "recovered", "accepted"]:
        return "recovered" if self.recovery else "accepted" if self.acceptance else "open"

    @property
    def end(self) -> dt.date:
        """The night of its fix or of its accepted build. An open one has no end."""
        if self.recovery:
            return self.recovery.night
        return self.acceptance.baseline if self.acceptance else dt.date.max

    @property
    def cases(self) -> list[str]:
        return sorted({signal.verdict.case for signal in self.signals})

    def holds(self, verdict: Verdict) -> bool:
        return self._signal_of(verdict) is not None

    def explains(self, signal: Row) -> bool:
        """Whether the signal is this incident over again."""
        if (first := self._signal_of(signal.verdict)) is None:
            return False
        if signal.role == "night":  # one step: outside the incident's own range, it is a further one
            return self.control <= signal.control and signal.night <= self.night
        if first.role in ("night", "follow_up") and first.night <= signal.control:
            return False  # both builds have this step in them. Only a drift goes on after it was signalled
        if self.recovery:
            return self.control < signal.night < self.recovery.night
        return signal.control < self.acceptance.baseline if self.acceptance else self.control < signal.night

    def _signal_of(self, verdict: Verdict) -> Row | None:
        signal = self._by_series.get((verdict.case, verdict.metric))
        return signal if signal and verdict.kind == self.kind else None

    @cached_property
    def _by_series(self) -> dict[tuple[str, str], Row]:
        return {(signal.verdict.case, signal.verdict.metric): signal for signal in reversed(self.signals)}


def by_case(incidents: Iterable[Incident]) -> dict[str, list[Incident]]:
    """The incidents that hold each case. Any other case gives an empty list."""
    found = defaultdict(list)
    for incident in incidents:
        for case in incident.cases:
            found[case].append(incident)
    return found


def triage(
    target: str, tonight: Iterable[Row], incidents: Sequence[Incident], mutes: Sequence[Mute] = ()
) -> list[Incident]:
    """The incidents that tonight's signals open or add to, as they then stand."""
    known = {incident.id: incident for incident in incidents}
    touched, held = [], by_case(incidents)
    added: dict[tuple[str, str], list[str]] = defaultdict(list)
    signals = [row for row in tonight if row.verdict.is_signal and not _is_muted(row, mutes)]
    # The narrowest comparison goes first, and then explains what wider ones saw of the same change.
    for signal in sorted(signals, key=lambda row: row.control, reverse=True):
        series = signal.verdict.case, signal.verdict.metric
        holders = (*held[signal.verdict.case], *(known[each] for each in added[series]))
        if any(incident.explains(signal) for incident in holders):
            continue
        incident = _home(
            Incident(target, signal.verdict.kind, signal.control, signal.night, ()), signal, known
        )
        known[incident.id] = replace(incident, signals=(*incident.signals, signal))
        touched.append(incident.id)
        added[series].append(incident.id)
    return [known[incident_id] for incident_id in dict.fromkeys(touched)]


def recovery(incident: Incident, tonight: Sequence[Row], past: Iterable[Row] = ()) -> Recovery | None:
    """The incident's end, if tonight measured every one of its series to be as good as it was."""
    rows, cases = defaultdict(list), set(incident.cases)
    for row in tonight:
        if row.verdict.case in cases and row.night > incident.night:
            rows[row.verdict.case, row.control].append(row.verdict)
    if not all(_has_recovered(s.verdict, rows[s.verdict.case, s.control]) for s in incident.signals):
        return None
    measured = tonight[0].night
    fixes = [
        row.night
        for row in (*past, *tonight)
        if row.role == "night"
        and row.verdict.verdict in GAINS
        and incident.night < row.night <= measured
        and incident.holds(row.verdict)
    ]
    return Recovery(night=max(fixes, default=measured), measured=measured)


def _is_muted(row: Row, mutes: Iterable[Mute]) -> bool:
    return any(matches(row.verdict.case, mute.case) and row.night <= mute.until for mute in mutes)


def _home(new: Incident, signal: Row, known: dict[str, Incident]) -> Incident:
    """A case that was confirmed late joins the open incident that starts from the same build."""
    # The anchor is the control of every week, so sharing it is no sign of a shared cause.
    if new.id in known or signal.role in ("night", "anchor"):
        return known.get(new.id, new)
    alike = (
        incident
        for incident in known.values()
        if (incident.state, incident.kind, incident.control) == ("open", new.kind, new.control)
    )
    return next(alike, new)


def _has_recovered(signal: Verdict, now: Sequence[Verdict]) -> bool:
    if signal.kind in ("failure", "output"):
        ran = any(row.kind == "time" and row.verdict in _RAN for row in now)
        return ran and not any(row.kind == signal.kind for row in now)
    # `unchanged` alone is not enough: its tolerance can hide the very slowdown that was signalled.
    return any(
        row.metric == signal.metric and row.verdict in ("unchanged", "improved") and _worst(row) < signal.harm
        for row in now
    )


def _worst(row: Verdict) -> float:
    return max(replace(row, ratio=bound).harm for bound in (row.low, row.high)) if row.ratio else math.inf

"""Predicts what a comparison should show, given the slowdowns that incidents have recorded.

Each slowdown is a step in its series. Every size here is a log ratio, positive when things got worse.
"""

import datetime as dt
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from torchhound.incidents.model import Incident
from torchhound.judge.failures import failure_mode
from torchhound.judge.rows import Row
from torchhound.judge.verdicts import SignalKind, Verdict
from torchhound.records.metrics import METRICS

SIZE_TOLERANCE = 0.1
"""One slowdown measures a little differently from night to night: by this share of its size."""


@dataclass(frozen=True, eq=False)
class Slowdown:
    """The step that one incident made in one series."""

    incident: Incident
    signal: Row
    size: float
    """The signal's size, minus that of the narrower steps inside its range."""
    added: float = 0.0
    """The same as a difference, in units of the series' level before any step."""

    @property
    def margin(self) -> float:
        return harm_bounds(self.signal.verdict)[1] - self.signal.verdict.harm

    @property
    def is_drift(self) -> bool:
        return self.signal.role in ("anchor", "drift")

    def is_fixed_in(self, build: dt.date) -> bool:
        """A retired incident counts as fixed, so a new incident opens if its case comes back slow."""
        return self.incident.state in ("recovered", "retired") and self.incident.end <= build

    def is_in(self, build: dt.date) -> bool:
        return self.signal.night <= build and not self.is_fixed_in(build)

    def may_show_in(self, row: Row) -> bool:
        """Whether the step may have come between the row's two builds, and lasted until the later one."""
        overlaps = self.signal.control < row.night and row.control < self.signal.night
        return overlaps and not self.is_fixed_in(row.night)


Prediction = Callable[[Collection[Slowdown]], float]

MODELS: tuple[Prediction, ...] = (
    lambda steps: sum(step.size for step in steps),
    lambda steps: math.log1p(sum(step.added for step in steps)),
)
"""The level that some steps give: stacked slowdowns may multiply, or may each add a fixed amount."""


class Slowdowns:
    """The steps of one target's incidents."""

    def __init__(self, incidents: Iterable[Incident]) -> None:
        self._signals: dict[tuple[str, SignalKind], list[tuple[Incident, Row]]] = defaultdict(list)
        for incident in incidents:
            for signal in incident.signals:
                self._signals[signal.verdict.case, incident.kind].append((incident, signal))

    def on(self, series: Verdict) -> list[Slowdown]:
        """The steps on this verdict's case, definition and metric, oldest first."""
        steps: list[Slowdown] = []
        own = [each for each in self._of_case(series) if each.signal.verdict.metric == series.metric]
        for step in sorted(own, key=lambda each: each.signal.night - each.signal.control):
            inside = sum(other.size for other in steps if other.may_show_in(step.signal))
            steps.append(replace(step, size=max(step.size - inside, log_floor(step.signal.verdict))))
        steps.sort(key=lambda step: (step.signal.night, step.signal.control))

        def with_difference(step: Slowdown) -> Slowdown:
            level = sum(other.size for other in steps if other.is_in(step.signal.control))
            return replace(step, added=math.expm1(step.size) * math.exp(level))

        return list(map(with_difference, steps))

    def explaining(self, signal: Row) -> list[Incident]:
        """The known incidents that account for the signal. The list is empty if the signal is new."""
        related = self._of_case(signal.verdict)
        incidents = [step.incident for step in related]
        accepted = [one for one in incidents if one.acceptance and signal.control < one.acceptance.baseline]
        if accepted and signal.role in ("anchor", "drift"):
            return accepted  # the accepted build is the anchor of these series, and has its own comparison
        steps = self.on(signal.verdict)
        shown = _shown_in(signal, steps)
        if signal.verdict.kind == "failure":
            return [step.incident for step in shown if _fails_alike(step.signal.verdict, signal.verdict)]
        if signal.verdict.kind == "output":
            return [step.incident for step in shown]
        least, _ = harm_bounds(signal.verdict)
        if shown and least <= _greatest_expected(signal, steps) + _allowed_growth(signal, steps):
            return [step.incident for step in shown]
        if METRICS[signal.verdict.metric].secondary_to:
            # One slowdown moves several metrics, and those near their floor come and go in the reports.
            others = (step for step in related if step.signal.verdict.metric != signal.verdict.metric)
            narrower = (step for step in others if _is_wider(signal, step.signal))
            if incidents := [step.incident for step in narrower if step.may_show_in(signal)]:
                return incidents
        # The search for change points finds the same drift again for as long as it goes on.
        drifts = (step for step in steps if step.is_drift and step.incident.state == "open")
        earlier = [step.incident for step in drifts if step.signal.night < signal.night]
        return earlier if signal.role == "drift" else []

    def grown_since(self, signal: Row) -> dt.date | None:
        """If a known slowdown now measures larger: the night that first showed it, to compare with."""
        steps = self.on(signal.verdict)
        shown = _shown_in(signal, steps)
        if not shown or any(step.is_drift for step in shown):
            return None
        has_grown = harm_bounds(signal.verdict)[0] > _greatest_expected(signal, steps)
        return max(step.signal.night for step in shown) if has_grown else None

    def _of_case(self, series: Verdict) -> list[Slowdown]:
        return [
            Slowdown(incident, signal, signal.verdict.harm)
            for incident, signal in self._signals.get((series.case, series.kind), ())
            if signal.verdict.definition == series.definition
        ]


def expected_change(
    before: Collection[Slowdown], after: Collection[Slowdown], model: Prediction
) -> tuple[float, float]:
    """The least and the greatest change from a build with some steps to a build with others.

    A step that is gone may already have been gone from the first build, since an incident stays open until
    its last case recovers.
    """
    return model(after) - model(before), model(after) - model([step for step in before if step in after])


def harm_bounds(verdict: Verdict) -> tuple[float, float]:
    """The verdict's interval, turned so that higher is worse."""
    if not (verdict.low and verdict.high):
        return -math.inf, math.inf
    low, high = sorted(replace(verdict, ratio=bound).harm for bound in (verdict.low, verdict.high))
    return low, high


def log_floor(verdict: Verdict) -> float:
    return math.log1p(verdict.floor or 0)


def _is_wider(row: Row, other: Row) -> bool:
    return row.control <= other.control and other.night <= row.night and row.span != other.span


def _shown_in(signal: Row, steps: Sequence[Slowdown]) -> list[Slowdown]:
    """A drift builds up over its whole range, so a comparison that starts late in it does not show it."""
    return [
        step
        for step in steps
        if step.may_show_in(signal)
        and not (step.is_drift and step.signal.control < signal.control and step.signal.night < signal.night)
    ]


def _greatest_expected(signal: Row, steps: Sequence[Slowdown]) -> float:
    shown, before = _shown_in(signal, steps), [step for step in steps if step.is_in(signal.control)]
    after = [*(step for step in before if step.is_in(signal.night)), *shown]
    expected = max(expected_change(before, after, model)[1] for model in MODELS)
    noise = sum(SIZE_TOLERANCE * step.size + step.margin for step in shown)
    return expected + noise + log_floor(signal.verdict) / 2


def _allowed_growth(signal: Row, steps: Sequence[Slowdown]) -> float:
    """How much larger a known slowdown may measure, as on another machine, without opening an incident.

    That hides nothing: narrower comparisons see each further step, and `grown_since` sees the rest.
    """
    shown = _shown_in(signal, steps)
    is_follow_up = any(step.signal.control == signal.control for step in steps)
    is_inside_range = any(signal.night < step.signal.night for step in shown)
    if is_inside_range or not (is_follow_up or signal.role == "anchor"):
        return 0.0
    drifting = max(((signal.night - step.signal.night).days for step in shown if step.is_drift), default=0)
    return sum(step.size for step in shown) + drifting * log_floor(signal.verdict)


def _fails_alike(known: Verdict, now: Verdict) -> bool:
    """A build that does not import says nothing new about a case that was already broken."""
    return failure_mode(now.detail) in (failure_mode(known.detail), "import")

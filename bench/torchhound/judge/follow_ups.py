"""What a night compares beyond its own control, so that nothing hides between nights."""

import datetime as dt
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from torchhound.judge.changes import change_points
from torchhound.judge.incidents import Incident, Row
from torchhound.judge.metrics import METRICS
from torchhound.measure.jobs import Role


@dataclass(frozen=True)
class FollowUp:
    role: Role
    control: dt.date
    cases: tuple[str, ...] | None
    """None for the whole suite."""


def follow_ups(
    control: dt.date, past: Sequence[Row], incidents: Sequence[Incident], anchor: dt.date | None = None
) -> list[FollowUp]:
    """The comparisons with builds older than tonight's `control`. Give `anchor` when it is due."""
    wanted: list[tuple[Role, dt.date, str]] = [
        *(("follow_up", night, case) for case, night in last_good(past, incidents).items()),
        *(
            ("follow_up", signal.control, signal.verdict.case)
            for incident in incidents
            if incident.state == "open" and incident.night <= control
            for signal in incident.signals
        ),
        *(("drift", night, case) for case, night in _suspects(past, incidents)),
        *(
            ("anchor", incident.acceptance.baseline, case)
            for incident in incidents
            if anchor and incident.acceptance
            for case in incident.cases
        ),
    ]
    groups = defaultdict(set)
    for role, night, case in wanted:
        if night < control:
            groups[role, night].add(case)
    whole = [FollowUp("anchor", anchor, None)] if anchor and anchor < control else []
    return [
        FollowUp(role, night, tuple(sorted(cases))) for (role, night), cases in sorted(groups.items())
    ] + whole


def last_good(past: Sequence[Row], incidents: Sequence[Incident]) -> dict[str, dt.date]:
    """For each case, the newest build that an unbroken chain of conclusive comparisons leads to."""
    comparisons = defaultdict(list)
    for row in past:
        if row.role in ("night", "follow_up"):
            comparisons[row.verdict.case, row.night, row.control].append(row)
    ran = {
        (row.verdict.case, row.night) for row in past if row.role != "self_check" and row.verdict.treatment
    }
    good: dict[str, dt.date] = {}
    for (case, night, control), rows in sorted(comparisons.items()):
        signals = [row for row in rows if row.verdict.is_signal]
        continues = control == good.setdefault(case, control) or (control < good[case] and not signals)
        # A signal that no incident holds was muted, and must come up again when the mute ends.
        reported = all(any(incident.explains(signal) for incident in incidents) for signal in signals)
        # A case that ran with its good build, and now with neither, tells of the machine, not of the builds.
        doubts = ("inconclusive", "failing") if (case, good[case]) in ran else ("inconclusive",)
        if continues and reported and all(row.verdict.verdict not in doubts for row in rows):
            good[case] = night
    return good


def _suspects(past: Sequence[Row], incidents: Sequence[Incident]) -> Iterator[tuple[str, dt.date]]:
    """Cases whose history steps the wrong way with no signal, each with the last night before that."""
    series: dict[tuple[str, ...], dict[dt.date, Row]] = defaultdict(dict)
    checks = defaultdict(list)
    for row in past:
        verdict = row.verdict
        if row.role == "night" and verdict.treatment is not None:
            series[verdict.case, verdict.metric, verdict.definition, row.machine_class][row.night] = row
        elif row.role == "drift" and verdict.verdict != "inconclusive":
            checks[verdict.case, verdict.metric].append(row)
    for (case, metric, *_), by_night in series.items():
        rows = [by_night[night] for night in sorted(by_night)]
        if span := _unexplained_rise(rows, incidents):
            before, after = span
            if not any(check.control < after <= check.night for check in checks[case, metric]):
                yield case, before


def _unexplained_rise(rows: Sequence[Row], incidents: Sequence[Incident]) -> tuple[dt.date, dt.date] | None:
    """Where the steps that together passed the floor began, and where they ended."""
    steps = change_points([row.verdict.treatment or math.nan for row in rows])
    direction = -1 if METRICS[rows[-1].verdict.metric].higher_is_better else 1
    total, worst, start = 0.0, math.log1p(rows[-1].verdict.floor or 0), None
    for position, ratio in reversed(steps):
        if not ratio or _is_known(rows[position], incidents):
            break
        total += direction * math.log(ratio)
        if total > worst:
            worst, start = total, rows[position - 1].night
    return (start, rows[steps[-1][0]].night) if start else None


def _is_known(step: Row, incidents: Sequence[Incident]) -> bool:
    for incident in incidents:
        end = incident.recovery.night if incident.recovery else dt.date.max
        end = incident.acceptance.baseline if incident.acceptance else end
        if incident.holds(step.verdict) and incident.control < step.night <= end:
            return True
    return False

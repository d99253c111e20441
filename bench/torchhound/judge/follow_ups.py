"""What a night compares beyond its own control, so that nothing hides between nights."""

import datetime as dt
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyarrow.compute import field

from torchhound.judge.changes import change_points
from torchhound.judge.incidents import Incident, Row, by_case
from torchhound.judge.metrics import METRICS
from torchhound.judge.table import IS_CHECK, IS_NIGHT, IS_SIGNAL, distinct, is_among, to_rows, tuples
from torchhound.measure.jobs import Role


@dataclass(frozen=True)
class FollowUp:
    role: Role
    control: dt.date
    cases: tuple[str, ...] | None
    """None for the whole suite."""


def follow_ups(
    control: dt.date, past: pa.Table, incidents: Sequence[Incident], anchor: dt.date | None = None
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
            ("anchor", night, case)
            for (case, _), night in _baselines(incidents).items()
            if anchor and night > anchor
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


def last_good(past: pa.Table, incidents: Sequence[Incident]) -> dict[str, dt.date]:
    """For each case, the newest build that an unbroken chain of conclusive comparisons leads to."""
    link = "case", "night", "control_date"
    own = past.filter(field("role").isin(("night", "follow_up")))
    held = by_case(incidents)
    signalled = distinct(own, *link, where=IS_SIGNAL)
    # A signal that no incident holds was muted, and must come up again when the mute ends.
    in_doubt = distinct(own, *link, where=field("verdict") == "inconclusive") | {
        (row.verdict.case, row.night, row.control)
        for row in to_rows(own, IS_SIGNAL)
        if not any(incident.explains(row) for incident in held[row.verdict.case])
    }
    failing = distinct(own, *link, where=field("verdict") == "failing")
    of_failing = is_among("case", (case for case, _, _ in failing))
    ran = distinct(past, "case", "night", where=of_failing & ~IS_CHECK & (field("treatment") > 0))
    good: dict[str, dt.date] = {}
    ordered = own.select(link).sort_by([("night", "ascending"), ("control_date", "ascending")])
    for comparison in tuples(ordered, *link):
        case, night, control = comparison
        so_far = good.setdefault(case, control)
        continues = control == so_far or (control < so_far and comparison not in signalled)
        # A case that ran with its good build, and now with neither, tells of the machine, not of the builds.
        if continues and not (comparison in in_doubt or (comparison in failing and (case, so_far) in ran)):
            good[case] = night
    return good


def _baselines(incidents: Sequence[Incident]) -> dict[tuple[str, str], dt.date]:
    """The newest accepted build of each case and metric."""
    accepted = sorted(
        (incident.acceptance.baseline, signal.verdict.case, signal.verdict.metric)
        for incident in incidents
        if incident.acceptance
        for signal in incident.signals
    )
    return {(case, metric): baseline for baseline, case, metric in accepted}


def _suspects(past: pa.Table, incidents: Sequence[Incident]) -> Iterator[tuple[str, dt.date]]:
    """Cases whose history steps the wrong way with no signal, each with the last night before that."""
    checks = defaultdict(list)
    for row in to_rows(past, (field("role") == "drift") & (field("verdict") != "inconclusive")):
        checks[row.verdict.case, row.verdict.metric].append(row)
    held = by_case(incidents)
    for case, metric, points in _series(past):
        if span := _unexplained_rise(points, held[case]):
            before, after = span
            if not any(check.control < after <= check.night for check in checks[case, metric]):
                yield case, before


def _series(past: pa.Table) -> Iterator[tuple[str, str, pa.Table]]:
    """Each with one row a night, oldest first."""
    naming = ["case", "metric", "definition", "machine_class"]
    measured = past.filter(IS_NIGHT & field("treatment").is_valid())
    names = measured.select([*naming, "night"]).to_pandas(strings_to_categorical=True, date_as_object=False)
    names = names.drop_duplicates(keep="last").sort_values([*naming, "night"])
    ordered, start = measured.take(names.index.to_numpy()), 0
    for (case, metric, *_), size in names.groupby(naming, observed=True).size().to_dict().items():
        yield case, metric, ordered.slice(start, size)
        start += size


def _unexplained_rise(points: pa.Table, incidents: Sequence[Incident]) -> tuple[dt.date, dt.date] | None:
    """Where the steps that together passed the floor began, and where they ended."""
    values = points["treatment"].to_numpy()
    if not (steps := change_points(np.where(values, values, math.nan))):
        return None
    rows = to_rows(points)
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
    return any(each.holds(step.verdict) and each.control < step.night <= each.end for each in incidents)

"""A case's history on one target, and the search across cases."""

import datetime as dt
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from torchhound.judge.changes import change_points
from torchhound.judge.incidents import Incident, Row
from torchhound.pages.incidents import Followed, follow, stored_incidents
from torchhound.pages.paths import slug
from torchhound.pages.runs import Run, read_runs, stored_nights
from torchhound.pages.snapshot import NoPageError, Snapshot

_SEARCHED_DAYS = 28


@dataclass(frozen=True)
class Point:
    run: Run
    row: Row
    step: float | None = None
    """At a change point: the level from here on over the level before."""

    @property
    def series(self) -> str:
        """Values are comparable only while this stays the same."""
        return f"{self.row.machine_class}, code {self.row.verdict.definition[:6]}"


@dataclass(frozen=True)
class History:
    metric: str
    points: Sequence[Point]
    """Oldest first."""
    incidents: Sequence[Incident]


@dataclass(frozen=True)
class SeriesView:
    target: str
    case: str
    days: int
    histories: Sequence[History]
    incidents: Sequence[Followed]


@dataclass(frozen=True)
class Match:
    target: str
    case: str
    rows: Sequence[Row]
    """Those of its newest night."""
    open_incidents: Sequence[Incident]


def read_series(snapshot: Snapshot, target: str, case_slug: str, days: int) -> SeriesView:
    runs = _last_runs(snapshot, target, days)
    incidents = [each for each in stored_incidents(snapshot) if each.target == target]
    names = {row.verdict.case for run in runs for row in run.measured}
    names |= {case for incident in incidents for case in incident.cases}
    case = next((name for name in names if slug(name) == case_slug), None)
    if case is None:
        raise NoPageError(f"No case {case_slug} was measured on {target} in its last {days} days.")
    points = defaultdict(list)
    for run in runs:
        for row in run.measured:
            if row.verdict.case == case and row.role == "night":
                points[row.verdict.metric].append(Point(run, row))
    histories = [
        History(metric, _with_steps(each), [one for one in incidents if _is_about(one, case, metric)])
        for metric, each in sorted(points.items(), key=lambda item: item[1][-1].row.verdict.kind == "memory")
    ]
    return SeriesView(
        target, case, days, histories, follow(snapshot, (i for i in incidents if case in i.cases))
    )


def search_cases(snapshot: Snapshot, text: str = "") -> list[Match]:
    """The cases of recent nights whose target and name hold every word, those with an open incident first."""
    words = text.lower().split()
    found = (
        match for match in _cases(snapshot) if all(w in f"{match.target} {match.case}".lower() for w in words)
    )
    return sorted(found, key=lambda match: (not match.open_incidents, match.case, match.target))


def _cases(snapshot: Snapshot) -> Iterator[Match]:
    still_open = [incident for incident in stored_incidents(snapshot) if incident.state == "open"]
    for target in stored_nights(snapshot):
        newest: dict[str, list[Row]] = {}
        for run in _last_runs(snapshot, target, _SEARCHED_DAYS):
            rows = defaultdict(list)
            for row in run.measured:
                if row.role == "night":
                    rows[row.verdict.case].append(row)
            newest |= rows
        hit = [(incident, incident.cases) for incident in still_open if incident.target == target]
        for case, its_rows in newest.items():
            yield Match(target, case, its_rows, [incident for incident, cases in hit if case in cases])


def _last_runs(snapshot: Snapshot, target: str, days: int) -> list[Run]:
    """Counted back from the target's newest night."""
    nights = stored_nights(snapshot).get(target, [])
    first = next((night for night in nights if (nights[-1] - night).days < days), dt.date.max)
    return [runs[0] for runs in read_runs(snapshot, target, first, dt.date.max).values()]


def _with_steps(points: Sequence[Point]) -> list[Point]:
    series = defaultdict(list)
    for point in points:
        if point.row.verdict.treatment is not None:
            series[point.series].append((point.row.night, point.row.verdict.treatment))
    steps = {
        values[position][0]: ratio
        for values in series.values()
        for position, ratio in change_points([value for _, value in values])
    }
    return [Point(point.run, point.row, steps.get(point.row.night)) for point in points]


def _is_about(incident: Incident, case: str, metric: str) -> bool:
    return any((row.verdict.case, row.verdict.metric) == (case, metric) for row in incident.signals)

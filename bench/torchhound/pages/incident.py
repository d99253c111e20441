"""One incident: its signals, its bisection, and how to see it for oneself."""

from collections.abc import Sequence
from dataclasses import dataclass

from torchhound.judge.incidents import Row
from torchhound.pages.bisection import Progress, read_progress
from torchhound.pages.incidents import Followed, follow, named_incident
from torchhound.pages.night import Compared, read_comparisons, read_packages
from torchhound.pages.runs import Run, read_runs
from torchhound.pages.snapshot import Snapshot


@dataclass(frozen=True)
class IncidentView:
    followed: Followed
    signals: Sequence[tuple[Row, Run | None]]
    """Each with the run that holds its pairs."""
    compared: Compared | None
    """The comparison that gave the worst signal."""
    packages: Sequence[str]
    """How the dependencies of its two builds differ."""
    progress: Progress | None


def read_incident(snapshot: Snapshot, incident_id: str) -> IncidentView:
    incident = named_incident(snapshot, incident_id)
    nights = [row.night for row in incident.signals]
    runs = read_runs(snapshot, incident.target, min(nights), max(nights))

    def source(row: Row) -> Run | None:
        return next((run for run in runs.get(row.night, ()) if row in run.measured), None)

    signals = [(row, source(row)) for row in incident.signals]
    worst, run = signals[0]
    comparisons = read_comparisons(snapshot, run) if run else []
    compared = next((each for each in comparisons if worst in each.rows), None)
    return IncidentView(
        followed=follow(snapshot, [incident])[0],
        signals=signals,
        compared=compared,
        packages=read_packages(snapshot, compared) if compared else [],
        progress=read_progress(snapshot, incident.id),
    )

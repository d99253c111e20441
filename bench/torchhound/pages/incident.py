"""An incident's page: its signals, its bisections, the fixes that were checked, and how to reproduce it."""

import datetime as dt
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from torchhound.bisection.activity import progress_prefix
from torchhound.bisection.state import key
from torchhound.incidents.model import Incident
from torchhound.judge.rows import Row
from torchhound.judge.table import IS_SIGNAL
from torchhound.judge.verdicts import Verdict
from torchhound.pages.actions import ActionsView, read_actions
from torchhound.pages.bisection import BisectionProgress, read_progress
from torchhound.pages.downloads import suite_path
from torchhound.pages.forms import Dags
from torchhound.pages.incidents import named_incident
from torchhound.pages.night import ComparisonView, read_comparisons, read_packages
from torchhound.pages.read_ahead import list_nights
from torchhound.pages.runs import RunView, read_runs
from torchhound.records.jobs import Job
from torchhound.report.incidents import IncidentStatus, read_status
from torchhound.store.copies import copy_key
from torchhound.store.snapshot import Snapshot
from torchhound.store.verdicts import summaries


@dataclass(frozen=True)
class IncidentView:
    status: IncidentStatus
    signals: Mapping[Verdict, tuple[Row, RunView | None]]
    """Each with its row, and the run that holds its pairs."""
    compared: ComparisonView | None
    """The comparison that gave the worst signal."""
    packages: Sequence[str]
    """How the dependencies of its two builds differ."""
    bisections: Sequence[tuple[IncidentStatus, BisectionProgress | None]]
    """Oldest first. Each status has the result of that bisection alone."""
    actions: ActionsView

    @property
    def job(self) -> Job | None:
        """The job that gave the worst signal."""
        return self.compared.shards[0] if self.compared and self.compared.shards else None

    @property
    def suite_path(self) -> str | None:
        return suite_path(self.job) if self.job else None

    @property
    def progress(self) -> BisectionProgress | None:
        """Of the bisection that is running."""
        return next((progress for status, progress in self.bisections if status.is_bisecting), None)


def read_incident(snapshot: Snapshot, incident_id: str, dags: Dags | None = None) -> IncidentView:
    incident = named_incident(snapshot, incident_id)
    nights = {row.night for row in incident.signals}
    _read_ahead(snapshot, incident, nights)
    sources = {
        row: run
        for night in nights
        for run in reversed(read_runs(snapshot, incident.target, night, night).get(night, []))
        for row in run.rows(IS_SIGNAL)
    }
    signals = {row.verdict: (row, sources.get(row)) for row in incident.signals}
    worst, run = signals[incident.signals[0].verdict]
    comparisons = read_comparisons(snapshot, run, worst.verdict.case) if run else []
    compared = next((each for each in comparisons if worst in each.rows), None)
    return IncidentView(
        status=read_status(snapshot, incident),
        signals=signals,
        compared=compared,
        packages=read_packages(snapshot, compared) if compared else [],
        bisections=[
            (read_status(snapshot, incident, name), read_progress(snapshot, name))
            for name in incident.bisections
        ],
        actions=read_actions(snapshot, incident, dags),
    )


def _read_ahead(snapshot: Snapshot, incident: Incident, nights: Collection[dt.date]) -> None:
    for name in incident.bisections:
        snapshot.list_ahead(key(name, ""))
        snapshot.list_ahead(copy_key(key(name, "")))
    snapshot.list_ahead(progress_prefix(incident.id))
    list_nights(snapshot, incident.target, min(nights), max(nights))
    stored = summaries(snapshot, incident.target, min(nights), max(nights))
    snapshot.fetch_ahead(each.key for each in stored if each.night in nights)
    for name in incident.bisections:
        snapshot.fetch_ahead(each for each in snapshot.keys(key(name, "")) if "/traces/" not in each)

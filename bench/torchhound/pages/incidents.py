"""Incidents, each with how far its bisection has come."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial

from torchhound.base.wording import counted
from torchhound.bisection.answers import is_answer, read_answer
from torchhound.bisection.state import has_request, is_finished, result_key
from torchhound.incidents.lost import IS_REAL_SIGNAL, find_lost_incidents, name_lost_records
from torchhound.incidents.model import Incident
from torchhound.incidents.records import read_incidents
from torchhound.judge.table import to_rows
from torchhound.judge.verdicts import Verdict
from torchhound.pages.paths import NoPageError
from torchhound.pages.runs import last_summaries
from torchhound.records.bisection import BisectionResult
from torchhound.report.bisection import HEADLINES
from torchhound.report.phrases import change
from torchhound.store.objects import if_intact
from torchhound.store.snapshot import Snapshot
from torchhound.store.verdicts import intact_summary, judged_targets

_CHECKED_DAYS = 28
_OUTCOMES = HEADLINES | {"inconclusive": "The bisection is inconclusive"}


@dataclass(frozen=True)
class Followed:
    incident: Incident
    result: BisectionResult | None
    is_bisecting: bool
    is_damaged: bool
    """The bisection has a result, which cannot be read."""

    @property
    def worst(self) -> Verdict:
        return self.incident.signals[0].verdict

    @property
    def effect(self) -> str:
        worst = self.worst
        return change(worst.ratio, worst.low, worst.high, worst.metric) or (
            "gives a wrong output" if worst.kind == "output" else "is broken"
        )

    @property
    def cause(self) -> str:
        """The answer so far, in a line."""
        if self.result is None:
            unanswered = "Bisecting" if self.is_bisecting else "Not bisected"
            return "The bisection's result cannot be read" if self.is_damaged else unanswered
        if not self.result.culprits:
            return _OUTCOMES.get(self.result.outcome, self.result.outcome)
        first, *others = self.result.culprits
        more = f", and {counted(len(others), 'other culprit')}" if others else ""
        if len(first.commits) == 1:
            about = "".join(f" {commit.subject} ({commit.author})" for commit in first.details)
            return f"{first.commits[0][:12]}{about}{more}"
        if first.commits:
            return f"One of {counted(len(first.commits), 'commit')}{more}"
        return f"Between {first.control.name} and {first.treatment.name}{more}"


def stored_incidents(snapshot: Snapshot) -> list[Incident]:
    """The open ones first, then the newest."""
    incidents = if_intact(partial(read_incidents, snapshot)) or []
    return sorted(incidents, key=lambda each: (each.state == "open", each.night, each.id), reverse=True)


def check_incidents(snapshot: Snapshot) -> None:
    """Name the records that are gone, of the known incidents and of those that the last nights opened."""
    name_lost_records(snapshot, stored_incidents(snapshot))
    for target in judged_targets(snapshot):
        tables = (intact_summary(snapshot, each) for each in last_summaries(snapshot, target, _CHECKED_DAYS))
        signals = [row for table in tables if table for row in to_rows(table, IS_REAL_SIGNAL)]
        find_lost_incidents(snapshot, target, signals, stored_incidents(snapshot))


def named_incident(snapshot: Snapshot, incident_id: str) -> Incident:
    """The start of an id will do, since the form of the DAG `bisection` takes one and links here."""
    found = [each for each in stored_incidents(snapshot) if each.id.startswith(incident_id.lower())]
    if incident_id and len(found) == 1:
        return found[0]
    raise NoPageError(f"The store has no incident {incident_id} that can be read.")


def follow(snapshot: Snapshot, incidents: Iterable[Incident]) -> list[Followed]:
    incidents = list(incidents)
    snapshot.prefetch(result_key(name) for incident in incidents for name in incident.bisections)
    return [follow_bisections(snapshot, incident, incident.bisections) for incident in incidents]


def follow_bisections(snapshot: Snapshot, incident: Incident, bisections: Sequence[str]) -> Followed:
    """The incident as these of its bisections show it."""
    finished = [name for name in bisections if is_finished(snapshot, name)]
    waiting = (name for name in bisections if name not in finished)
    is_bisecting = incident.state == "open" and any(has_request(snapshot, name) for name in waiting)
    result = if_intact(partial(read_answer, snapshot, finished))
    if is_bisecting and not (result and is_answer(result)):  # what an earlier try found is being replaced
        return Followed(incident, None, True, False)
    return Followed(incident, result, is_bisecting, bool(finished) and result is None)

"""Incidents, each with how far its bisection has come."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from itertools import chain

from torchhound.bisection.results import Result
from torchhound.bisection.state import key, read_result, result_key
from torchhound.judge.incidents import Incident
from torchhound.judge.verdicts import Verdict
from torchhound.pages.snapshot import NoPageError, Snapshot
from torchhound.report.bisection import HEADLINES
from torchhound.report.phrases import change, counted
from torchhound.store.incidents import fold_incident, incident_records

_OUTCOMES = HEADLINES | {"inconclusive": "The bisection is inconclusive"}


@dataclass(frozen=True)
class Followed:
    incident: Incident
    result: Result | None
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
    """The open ones first, then the newest. Each is read apart, so that a damaged one hides no other."""
    records = incident_records(snapshot)
    snapshot.prefetch(chain(*records))
    incidents = filter(
        None, (snapshot.attempt(keys[0], partial(fold_incident, snapshot, keys)) for keys in records)
    )
    return sorted(incidents, key=lambda each: (each.state == "open", each.night, each.id), reverse=True)


def named_incident(snapshot: Snapshot, incident_id: str) -> Incident:
    for incident in stored_incidents(snapshot):
        if incident.id == incident_id:
            return incident
    raise NoPageError(f"The store has no incident {incident_id} that can be read.")


def follow(snapshot: Snapshot, incidents: Iterable[Incident]) -> list[Followed]:
    incidents = list(incidents)
    snapshot.prefetch(result_key(incident.id) for incident in incidents)
    return [_follow(snapshot, incident) for incident in incidents]


def _follow(snapshot: Snapshot, incident: Incident) -> Followed:
    if not snapshot.exists(result_key(incident.id)):
        is_bisecting = incident.state == "open" and snapshot.exists(key(incident.id, "request.json"))
        return Followed(incident, None, is_bisecting, False)
    result = snapshot.attempt(result_key(incident.id), partial(read_result, snapshot, incident.id))
    return Followed(incident, result, False, result is None)

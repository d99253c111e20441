"""Reads incidents with the results of their bisections, and reports them as a list or one by one."""

import datetime as dt
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic_core import to_jsonable_python

from torchhound.base.names import BISECTION
from torchhound.base.wording import counted
from torchhound.bisection.activity import STUCK_AFTER, last_progress, progress_prefix
from torchhound.bisection.answers import is_answer, read_answer
from torchhound.bisection.state import has_request, is_finished, key, with_results
from torchhound.incidents.model import Incident, Mute
from torchhound.judge.verdicts import Verdict
from torchhound.records.bisection import BisectionResult
from torchhound.report.actions import actions_table, mute_paragraph
from torchhound.report.bisection import bisection_document, bisection_headline, bisection_json, culprit_title
from torchhound.report.checks import check_document
from torchhound.report.document import Code, Document, Heading, Line, Paragraph, Span, Table
from torchhound.report.phrases import change
from torchhound.report.verdicts import verdicts_document
from torchhound.store import Store
from torchhound.store.copies import prefetch_copied

_HEADER = ("incident", "state", "target", "night", "worst", "culprit")


@dataclass(frozen=True)
class IncidentStatus:
    """An incident, and how far its bisections have come."""

    incident: Incident
    result: BisectionResult | None = None
    """Of its finished bisections together."""
    is_bisecting: bool = False
    is_damaged: bool = False
    """A bisection has finished, but its result cannot be read."""
    stuck_since: dt.datetime | None = None
    """The last progress of a bisection that has made none for a long time."""

    @property
    def current_result(self) -> BisectionResult | None:
        """A result that named no cause does not count while another bisection is running."""
        return None if self.is_bisecting and not (self.result and is_answer(self.result)) else self.result

    @property
    def worst(self) -> Verdict:
        return self.incident.signals[0].verdict

    @property
    def effect(self) -> str:
        worst = self.worst
        failure = "gives a wrong output" if worst.kind == "output" else "is broken"
        return change(worst.ratio, worst.low, worst.high, worst.metric) or failure

    @property
    def cause(self) -> str:
        """What is known of the cause so far, in one line."""
        if (result := self.current_result) is None:
            if self.stuck_since:
                return f"Bisection stuck since {self.stuck_since:%Y-%m-%d}"
            idle = "The bisection's result cannot be read" if self.is_damaged else "Not bisected"
            return "Bisecting" if self.is_bisecting else idle
        if not result.culprits:
            return bisection_headline(result)
        first, *others = result.culprits
        author = f" ({first.details[0].author})" if len(first.commits) == len(first.details) == 1 else ""
        more = f", and {counted(len(others), 'other culprit')}" if others else ""
        return f"{culprit_title(first)}{author}{more}"

    @property
    def advice(self) -> str:
        """For a stuck bisection: what is known of why, and what to do. Otherwise it is empty."""
        if (since := self.stuck_since) is None:
            return ""
        failed = [each for each in self.incident.failed_runs if each.dag == BISECTION and each.time >= since]
        why = (
            f"Its run {failed[-1].run} failed: {failed[-1].reason.rstrip('.')}."
            if failed
            else f"Look in Airflow for a run of the DAG {BISECTION} that has failed or is waiting."
        )
        return (
            f"The bisection has made no progress since {since:%Y-%m-%d}. {why} Remove the cause, then resume "
            f"it from the incident's page, or run: torchhound incidents bisect {self.incident.id}"
        )


def read_status(store: Store, incident: Incident, only: str = "") -> IncidentStatus:
    """With `only`, the id of one of the incident's bisections, the others are ignored."""
    bisections = [only] if only else incident.bisections
    finished = [name for name in bisections if is_finished(store, name)]
    waiting = (name for name in bisections if name not in finished)
    is_bisecting = incident.state == "open" and any(has_request(store, name) for name in waiting)
    result = read_answer(store, finished)
    stuck_since = _stuck_since(store, incident) if is_bisecting else None
    return IncidentStatus(incident, result, is_bisecting, bool(finished) and result is None, stuck_since)


def _stuck_since(store: Store, incident: Incident) -> dt.datetime | None:
    newest_signal = dt.datetime.combine(max(row.night for row in incident.signals), dt.time(), dt.UTC)
    last = last_progress(store, incident.id) or newest_signal
    return last if dt.datetime.now(dt.UTC) - last > STUCK_AFTER else None


def read_statuses(store: Store, incidents: Iterable[Incident]) -> list[IncidentStatus]:
    """In the order of `by_urgency`. The results are fetched in parallel."""
    incidents = by_urgency(incidents)
    view = with_results(store, [name for incident in incidents for name in incident.bisections])
    for incident in incidents:
        if incident.state == "open" and not is_finished(view, incident.bisections[-1]):
            view.list_ahead(progress_prefix(incident.id))
    # A request shows that an open incident is being bisected, and how to combine several results.
    asked = (each for each in incidents if each.state == "open" or each.later_bisections)
    prefetch_copied(view, [key(name, "request.json") for incident in asked for name in incident.bisections])
    return [read_status(view, incident) for incident in incidents]


def by_urgency(incidents: Iterable[Incident]) -> list[Incident]:
    """The open ones first, from the newest night. Then the closed ones, from the last to be closed."""
    return sorted(incidents, key=lambda each: (each.closed, each.night, each.id), reverse=True)


def incidents_document(statuses: Sequence[IncidentStatus], mutes: Sequence[Mute]) -> Document:
    still_open = sum(each.incident.state == "open" for each in statuses)
    return [
        Heading(counted(still_open, "open incident").capitalize()),
        Table(_HEADER, list(map(_row, statuses))),
        *(Paragraph((Code(each.incident.id), ": ", Code(each.advice))) for each in statuses if each.advice),
        *map(mute_paragraph, mutes),
    ]


def incidents_json(statuses: Sequence[IncidentStatus], mutes: Sequence[Mute]) -> dict[str, Any]:
    return {"incidents": list(map(incident_json, statuses)), "mutes": to_jsonable_python(mutes)}


def incident_document(incident: Incident, result: BisectionResult | None = None) -> Document:
    return [
        Heading(incident_title(incident)),
        Paragraph(Code(incident.closing_reason)),
        *verdicts_document([row.verdict for row in incident.signals]),
        *(bisection_document(result) if result else ()),
        *(block for check in incident.checks for block in check_document(check)),
    ]


def status_document(status: IncidentStatus, mutes: Sequence[Mute]) -> Document:
    """The incident, with how its bisection stands and who has acted on it. `mutes` are all of the store's."""
    progress = status.advice or ("A bisection is in progress." if status.is_bisecting else "")
    return [
        *incident_document(status.incident, status.result),
        Paragraph(Code(progress)),
        actions_table(status.incident, mutes),
    ]


def incident_json(status: IncidentStatus) -> dict[str, Any]:
    incident, result = status.incident, status.result
    return {
        "id": incident.id,
        "state": incident.state,
        **to_jsonable_python(incident),
        "bisection": result and bisection_json(result),
        "stuck_since": to_jsonable_python(status.stuck_since),
    }


def incident_title(incident: Incident) -> Line:
    is_one_night = incident.night - incident.control == dt.timedelta(days=1)
    when = f"on {incident.night}" if is_one_night else f"between {incident.control} and {incident.night}"
    what = f", {_state(incident)}: {counted(len(incident.cases), 'case')} on "
    return "Incident ", Code(incident.id), what, Code(incident.target), f" got worse {when}."


def worst_signal(incident: Incident) -> str:
    """What follows the worst case's name in a summary: `1.25× slower, and 2 more`."""
    worst, more = incident.signals[0].verdict, len(incident.cases) - 1
    moved = change(worst.ratio, None, None, worst.metric) or worst.verdict
    return f"{moved}, and {more} more" if more else moved


def _state(incident: Incident) -> str:
    return f"recovered on {incident.recovery.night}" if incident.recovery else incident.state


def _row(status: IncidentStatus) -> list[Span]:
    incident, result = status.incident, status.result
    # Closing an incident cancels its bisection, whose outcome is then inconclusive.
    has_cause = incident.state == "open" or (result and result.outcome != "inconclusive")
    worst, cause = f"{status.worst.case} {worst_signal(incident)}", status.cause if has_cause else ""
    return list(map(Code, (incident.id, _state(incident), incident.target, incident.night, worst, cause)))

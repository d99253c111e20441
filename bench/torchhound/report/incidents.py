"""Incidents, as a list and one by one."""

import datetime as dt
from collections.abc import Callable, Sequence
from typing import Any

from pydantic import TypeAdapter
from rich.console import Group, RenderableType

from torchhound.base.wording import counted
from torchhound.incidents.model import Incident, Mute
from torchhound.records.bisection import BisectionResult
from torchhound.report import markdown, text
from torchhound.report.bisection import bisection_json, bisection_markdown, bisection_text
from torchhound.report.checks import check_markdown, check_text
from torchhound.report.phrases import change
from torchhound.report.verdicts import verdicts_markdown, verdicts_text

IncidentAndResult = tuple[Incident, BisectionResult | None]
"""An incident, with the answer of its bisections if there is one."""

_HEADER = ("incident", "state", "target", "night", "worst", "culprit")


def incidents_text(followed: Sequence[IncidentAndResult], mutes: Sequence[Mute]) -> RenderableType:
    table = [text.table(_HEADER, map(_cells, followed))] if followed else []
    muted = (text.plain(f"{mute.case} is muted until {mute.until}. {mute.reason}") for mute in mutes)
    return Group(text.plain(_tally(followed), "bold"), *table, *muted)


def incidents_markdown(followed: Sequence[IncidentAndResult], mutes: Sequence[Mute]) -> str:
    rows = [[markdown.code(cell) for cell in _cells(each)] for each in followed]
    muted = (
        f"{markdown.code(mute.case)} is muted until {mute.until}. {markdown.code(mute.reason)}".strip()
        for mute in mutes
    )
    return "\n\n".join(
        (f"**{_tally(followed)}**", *([markdown.table(_HEADER, rows)] if rows else []), *muted)
    )


def incidents_json(followed: Sequence[IncidentAndResult], mutes: Sequence[Mute]) -> dict[str, Any]:
    return {
        "incidents": [incident_json(*each) for each in followed],
        "mutes": TypeAdapter(list[Mute]).dump_python(list(mutes), mode="json"),
    }


def incident_text(incident: Incident, result: BisectionResult | None = None) -> RenderableType:
    return Group(
        text.plain(f"{incident_title(incident)} {incident.closing_reason}", "bold"),
        verdicts_text([row.verdict for row in incident.signals]),
        *([bisection_text(result)] if result else []),
        *(Group("", check_text(check)) for check in incident.checks),
    )


def incident_markdown(incident: Incident, result: BisectionResult | None = None) -> str:
    title = f"**{incident_title(incident, markdown.code)}** {markdown.code(incident.closing_reason)}".strip()
    table = verdicts_markdown([row.verdict for row in incident.signals])
    answer = [bisection_markdown(result)] if result else []
    return "\n\n".join((title, table, *answer, *map(check_markdown, incident.checks)))


def incident_json(incident: Incident, result: BisectionResult | None = None) -> dict[str, Any]:
    body = TypeAdapter(Incident).dump_python(incident, mode="json")
    return {
        "id": incident.id,
        "state": incident.state,
        **body,
        "bisection": result and bisection_json(result),
    }


def _tally(followed: Sequence[IncidentAndResult]) -> str:
    still_open = sum(incident.state == "open" for incident, _ in followed)
    return counted(still_open, "open incident").capitalize()


def _state(incident: Incident) -> str:
    return f"recovered on {incident.recovery.night}" if incident.recovery else incident.state


def incident_title(incident: Incident, quote: Callable[[str], str] = str) -> str:
    span = (
        "on"
        if incident.night - incident.control == dt.timedelta(days=1)
        else f"between {incident.control} and"
    )
    cases = f"{counted(len(incident.cases), 'case')} on {quote(incident.target)}"
    return f"Incident {quote(incident.id)}, {_state(incident)}: {cases} got worse {span} {incident.night}."


def _cells(followed: IncidentAndResult) -> tuple[str, ...]:
    incident, _ = followed
    worst = incident.signals[0].verdict
    more = f", and {len(incident.cases) - 1} more" if len(incident.cases) > 1 else ""
    summary = f"{worst.case} {change(worst.ratio, None, None, worst.metric) or worst.verdict}{more}"
    return incident.id, _state(incident), incident.target, str(incident.night), summary, _culprit(*followed)


def _culprit(incident: Incident, result: BisectionResult | None) -> str:
    # A cancelled bisection is inconclusive too.
    if result is None or (result.outcome == "inconclusive" and incident.state != "open"):
        return ""
    if result.outcome != "found":
        return result.outcome.replace("_", " ")
    named = [culprit.commits for culprit in result.culprits]
    return ", ".join(commits[0][:12] if len(commits) == 1 else "a range" for commits in named)

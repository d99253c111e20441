"""Writes the text of the issue for a group of incidents. It reads the store, and never asks GitHub."""

import datetime as dt
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from pyarrow.compute import field

from torchhound.base.ids import digest
from torchhound.base.wording import package_changes
from torchhound.comparisons.reproduce import reproduce_command
from torchhound.incidents.bisecting import bisected_job
from torchhound.incidents.model import Incident
from torchhound.pages.paths import framed_url, incident_path
from torchhound.records.build import Build
from torchhound.records.jobs import Job
from torchhound.records.operators import operator_of
from torchhound.report.bisection import bisection_document, culprit_title
from torchhound.report.checks import check_document
from torchhound.report.document import (
    Block,
    Code,
    Document,
    Facts,
    Heading,
    Items,
    Line,
    Paragraph,
    Span,
    Table,
)
from torchhound.report.groups import case_names
from torchhound.report.incidents import IncidentStatus, incident_title, read_status, worst_signal
from torchhound.report.markdown import as_markdown, code
from torchhound.report.verdicts import verdicts_document
from torchhound.store import Store, samples
from torchhound.store.jobs import completed_cases
from torchhound.store.objects import if_intact
from torchhound.store.verdicts import read_verdicts

# A title is not Markdown, so nothing can be escaped in it.
_SAFE_IN_A_TITLE = re.compile(r"(?!.*gh-\d)[\w\[\],=-]{1,80}", re.ASCII | re.I)
_SAFE_BUILD_NAME = re.compile(r"(?!.*gh-\d)[\w ./-]{1,80}", re.ASCII | re.I)
_KINDS = {"time": "Slowdown", "memory": "Memory growth", "failure": "Failure", "output": "Wrong output"}


@dataclass(frozen=True)
class Draft:
    title: str
    markdown: str
    links: str
    """Markdown that holds no users' text, and so is posted as it is."""
    comments: dict[str, Document]
    """By name. An edit notifies nobody, so a culprit also gets a comment."""
    closing: Literal["completed", "not_planned"] | None
    """GitHub's reason for closing it, once no incident is open."""


def draft_issue(store: Store, group: Sequence[Incident], airflow_url: str) -> Draft:
    statuses = [read_status(store, incident) for incident in group]
    culprits = {
        culprit.commits: Code(culprit_title(culprit))
        for status in statuses
        for culprit in (status.result.culprits if status.result else ())
        if culprit.commits
    }
    document: Document = [Heading(_summary(group))]
    document += (Paragraph(("Culprit: ", title)) for title in culprits.values())
    for status in statuses:
        document += _section(store, status)
    states = {incident.state for incident in group}
    return Draft(
        title=_title(group[0]),
        markdown=as_markdown(document),
        links=_links(group, airflow_url),
        comments={
            f"culprit {digest(commits)}": [
                Paragraph(("The bisection found a culprit: ", title, ". See above."))
            ]
            for commits, title in culprits.items()
        },
        closing=None if "open" in states else "completed" if "recovered" in states else "not_planned",
    )


def _title(first: Incident) -> str:
    case = first.signals[0].verdict.case
    name = next(filter(_SAFE_IN_A_TITLE.fullmatch, (case, operator_of(case))), "a case")
    build = first.build_name if _SAFE_BUILD_NAME.fullmatch(first.build_name) else "nightly"
    return f"{_KINDS[first.kind]} in {build} {first.night}: {name} {worst_signal(first)}"


def _links(group: Sequence[Incident], airflow_url: str) -> str:
    links = (f"[{code(each.target)}]({framed_url(airflow_url, incident_path(each.id))})" for each in group)
    return f"In Airflow: {', '.join(links)}" if airflow_url else ""


def _summary(group: Sequence[Incident]) -> Line:
    spans: list[Span] = []
    for state in ("open", "recovered", "accepted", "retired"):
        if targets := [incident.target for incident in group if incident.state == state]:
            spans += [f"{state.capitalize()} on ", Code(", ".join(targets)), ". "]
    return tuple(spans)


def _section(store: Store, status: IncidentStatus) -> Document:
    incident, result = status.incident, status.result
    worst = incident.signals[0]
    facts = {f"{incident.state} because": incident.closing_reason}
    if source := incident.source:
        facts |= {"package": source.package, "repository": source.repo or "", "branch": source.branch or ""}
    control, treatment = (Build(name=f"nightly:{night}") for night in (incident.control, incident.night))
    if job := bisected_job(store, incident.id):
        control, treatment = job.control, job.treatment
        facts |= {
            "device": f"{job.device} on {worst.machine_class}",
            "differs": ", ".join(if_intact(lambda: _package_changes(store, job)) or ()),
            "reproduce": reproduce_command(job, control, treatment, worst.verdict.case),
        }
    builds = [
        (arm, *(Code(fact) if fact else "unknown" for fact in (build.name, build.version, build.commit)))
        for arm, build in (("control", control), ("treatment", treatment))
    ]
    return [
        Heading(Code(incident.target), 2),
        Paragraph(incident_title(incident)),
        Table(("arm", "build", "version", "commit"), builds),
        Facts(list(facts.items())),
        Heading("Affected cases", 3),
        *verdicts_document([row.verdict for row in incident.signals]),
        *_added_and_dropped(store, incident),
        Heading("Bisection", 3),
        *(bisection_document(result) if result else [Paragraph("No result yet.")]),
        Paragraph(
            f"The bisection has been stuck since {stuck:%Y-%m-%d}." if (stuck := status.stuck_since) else ""
        ),
        *([Heading("Proposed fixes", 3)] if incident.checks else ()),
        *(block for check in incident.checks for block in check_document(check)),
    ]


def _package_changes(store: Store, job: Job) -> list[str]:
    """Each result of a job holds the packages of both builds."""
    for case in completed_cases(store, job):
        if samples.has_result(store, job, case):
            _, conditions = samples.read_result(store, job, case)
            return package_changes(conditions.control, conditions.treatment)
    return []


def _added_and_dropped(store: Store, incident: Incident) -> Iterator[Block]:
    """Reads every night of the incident's range, since its own comparison may have run only a few cases."""
    first, turnover = incident.control + dt.timedelta(days=1), field("verdict").isin(("added", "removed"))
    rows = read_verdicts(store, incident.target, first, incident.night, turnover)
    for label, word in (("added", "added"), ("dropped", "removed")):
        cases = sorted({row.verdict.case for row in rows if row.verdict.verdict == word})
        yield Paragraph(f"Cases {label}:" if cases else f"Cases {label}: none.")
        yield Items(list(map(Code, case_names(cases))))

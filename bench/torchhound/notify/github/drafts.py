"""What the issue of a group of incidents should say, from the store alone."""

import datetime as dt
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from pyarrow.compute import field

from torchhound.base.ids import digest
from torchhound.base.wording import package_changes
from torchhound.bisection.answers import read_answer
from torchhound.bisection.state import read_request
from torchhound.comparisons.comparison import reproduce_command
from torchhound.incidents.model import Incident
from torchhound.pages.paths import framed_url, incident_path
from torchhound.records.bisection import BisectionResult
from torchhound.records.build import Build
from torchhound.records.jobs import Completion, Job
from torchhound.report.bisection import bisection_markdown, culprit_title
from torchhound.report.checks import check_markdown
from torchhound.report.incidents import incident_title
from torchhound.report.markdown import code, fact, table
from torchhound.report.phrases import change
from torchhound.report.verdicts import verdicts_markdown
from torchhound.store import Store, samples
from torchhound.store.jobs import completion_key
from torchhound.store.objects import if_intact
from torchhound.store.records import find_record
from torchhound.store.verdicts import read_verdicts

# A title is not Markdown, so nothing can be escaped in it.
_FIT_FOR_A_TITLE = re.compile(r"(?!.*gh-\d)[\w\[\],=-]{1,80}", re.ASCII | re.I)
_KINDS = {"time": "Slowdown", "memory": "Memory growth", "failure": "Failure", "output": "Wrong output"}


@dataclass(frozen=True)
class Draft:
    title: str
    markdown: str
    links: str
    """Markdown that holds no users' text, and so is posted as it is."""
    comments: dict[str, str]
    """By name. An edit notifies nobody, so a culprit also gets a comment."""
    closing: Literal["completed", "not_planned"] | None
    """GitHub's reason for closing it, once no incident is open."""


def draft_issue(store: Store, group: Sequence[Incident], airflow_url: str) -> Draft:
    results = [read_answer(store, incident.bisections) for incident in group]
    culprits = {
        culprit.commits: code(culprit_title(culprit))
        for result in results
        for culprit in (result.culprits if result else ())
        if culprit.commits
    }
    parts = [f"**{_summary(group)}**", *(f"Culprit: {title}" for title in culprits.values())]
    for incident, result in zip(group, results, strict=True):
        parts += _section(store, incident, result)
    states = {incident.state for incident in group}
    return Draft(
        title=_title(group[0]),
        markdown="\n\n".join(parts),
        links=_links(group, airflow_url),
        comments={
            f"culprit {digest(commits)}": f"The bisection found a culprit: {title}. The evidence is above."
            for commits, title in culprits.items()
        },
        closing=None if "open" in states else "completed" if "recovered" in states else "not_planned",
    )


def _title(first: Incident) -> str:
    worst, more = first.signals[0].verdict, len(first.cases) - 1
    name = worst.case if _FIT_FOR_A_TITLE.fullmatch(worst.case) else "a case"
    what = f"{name} {change(worst.ratio, None, None, worst.metric) or worst.verdict}"
    return f"{_KINDS[first.kind]} in nightly {first.night}: {what}" + (f", and {more} more" if more else "")


def _links(group: Sequence[Incident], airflow_url: str) -> str:
    links = (f"[{code(each.target)}]({framed_url(airflow_url, incident_path(each.id))})" for each in group)
    return f"In Airflow: {', '.join(links)}" if airflow_url else ""


def _summary(group: Sequence[Incident]) -> str:
    targets = {
        state: ", ".join(code(incident.target) for incident in group if incident.state == state)
        for state in ("open", "recovered", "accepted", "retired")
    }
    return " ".join(f"{state.capitalize()} on {names}." for state, names in targets.items() if names)


def _section(store: Store, incident: Incident, result: BisectionResult | None) -> list[str]:
    request = if_intact(lambda: read_request(store, incident.id))
    job = request.workload if request and isinstance(request.workload, Job) else None
    worst = incident.signals[0]
    facts = {f"{incident.state} because": incident.closing_reason}
    control, treatment = (Build(name=f"nightly:{night}") for night in (incident.control, incident.night))
    if job:
        control, treatment = job.control, job.treatment
        facts |= {
            "device": f"{job.device} on {worst.machine_class}",
            "differs": ", ".join(if_intact(lambda: _package_changes(store, job)) or ()),
            "reproduce": reproduce_command(job, control, treatment, worst.verdict.case),
        }
    builds = [_build_row("control", control), _build_row("treatment", treatment)]
    return [
        f"## {code(incident.target)}",
        incident_title(incident, code),
        table(("arm", "build", "version", "commit"), builds),
        "\n".join(fact(label, value) for label, value in facts.items() if value),
        "### Affected cases",
        verdicts_markdown([row.verdict for row in incident.signals]),
        *_added_and_dropped(store, incident),
        "### Bisection",
        bisection_markdown(result) if result else "No result yet.",
        *(["### Proposed fixes", *map(check_markdown, incident.checks)] if incident.checks else ()),
    ]


def _package_changes(store: Store, job: Job) -> list[str]:
    """Each result of a job holds the packages of both builds."""
    completion = find_record(store, completion_key(job), Completion)
    for case in completion.cases if completion else ():
        if samples.has_result(store, job, case):
            _, conditions = samples.read_result(store, job, case)
            return package_changes(conditions.control, conditions.treatment)
    return []


def _build_row(arm: str, build: Build) -> tuple[str, ...]:
    return arm, *(code(fact) if fact else "unknown" for fact in (build.name, build.version, build.commit))


def _added_and_dropped(store: Store, incident: Incident) -> list[str]:
    """Over every night of the incident's range, since its own comparison may have run few cases."""
    first, turnover = incident.control + dt.timedelta(days=1), field("verdict").isin(("added", "removed"))
    rows = read_verdicts(store, incident.target, first, incident.night, turnover)
    parts = []
    for label, word in (("added", "added"), ("dropped", "removed")):
        cases = sorted({row.verdict.case for row in rows if row.verdict.verdict == word})
        parts.append(f"Cases {label}:" + ("".join(f"\n- {code(case)}" for case in cases) or " none."))
    return parts

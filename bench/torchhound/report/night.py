"""The report of a night: its comparisons, its self-checks and the incidents that it concerns."""

import datetime as dt
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from torchhound.base.wording import counted
from torchhound.incidents.records import read_incidents
from torchhound.judge.self_check import SelfCheck
from torchhound.judge.verdicts import Verdict
from torchhound.nights.history import in_rank_order
from torchhound.nights.judging import AGAINST, Night, machine_record
from torchhound.nights.runs import NightRun
from torchhound.nights.sequence import Conclusion
from torchhound.nights.status import STATES, NightStatus
from torchhound.report.counts import counts_document
from torchhound.report.document import Block, Code, Document, Heading, Paragraph
from torchhound.report.incidents import IncidentStatus, incident_document, incident_json, read_statuses
from torchhound.report.phrases import build_label, headline
from torchhound.report.verdicts import verdicts_document
from torchhound.store import Store
from torchhound.store.verdicts import WINDOW, summaries, summary_key


@dataclass(frozen=True)
class NightReport:
    """One night of one target."""

    conclusion: Conclusion
    self_checks: SelfCheck
    """The target's, over the recent nights."""
    incidents: Sequence[IncidentStatus]
    """All the target's incidents."""
    is_main_run: bool


def read_report(store: Store, conclusion: Conclusion) -> NightReport:
    run = conclusion.night.run
    incidents = read_statuses(store, read_incidents(store, run.target))
    runs = in_rank_order(store, summaries(store, run.target, run.night, run.night))
    is_main_run = all(main.key == summary_key(run.target, run.night, run.run) for main in runs[:1])
    return NightReport(conclusion, machine_record(store, conclusion.night), incidents, is_main_run)


def nights_document(
    reports: Sequence[NightReport], unmoved: Mapping[NightRun, str] | None = None
) -> Document:
    """`unmoved` has the runs that had nothing to measure, each with where its branch still is."""
    document = [block for report in reports for block in _blocks(report)]
    for run, where in (unmoved or {}).items():
        document += [Heading(f"{run.target}, {run.night}: {STATES['no_commit']}", 2), Paragraph(Code(where))]
    return document


def nights_json(reports: Sequence[NightReport], unmoved: Iterable[NightRun] = ()) -> dict[str, Any]:
    nights = [report.conclusion.night for report in reports]
    statuses = [(night.run, night.plan.control, night.status) for night in nights]
    statuses += [(run, run.night - dt.timedelta(days=1), NightStatus("no_commit")) for run in unmoved]
    return {
        "rows": [
            asdict(row.verdict)
            | {"role": row.role, "target": night.run.target, "control_date": row.control.isoformat()}
            for night in nights
            for row in sorted(
                night.rows, key=lambda row: (row.verdict.verdict != "broken", -row.verdict.harm)
            )
        ],
        "incidents": [incident_json(each) for report in reports for each in report.incidents],
        "announced": [incident.id for report in reports for incident in report.conclusion.announced],
        "nights": [
            {
                "target": run.target,
                "night": run.night.isoformat(),
                "control": control.isoformat(),
                "status": status.state,
                "notes": list(status.notes),
            }
            for run, control, status in statuses
        ],
    }


def _blocks(report: NightReport) -> Iterator[Block]:
    night, checks = report.conclusion.night, report.self_checks
    yield Heading(f"{night.run.target}, {night.run.night}: {night.status.words}", 2)
    yield from (Paragraph(Code(note), "yellow") for note in night.status.notes)
    if not report.is_main_run:
        yield Paragraph("Another run of this night is more complete. The pages and exports prefer it.", "dim")
    for title, builds, verdicts in _comparisons(night):
        yield from (Heading(title), Paragraph(Code(builds), "dim"), *verdicts_document(verdicts))
        yield from counts_document(verdicts)
    if checks.tests:
        alarms = f"{counted(checks.false_alarms, 'false alarm')} in {counted(checks.tests, 'test')}"
        size = (
            f"; a typical case could detect a change of {checks.detectable:.1%}" if checks.detectable else ""
        )
        yield Paragraph(
            f"Self-checks on {night.run.target} in the last {WINDOW.days} days: {alarms}{size}.", "dim"
        )
    if ids := [incident.id for incident in report.conclusion.announced]:
        yield Paragraph((f"Announcing {counted(len(ids), 'incident')}: ", Code(", ".join(ids))), "bold red")
    changed = {incident.id for incident in report.conclusion.incidents}
    for each in report.incidents:
        if each.incident.state == "open" or each.incident.id in changed:
            yield from incident_document(each.incident, each.result)


def _comparisons(night: Night) -> Iterator[tuple[str, str, list[Verdict]]]:
    """Each comparison's headline, builds and verdicts. A self-check is shown only if it failed."""
    for each in night.plan.comparisons:
        job = each.shards[0]
        verdicts = [row.verdict for row in night.rows if (row.role, row.control) == (each.role, each.control)]
        if each.role == "self_check" and not night.passed_self_check:
            yield "The self-check failed.", f"{build_label(job.control)} against itself", verdicts
        elif each.role != "self_check" and verdicts:
            builds = f"{build_label(job.treatment)} against {AGAINST[each.role]}, {build_label(job.control)}"
            yield headline(verdicts), builds, verdicts

"""The report of a night, for the terminal, a task's log, Markdown and JSON."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from rich.console import Group, RenderableType

from torchhound.base.wording import counted
from torchhound.bisection.answers import read_answer
from torchhound.bisection.state import result_key
from torchhound.incidents.records import read_incidents
from torchhound.judge.self_check import SelfCheck
from torchhound.judge.verdicts import Verdict
from torchhound.nights.judging import AGAINST, Night, machine_record
from torchhound.nights.sequence import Conclusion
from torchhound.report.incidents import IncidentAndResult, incident_json, incident_markdown, incident_text
from torchhound.report.markdown import code
from torchhound.report.phrases import build_label, headline
from torchhound.report.text import plain
from torchhound.report.verdicts import verdicts_markdown, verdicts_text
from torchhound.store import Store
from torchhound.store.snapshot import prefetched


@dataclass(frozen=True)
class NightReport:
    """Of one target."""

    conclusion: Conclusion
    self_checks: SelfCheck
    """The target's, over the recent nights."""
    incidents: Sequence[IncidentAndResult]
    """All the target's incidents, the open and the newest first."""

    @property
    def title(self) -> str:
        night = self.conclusion.night
        return f"{night.run.target}, {night.run.night}: {night.status.words}"

    @property
    def current_incidents(self) -> list[IncidentAndResult]:
        """Those that are open, or that this night ended."""
        moved = {incident.id for incident in self.conclusion.incidents}
        return [each for each in self.incidents if each[0].state == "open" or each[0].id in moved]

    @property
    def announcement(self) -> str:
        ids = [incident.id for incident in self.conclusion.announced]
        return f"Announcing {counted(len(ids), 'incident')}: {', '.join(ids)}" if ids else ""

    @property
    def self_check_line(self) -> str:
        record = self.self_checks
        sees = f"; a change of {record.detectable:.1%} shows on a usual case" if record.detectable else ""
        alarms = f"{counted(record.false_alarms, 'false alarm')} in {counted(record.tests, 'test')}"
        return f"Self-checks on {self.conclusion.night.run.target}: {alarms}{sees}." if record.tests else ""


def read_report(store: Store, conclusion: Conclusion) -> NightReport:
    incidents = read_incidents(store, conclusion.night.run.target)
    incidents.sort(key=lambda each: (each.state == "open", each.night), reverse=True)
    view = prefetched(store, (result_key(name) for each in incidents for name in each.bisections))
    followed = [(each, read_answer(view, each.bisections)) for each in incidents]
    return NightReport(conclusion, machine_record(store, conclusion.night), followed)


def nights_text(reports: Sequence[NightReport]) -> RenderableType:
    parts: list[RenderableType] = []
    for report in reports:
        night = report.conclusion.night
        parts += [plain(report.title, "bold"), *(plain(note, "yellow") for note in night.status.notes), ""]
        for title, builds, verdicts in _comparisons(night):
            parts += [plain(title, "bold"), plain(builds, "dim"), verdicts_text(verdicts)]
        parts += filter(None, (plain(report.self_check_line, "dim"), plain(report.announcement, "bold red")))
        parts += (Group("", incident_text(*each)) for each in report.current_incidents)
    return Group(*parts)


def nights_markdown(reports: Sequence[NightReport]) -> str:
    parts = []
    for report in reports:
        night = report.conclusion.night
        parts += [f"## {report.title}", *map(code, night.status.notes)]
        for title, builds, verdicts in _comparisons(night):
            parts += [f"**{title}**", code(builds), verdicts_markdown(verdicts)]
        parts += [report.self_check_line, report.announcement]
        parts += (incident_markdown(*each) for each in report.current_incidents)
    return "\n\n".join(filter(None, parts))


def nights_json(reports: Sequence[NightReport]) -> dict[str, Any]:
    nights = [report.conclusion.night for report in reports]
    return {
        "rows": [
            asdict(row.verdict)
            | {"role": row.role, "target": night.run.target, "control_date": row.control.isoformat()}
            for night in nights
            for row in sorted(
                night.rows, key=lambda row: (row.verdict.verdict != "broken", -row.verdict.harm)
            )
        ],
        "incidents": [incident_json(*each) for report in reports for each in report.incidents],
        "announced": [incident.id for report in reports for incident in report.conclusion.announced],
        "nights": [
            {
                "target": night.run.target,
                "night": night.run.night.isoformat(),
                "control": night.plan.control.isoformat(),
                "status": night.status.state,
                "notes": list(night.status.notes),
            }
            for night in nights
        ],
    }


def _comparisons(night: Night) -> Iterator[tuple[str, str, list[Verdict]]]:
    """The headline, the two builds and the verdicts of each. A self-check is shown only if it failed."""
    for each in night.plan.comparisons:
        job = each.shards[0]
        verdicts = [row.verdict for row in night.rows if (row.role, row.control) == (each.role, each.control)]
        if each.role == "self_check" and not night.passed_self_check:
            yield "The self-check failed.", f"{build_label(job.control)} against itself", verdicts
        elif each.role != "self_check" and verdicts:
            builds = f"{build_label(job.treatment)} against {AGAINST[each.role]}, {build_label(job.control)}"
            yield headline(verdicts), builds, verdicts

"""The report on two builds, which `ab`, `compare` and the DAG `compare` all give."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from torchhound.base.secrets import scrub
from torchhound.base.stopping import STOPPED_BY
from torchhound.base.wording import counted, package_changes
from torchhound.comparisons.comparison import Comparison
from torchhound.comparisons.reproduce import reproduce_command
from torchhound.judge.gate import Gate
from torchhound.judge.verdicts import QUIET, Verdict
from torchhound.records.arms import ArmOptions
from torchhound.records.build import Build
from torchhound.records.explanation import Explanation
from torchhound.report.counts import counts_document, counts_json
from torchhound.report.document import Block, Code, Document, Fact, Facts, Heading, Paragraph
from torchhound.report.explanations import explanation_json, explanations_document
from torchhound.report.groups import case_names
from torchhound.report.not_run import not_run_facts, reasons
from torchhound.report.phrases import BuildSummary, arm_label, headline, screen_note
from torchhound.report.speed_stats import sorted_speeds, speed_stats_document
from torchhound.report.verdicts import verdicts_document

_MOST_FAILING, _MOST_UNMEASURED = 20, 50


@dataclass(frozen=True)
class Report:
    headline: str
    verdicts: Sequence[Verdict]
    """Broken rows first, then from the most harmful to the least."""
    control: BuildSummary
    treatment: BuildSummary
    device: str = ""
    differences: Sequence[str] = ()
    """Between the two machines or their packages, each as `name before → after`."""
    warnings: Sequence[str] = ()
    reproduce: str = ""
    confirmed: bool = True
    """False if the verdicts rest on single runs."""
    notes: Sequence[Fact] = ()
    speed_stats: Sequence[Block] = ()
    explanations: Sequence[Explanation] | None = None
    """None unless they were asked for."""
    all_verdicts: Sequence[Verdict] = ()
    """For the JSON, if `verdicts` leaves some out."""
    extra: Mapping[str, Any] = field(default_factory=dict)
    """More keys for the JSON."""
    unmeasured: Sequence[str] = ()
    """The cases that got no pair, because the run was stopped."""

    @property
    def rows(self) -> list[Verdict]:
        """The rows of the table, signals first. It leaves out what the headline and `facts` already say."""
        hidden = (*QUIET, "failing") if self._many_failing else QUIET
        shown = (
            row
            for row in self.verdicts
            if row.verdict not in hidden and (row.detail or row.verdict not in ("added", "removed"))
            if not row.is_not_run
        )
        unmeasured = set(self.unmeasured)
        return sorted((row for row in shown if row.case not in unmeasured), key=lambda row: not row.is_signal)

    @property
    def case_count(self) -> int:
        return len({row.case for row in self.verdicts})

    @property
    def facts(self) -> list[Fact]:
        """What goes under the table."""
        return [
            ("control", arm_label(self.control)),
            ("treatment", arm_label(self.treatment)),
            ("device", self.device),
            ("differs", ", ".join(self.differences)),
            ("added", ", ".join(case_names(_cases_that_are("added", self.verdicts)))),
            ("dropped", ", ".join(case_names(_cases_that_are("removed", self.verdicts)))),
            ("failing", self._many_failing),
            *not_run_facts(self.verdicts),
            (
                "screened",
                screen_note([row.detectable or 0 for row in self.verdicts if row.verdict == "screened"]),
            ),
            ("unmeasured", self._some_unmeasured),
            *self.notes,
            ("reproduce", self.reproduce),
        ]

    @property
    def _some_unmeasured(self) -> str:
        more = len(self.unmeasured) - _MOST_UNMEASURED
        rest = f" and {more} more, listed in the JSON" if more > 0 else ""
        return ", ".join(self.unmeasured[:_MOST_UNMEASURED]) + rest

    @property
    def _many_failing(self) -> str:
        """A count of the rows that fail with both builds, if listing them would hide the other rows."""
        failing = sum(row.verdict == "failing" and not row.is_not_run for row in self.verdicts)
        return f"{failing} rows with both builds, listed in the JSON" if failing > _MOST_FAILING else ""


def comparison_report(
    comparison: Comparison, gate: Gate | None = None, explanations: Sequence[Explanation] | None = None
) -> Report:
    job, conditions, verdicts = comparison.job, comparison.conditions, comparison.decisive_verdicts
    packages = package_changes(conditions.control, conditions.treatment)
    script = scrub(job.command.script) if job.command else ""
    report = Report(
        headline=headline(verdicts),
        verdicts=verdicts,
        control=_summary(job.control, job.arms[0]),
        treatment=_summary(job.treatment, job.arms[1]),
        device=f"{job.device} on {conditions.machine.machine_class}",
        differences=() if comparison.is_across_frameworks else packages,
        warnings=[*_early_end(comparison), *comparison.warnings],
        unmeasured=comparison.unmeasured,
        reproduce=reproduce_command(job, job.control, job.treatment, job.selection.keyword),
        notes=[("threads", str(job.chosen_threads or "")), ("command", script), ("experiment", job.id)],
        speed_stats=speed_stats_document(comparison),
        explanations=explanations,
        all_verdicts=comparison.verdicts,
        extra={
            "machine": conditions.machine.model_dump(),
            "experiment": job.id,
            "threads": job.threads if job.command else job.measuring.threads,
            "command": script or None,
            "stopped": comparison.stopped,
            "unmeasured": list(comparison.unmeasured),
            "frameworks": dict(zip(("control", "treatment"), conditions.frameworks, strict=True)),
            "speed_stats": list(map(asdict, sorted_speeds(comparison))),
        },
    )
    return _with_gate(report, gate) if gate else report


def report_document(report: Report) -> Document:
    return [
        *report.speed_stats,
        Heading(report.headline),
        *(Paragraph(("Warning: ", Code(warning)), "yellow") for warning in report.warnings),
        *verdicts_document(report.rows, report.case_count),
        *counts_document(report.verdicts),
        *explanations_document(report.explanations),
        Facts(report.facts, 11, "dim"),
    ]


def report_json(report: Report) -> dict[str, Any]:
    verdicts = report.all_verdicts or report.verdicts
    explanations = list(map(explanation_json, report.explanations or ()))
    return {
        "headline": report.headline,
        "rows": [asdict(row) | {"confirmed": report.confirmed} for row in verdicts],
        "counts": counts_json(verdicts),
        **({} if report.explanations is None else {"explanations": explanations}),
        "builds": {"control": asdict(report.control), "treatment": asdict(report.treatment)},
        "device": report.device or None,
        "differences": list(report.differences),
        "added": _cases_that_are("added", verdicts),
        "dropped": _cases_that_are("removed", verdicts),
        "not_run": [{"case": case, "reason": reason} for case, reason in reasons(verdicts).items()],
        "warnings": list(report.warnings),
        "reproduce": report.reproduce,
        **report.extra,
    }


def _summary(build: Build, arm: ArmOptions) -> BuildSummary:
    return BuildSummary(
        build.name, build.version, build.commit, build.detail, arm.masked_variables, arm.requirements
    )


def _early_end(comparison: Comparison) -> list[str]:
    if not comparison.stopped:
        return []
    unmeasured = len(comparison.unmeasured)
    left_out = (
        f", and {unmeasured} of {counted(len(comparison.cases), 'case')} went unmeasured"
        if unmeasured
        else ""
    )
    return [f"The run {STOPPED_BY[comparison.stopped]}, so these results are partial{left_out}."]


def _with_gate(report: Report, gate: Gate) -> Report:
    result = "The gate passes." if gate.passed else f"The gate fails on {counted(len(gate.blocking), 'row')}."
    notes = [
        *(("waived", f"{row.case}, {row.metric}: {waiver.reason}") for row, waiver in gate.waived),
        *(("unused", f"the waiver for {waiver.case}") for waiver in gate.unused),
        *report.notes,
    ]
    details = {
        "passed": gate.passed,
        "blocking": [{"case": row.case, "metric": row.metric} for row in gate.blocking],
        "waived": [{"case": row.case, "metric": row.metric, "reason": by.reason} for row, by in gate.waived],
    }
    return replace(
        report, headline=f"{result} {report.headline}", notes=notes, extra={**report.extra, "gate": details}
    )


def _cases_that_are(word: str, verdicts: Sequence[Verdict]) -> list[str]:
    """The cases with this verdict. The metric is named if the case also has rows with other verdicts."""
    mixed = {row.case for row in verdicts if row.verdict != word}
    rows = (row for row in verdicts if row.verdict == word)
    return list(
        dict.fromkeys(f"{row.case} ({row.metric})" if row.case in mixed else row.case for row in rows)
    )

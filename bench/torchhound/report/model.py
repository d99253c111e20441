"""What a report says, whatever the medium. Every string in it is plain text, and most are users' text."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from torchhound.base.wording import counted, package_changes
from torchhound.comparisons.comparison import Comparison, reproduce_command
from torchhound.judge.gate import Gate
from torchhound.judge.verdicts import Verdict
from torchhound.report.phrases import headline, label

_MOST_FAILING = 20

Fact = tuple[str, str]
"""A label of ours, and its value."""


@dataclass(frozen=True)
class BuildSummary:
    """One of the two builds."""

    name: str
    version: str | None = None
    commit: str | None = None

    @property
    def label(self) -> str:
        return label(self.name, self.version, self.commit)


@dataclass(frozen=True)
class Report:
    headline: str
    verdicts: tuple[Verdict, ...]
    """All of them: broken rows first, then by harm. People are shown `rows`."""
    control: BuildSummary
    treatment: BuildSummary
    device: str = ""
    differences: tuple[str, ...] = ()
    """Between the two machines or their packages, each as `name before → after`."""
    warnings: tuple[str, ...] = ()
    reproduce: str = ""
    confirmed: bool = True
    """False where the verdicts rest on single runs."""
    notes: tuple[Fact, ...] = ()
    extra: Mapping[str, Any] = field(default_factory=dict)
    """More keys for the JSON."""

    @property
    def rows(self) -> tuple[Verdict, ...]:
        """Signals first, without what `folded` and `facts` say as well."""
        hidden = ("unchanged", "failing") if self._many_failing else ("unchanged",)
        shown = (
            row
            for row in self.verdicts
            if row.verdict not in hidden and (row.detail or row.verdict not in ("added", "removed"))
        )
        return tuple(sorted(shown, key=lambda row: not row.is_signal))

    @property
    def folded(self) -> int:
        return sum(row.verdict == "unchanged" for row in self.verdicts)

    @property
    def added(self) -> tuple[str, ...]:
        return self._only("added")

    @property
    def dropped(self) -> tuple[str, ...]:
        return self._only("removed")

    @property
    def facts(self) -> list[Fact]:
        """All that goes under the table, in order."""
        facts = [
            ("control", self.control.label),
            ("treatment", self.treatment.label),
            ("device", self.device),
            ("differs", ", ".join(self.differences)),
            ("added", ", ".join(self.added)),
            ("dropped", ", ".join(self.dropped)),
            ("failing", self._many_failing),
            *self.notes,
            ("reproduce", self.reproduce),
        ]
        return [(name, value) for name, value in facts if value]

    @property
    def _many_failing(self) -> str:
        """Where they would bury the news."""
        failing = sum(row.verdict == "failing" for row in self.verdicts)
        return f"{failing} rows with both builds, listed in the JSON" if failing > _MOST_FAILING else ""

    def _only(self, word: str) -> tuple[str, ...]:
        """The cases with this verdict, with the metric where the verdict is not of the whole case."""
        stayed = {row.case for row in self.verdicts if row.verdict != word}
        rows = (row for row in self.verdicts if row.verdict == word)
        return tuple(dict.fromkeys(f"{r.case} ({r.metric})" if r.case in stayed else r.case for r in rows))


def comparison_report(comparison: Comparison, gate: Gate | None = None) -> Report:
    job, conditions = comparison.job, comparison.conditions
    extra: dict[str, Any] = {"machine": conditions.machine.model_dump(), "experiment": job.id}
    return Report(
        headline=_gate_result(gate) + headline(comparison.verdicts),
        verdicts=tuple(comparison.verdicts),
        control=BuildSummary(job.control.name, job.control.version, job.control.commit),
        treatment=BuildSummary(job.treatment.name, job.treatment.version, job.treatment.commit),
        device=f"{job.device} on {conditions.machine.machine_class}",
        differences=tuple(package_changes(conditions.control, conditions.treatment)),
        warnings=comparison.warnings,
        reproduce=reproduce_command(job, job.control, job.treatment, job.selection.keyword),
        notes=(*(_waivers(gate) if gate else ()), ("experiment", job.id)),
        extra=extra | {"gate": _gate_json(gate)} if gate else extra,
    )


def _gate_result(gate: Gate | None) -> str:
    if gate is None:
        return ""
    return "The gate passes. " if gate.passed else f"The gate fails on {counted(len(gate.blocking), 'row')}. "


def _waivers(gate: Gate) -> tuple[Fact, ...]:
    return (
        *(("waived", f"{row.case}, {row.metric}: {waiver.reason}") for row, waiver in gate.waived),
        *(("unused", f"the waiver for {waiver.case}") for waiver in gate.unused),
    )


def _gate_json(gate: Gate) -> dict[str, Any]:
    return {
        "passed": gate.passed,
        "blocking": [{"case": row.case, "metric": row.metric} for row in gate.blocking],
        "waived": [{"case": row.case, "metric": row.metric, "reason": by.reason} for row, by in gate.waived],
    }

"""The report of a comparison, with its release gate where there is one."""

from dataclasses import asdict
from typing import Any

from rich.console import Group, RenderableType

from torchhound.comparison import Comparison
from torchhound.judge.gate import Gate
from torchhound.report.markdown import code
from torchhound.report.phrases import build_label, counted, headline, package_changes
from torchhound.report.text import plain
from torchhound.report.verdicts import verdicts_markdown, verdicts_text


def comparison_text(comparison: Comparison, gate: Gate | None = None) -> RenderableType:
    return Group(
        plain(_headline(comparison, gate), "bold"),
        verdicts_text(comparison.verdicts),
        *(plain(f"{label:<10} {value}", "dim") for label, value in _facts(comparison, gate)),
    )


def comparison_markdown(comparison: Comparison, gate: Gate | None = None) -> str:
    facts = "\n".join(f"- {label}: {code(value)}" for label, value in _facts(comparison, gate))
    parts = (f"**{_headline(comparison, gate)}**", verdicts_markdown(comparison.verdicts), facts)
    return "\n\n".join(filter(None, parts))


def comparison_json(comparison: Comparison, gate: Gate | None = None) -> dict[str, Any]:
    job = comparison.job
    document = {
        "rows": [asdict(verdict) for verdict in comparison.verdicts],
        "builds": {
            arm: {"name": build.name, "version": build.version, "commit": build.commit}
            for arm, build in (("control", job.control), ("treatment", job.treatment))
        },
        "machine": comparison.conditions.machine.model_dump(),
        "experiment": job.id,
    }
    if gate:
        document["gate"] = {
            "passed": gate.passed,
            "blocking": [{"case": row.case, "metric": row.metric} for row in gate.blocking],
            "waived": [
                {"case": row.case, "metric": row.metric, "reason": by.reason} for row, by in gate.waived
            ],
        }
    return document


def _headline(comparison: Comparison, gate: Gate | None) -> str:
    if gate is None:
        return headline(comparison.verdicts)
    result = "The gate passes" if gate.passed else f"The gate fails on {counted(len(gate.blocking), 'row')}"
    return f"{result}. {headline(comparison.verdicts)}"


def _facts(comparison: Comparison, gate: Gate | None) -> list[tuple[str, str]]:
    job, conditions = comparison.job, comparison.conditions
    facts = [
        ("control", build_label(job.control)),
        ("treatment", build_label(job.treatment)),
        ("machine", conditions.machine.machine_class),
    ]
    if changes := package_changes(conditions.control, conditions.treatment):
        facts.append(("packages", ", ".join(changes)))
    if gate:
        facts += [("waived", f"{row.case}, {row.metric}: {waiver.reason}") for row, waiver in gate.waived]
        facts += [("unused", f"the waiver for {waiver.case}") for waiver in gate.unused]
    return facts

"""The report of two builds, for the terminal, as Markdown and as JSON."""

from dataclasses import asdict
from typing import Any

from rich.console import Group, RenderableType

from torchhound.report import markdown, text
from torchhound.report.markdown import code
from torchhound.report.model import Report
from torchhound.report.text import plain
from torchhound.report.verdicts import verdicts_markdown, verdicts_text


def report_text(report: Report) -> RenderableType:
    return Group(
        plain(report.headline, "bold"),
        *(plain(f"Warning: {warning}", "yellow") for warning in report.warnings),
        verdicts_text(report.rows),
        *(text.fact(label, value, 11, "dim") for label, value in report.facts),
    )


def report_markdown(report: Report) -> str:
    parts = (
        f"**{report.headline}**",
        *(f"Warning: {code(warning)}" for warning in report.warnings),
        verdicts_markdown(report.rows),
        "\n".join(markdown.fact(label, value) for label, value in report.facts),
    )
    return "\n\n".join(filter(None, parts))


def report_json(report: Report) -> dict[str, Any]:
    return {
        "headline": report.headline,
        "rows": [asdict(row) | {"confirmed": report.confirmed} for row in report.verdicts],
        "builds": {"control": asdict(report.control), "treatment": asdict(report.treatment)},
        "device": report.device or None,
        "differences": list(report.differences),
        "added": list(report.added),
        "dropped": list(report.dropped),
        "warnings": list(report.warnings),
        "reproduce": report.reproduce,
        **report.extra,
    }

"""A comparison's report, led by its Speed stats where it has gates or is across frameworks."""

import re
from collections import Counter
from dataclasses import asdict, replace
from typing import Any

from rich.console import Group, RenderableType
from rich.text import Text

from torchhound.base.wording import counted
from torchhound.comparisons.comparison import Comparison
from torchhound.judge.gate import Gate
from torchhound.judge.speeds import Estimate, GateCheck, Speed
from torchhound.report import markdown, text
from torchhound.report.comparison import report_json, report_markdown, report_text
from torchhound.report.model import Report, comparison_report
from torchhound.report.phrases import factor, quantity

_MARKS = {"passed": "✔", "failed": "✘", "undecided": "?"}
_WIDEST = 1000  # an interval whose ends differ by more than this factor says nothing


def stats_text(comparison: Comparison, gate: Gate | None = None) -> RenderableType:
    rest = report_text(_report(comparison, gate))
    if not comparison.speeds:
        return rest
    header = _header(comparison)
    rows = [(each.case, *map(_coloured, _cells(each))) for each in _in_order(comparison)]
    return Group(
        text.plain(_headline(comparison), "bold"), "", text.table(header, rows, header[1:3]), "", rest
    )


def stats_markdown(comparison: Comparison, gate: Gate | None = None) -> str:
    rest = report_markdown(_report(comparison, gate))
    if not comparison.speeds:
        return rest
    case, control, treatment, *others = _header(comparison)
    header = case, markdown.code(control), markdown.code(treatment), *others
    rows = [(markdown.code(each.case), *_cells(each)) for each in _in_order(comparison)]
    return f"**{_headline(comparison)}**\n\n{markdown.table(header, rows)}\n\n{rest}"


def stats_json(comparison: Comparison, gate: Gate | None = None) -> dict[str, Any]:
    control, treatment = comparison.conditions.frameworks
    return report_json(replace(_report(comparison, gate), verdicts=tuple(comparison.verdicts))) | {
        "frameworks": {"control": control, "treatment": treatment},
        "speed_stats": [asdict(each) for each in _in_order(comparison)],
    }


def stats_report(comparison: Comparison, gate: Gate | None = None) -> Report:
    """For a medium with no table of its own for them, the Speed stats are notes."""
    report = _report(comparison, gate)
    if not comparison.speeds:
        return report
    titles = _header(comparison)[1:]
    lines = (
        f"{each.case}: "
        + "; ".join(f"{t} {cell}" for t, cell in zip(titles, _cells(each), strict=True) if cell)
        for each in _in_order(comparison)
    )
    notes = (*(("speed", line) for line in lines), *report.notes)
    return replace(report, headline=f"{_headline(comparison)}. {report.headline}", notes=notes)


def _report(comparison: Comparison, gate: Gate | None) -> Report:
    if not comparison.is_across_frameworks:
        return comparison_report(comparison, gate)
    report = comparison_report(replace(comparison, verdicts=comparison.decisive_verdicts), gate)
    return replace(report, headline=report.headline.removesuffix(": "), differences=())


def _headline(comparison: Comparison) -> str:
    results = Counter(check.result for each in comparison.speeds for check in each.checks)
    others = [f"{results[word]} {word}" for word in ("undecided", "passed") if results[word]]
    return "Speed stats: " + ", ".join([f"{counted(results['failed'], 'gate')} failed", *others])


def _header(comparison: Comparison) -> tuple[str, ...]:
    arms = comparison.conditions.frameworks if comparison.is_across_frameworks else ("control", "treatment")
    return "case", *map(str, arms), "relative speed", "gates", "pairs"


def _in_order(comparison: Comparison) -> list[Speed]:
    """By name, with batch 2 before batch 16."""
    return sorted(comparison.speeds, key=lambda each: re.sub(r"\d+", lambda n: n[0].zfill(20), each.case))


def _cells(speed: Speed) -> tuple[str, ...]:
    times = (quantity(each.value, "s") if each else "" for each in (speed.control, speed.treatment))
    gates = [
        *([_gate(speed.least_ratio, f"≥ {speed.least_ratio.limit:g}")] if speed.least_ratio else []),
        *([_gate(most, f"≤ {quantity(most.limit, 's')}")] if (most := speed.greatest_seconds) else []),
    ]
    return *times, _relative(speed.relative), ", ".join(gates), str(speed.pairs)


def _gate(check: GateCheck, limit: str) -> str:
    return f"{_MARKS[check.result]} {limit}"


def _relative(estimate: Estimate | None) -> str:
    if estimate is None:
        return "not measured"
    if not (estimate.low and estimate.high) or estimate.high > _WIDEST * estimate.low:
        return f"{factor(estimate.value)} (too few pairs)"
    return f"{factor(estimate.value)} ({factor(estimate.low)}–{factor(estimate.high)})"


def _coloured(cell: str) -> Text:
    return text.plain(cell, "red" if _MARKS["failed"] in cell else "")

"""The Speed stats of a comparison: each case's relative speed, and whether it passes its gates."""

import re
from collections import Counter

from torchhound.base.wording import counted
from torchhound.comparisons.comparison import Comparison
from torchhound.judge.speeds import Estimate, Speed
from torchhound.report.document import Code, Document, Heading, Span, Styled, Table
from torchhound.report.phrases import factor, quantity

_MARKS = {"passed": "✔", "failed": "✘", "undecided": "?"}
_WIDEST = 1000  # an interval whose ends differ by more than this factor says nothing


def speed_stats_document(comparison: Comparison) -> Document:
    """Empty unless a case has a gate, or the builds are of different frameworks."""
    if not comparison.speeds:
        return []
    results = Counter(check.result for each in comparison.speeds for check in each.checks)
    others = [f"{results[word]} {word}" for word in ("undecided", "passed") if results[word]]
    headline = "Speed stats: " + ", ".join([f"{counted(results['failed'], 'gate')} failed", *others])
    names = comparison.conditions.frameworks if comparison.is_across_frameworks else ("control", "treatment")
    arms = list(map(Code, names))
    rows = list(map(_row, sorted_speeds(comparison)))
    return [Heading(headline), Table(("case", *arms, "relative speed", "gates", "pairs"), rows, arms)]


def sorted_speeds(comparison: Comparison) -> list[Speed]:
    """By name, with batch 2 before batch 16."""
    return sorted(comparison.speeds, key=lambda each: re.sub(r"\d+", lambda n: n[0].zfill(20), each.case))


def _row(speed: Speed) -> tuple[Span, ...]:
    times = (quantity(each.value, "s") if each else "" for each in (speed.control, speed.treatment))
    gates = []
    if least := speed.least_ratio:
        gates.append(f"{_MARKS[least.result]} ≥ {least.limit:g}")
    if most := speed.greatest_seconds:
        gates.append(f"{_MARKS[most.result]} ≤ {quantity(most.limit, 's')}")
    style = "red" if any(check.result == "failed" for check in speed.checks) else ""
    return (
        Code(speed.case),
        *times,
        _relative(speed.relative),
        Styled(", ".join(gates), style),
        str(speed.pairs),
    )


def _relative(estimate: Estimate | None) -> str:
    if estimate is None:
        return "not measured"
    if not (estimate.low and estimate.high) or estimate.high > _WIDEST * estimate.low:
        return f"{factor(estimate.value)} (too few pairs)"
    return f"{factor(estimate.value)} ({factor(estimate.low)}–{factor(estimate.high)})"

"""A table of verdicts: the worst on top, and the unchanged folded into the headline."""

from collections.abc import Sequence

from rich.console import Group, RenderableType

from torchhound.judge.verdicts import Verdict
from torchhound.report import markdown, text
from torchhound.report.phrases import change, note, quantity

_HEADER = ("verdict", "case", "metric", "change", "control", "treatment", "pairs")
_STYLES = {"broken": "bold red", "regressed": "red", "improved": "green", "fixed": "green"}


def verdicts_text(verdicts: Sequence[Verdict]) -> RenderableType:
    shown = _worth_showing(verdicts)
    rows = [
        (text.plain(row.verdict, _STYLES.get(row.verdict, "yellow")), row.case, *_numbers(row))
        for row in shown
    ]
    notes = [text.plain(f"{row.case}, {row.metric}: {note(row)}") for row in shown if note(row)]
    return Group("", text.table(_HEADER, rows, right=_HEADER[-3:]), *notes, "") if shown else Group()


def verdicts_markdown(verdicts: Sequence[Verdict]) -> str:
    rows = [
        (row.verdict, markdown.code(row.case), *_numbers(row), markdown.code(note(row)))
        for row in _worth_showing(verdicts)
    ]
    return markdown.table((*_HEADER, "note"), rows) if rows else ""


def _worth_showing(verdicts: Sequence[Verdict]) -> list[Verdict]:
    shown = [verdict for verdict in verdicts if verdict.verdict != "unchanged"]
    return sorted(shown, key=lambda verdict: not verdict.is_signal)


def _numbers(row: Verdict) -> tuple[object, ...]:
    moved = change(row.ratio, row.low, row.high, row.metric)
    return row.metric, moved, quantity(row.control, row.unit), quantity(row.treatment, row.unit), row.pairs

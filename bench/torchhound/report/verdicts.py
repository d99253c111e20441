"""A table of verdicts: the worst on top, and the unchanged folded into the headline."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.text import Text

from torchhound.base.wording import counted
from torchhound.judge.verdicts import Verdict
from torchhound.report import markdown, text
from torchhound.report.phrases import change, note, quantity

_HEADER = ("verdict", "case", "metric", "change", "control", "treatment", "pairs")
_STYLES = {"broken": "bold red", "regressed": "red", "improved": "green", "fixed": "green"}


def verdicts_text(verdicts: Sequence[Verdict]) -> RenderableType:
    shown = _worth_showing(verdicts)
    notes = [text.plain(f"{row.case}, {row.metric}: {note(row)}") for row in shown if note(row)]
    return Group("", _Table(shown), *notes, "") if shown else Group()


def verdicts_markdown(verdicts: Sequence[Verdict]) -> str:
    rows = [
        (row.verdict, markdown.code(row.case), _metric(row), *_numbers(row)[1:], markdown.code(note(row)))
        for row in _worth_showing(verdicts)
    ]
    return markdown.table((*_HEADER, "note"), rows) if rows else ""


@dataclass(frozen=True)
class _Table:
    """Where a row does not fit on one line, its values go under its change, so that names stay whole."""

    rows: Sequence[Verdict]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        wide = text.table(
            _HEADER, [(_word(row), row.case, *_numbers(row)) for row in self.rows], _HEADER[-3:]
        )
        if (
            console.measure(wide, options=options.update_width(options.max_width + 1)).maximum
            <= options.max_width
        ):
            yield wide
        else:
            yield text.table(
                _HEADER[:4], [(_word(row), row.case, row.metric, _stacked(row)) for row in self.rows]
            )


def _metric(row: Verdict) -> str:
    """Another tool's file can call a metric anything."""
    return row.metric if re.fullmatch("[a-z]+(_[a-z]+)*", row.metric) else markdown.code(row.metric)


def _word(row: Verdict) -> Text:
    return text.plain(row.verdict, _STYLES.get(row.verdict, "yellow"))


def _stacked(row: Verdict) -> Text:
    _, moved, control, treatment, _ = _numbers(row)
    values = f"{control} → {treatment}, " if control else ""
    lines = (text.plain(moved), text.plain(values + counted(row.pairs, "pair"), "dim"))
    return Text("\n").join(filter(None, lines))


def _worth_showing(verdicts: Sequence[Verdict]) -> list[Verdict]:
    shown = [verdict for verdict in verdicts if verdict.verdict != "unchanged"]
    return sorted(shown, key=lambda verdict: not verdict.is_signal)


def _numbers(row: Verdict) -> tuple[object, ...]:
    moved = change(row.ratio, row.low, row.high, row.metric)
    return row.metric, moved, quantity(row.control, row.unit), quantity(row.treatment, row.unit), row.pairs

"""The report of the change points in a history."""

from collections.abc import Callable, Hashable, Sequence
from datetime import date, datetime, time
from typing import Any

import pandas as pd
from rich.console import Group, RenderableType

from torchhound.base.wording import counted
from torchhound.judge.changes import FEWEST_POINTS, Change
from torchhound.report import markdown, text
from torchhound.report.phrases import factor

_HEADER = ("Series", "From", "Change")


def changes_text(changes: Sequence[Change], history: pd.DataFrame) -> RenderableType:
    headline = text.plain(_headline(changes, history), "bold")
    return Group(headline, text.table(_HEADER, _rows(changes, str))) if changes else headline


def changes_markdown(changes: Sequence[Change], history: pd.DataFrame) -> str:
    headline = f"**{_headline(changes, history)}**"
    return f"{headline}\n\n{markdown.table(_HEADER, _rows(changes, markdown.code))}" if changes else headline


def changes_json(changes: Sequence[Change]) -> dict[str, Any]:
    return {
        "changes": [
            {"series": change.series, "index": _index(change.index), "ratio": change.ratio}
            for change in changes
        ]
    }


def _headline(changes: Sequence[Change], history: pd.DataFrame) -> str:
    if history.empty:
        return "No series to judge yet."
    measured = history["index"].where(history["value"].notna())
    points = measured.groupby(history["series"].array, observed=True).nunique()
    moved = f"{len({change.series for change in changes})} of " if changes else ""
    headline = f"{counted(len(changes), 'change').capitalize()} in {moved}{len(points)} series."
    if short := (points < FEWEST_POINTS).sum():
        headline += f" Too short to judge, with fewer than {FEWEST_POINTS} points: {short}."
    return headline


def _rows(changes: Sequence[Change], quote: Callable[[object], str]) -> list[tuple[str, str, str]]:
    return [(quote(change.series), quote(_index(change.index)), _size(change.ratio)) for change in changes]


def _index(index: Hashable) -> Hashable:
    if isinstance(index, datetime) and index.time() == time() and not index.utcoffset():
        index = index.date()
    return index.isoformat() if isinstance(index, date) else index


def _size(ratio: float | None) -> str:
    if ratio is None:
        return "from or through zero"
    if ratio == 0:
        return "to zero"
    return f"{factor(max(ratio, 1 / ratio))}× {'higher' if ratio > 1 else 'lower'}"

"""The report of the change points in a history."""

from collections.abc import Hashable, Sequence
from datetime import date, datetime, time
from typing import Any

import pandas as pd

from torchhound.base.wording import counted
from torchhound.judge.changes import FEWEST_POINTS, Change
from torchhound.report.document import Code, Document, Heading, Table
from torchhound.report.phrases import factor


def changes_document(changes: Sequence[Change], history: pd.DataFrame) -> Document:
    rows = [(Code(change.series), Code(_index(change.index)), _size(change.ratio)) for change in changes]
    return [Heading(_headline(changes, history)), Table(("Series", "From", "Change"), rows)]


def changes_json(changes: Sequence[Change]) -> dict[str, Any]:
    rows = [{"series": each.series, "index": _index(each.index), "ratio": each.ratio} for each in changes]
    return {"changes": rows}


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

"""Writes CSV in which a spreadsheet cannot mistake text for a formula."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from torchhound.base.printable import spelled_out


def series_csv(series: pd.DataFrame) -> str:
    """In the format that `torchhound changes` reads."""
    ordered = series.sort_values(["series", "index"])[["series", "index", "value"]].itertuples(index=False)
    rows = (
        {"series": name, "index": time.isoformat(), "value": None if pd.isna(value) else value}
        for name, time, value in ordered
    )
    return to_csv(("series", "index", "value"), rows)


def to_csv(columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> str:
    out = io.StringIO()
    writer = csv.writer(out, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)
    return out.getvalue()


def _cell(value: Any) -> Any:
    """A spreadsheet evaluates any cell that starts like a formula, even a quoted one."""
    if not isinstance(value, str):
        return value
    text = spelled_out(value)
    return f"'{text}" if text.lstrip().startswith(tuple("=+-@")) else text

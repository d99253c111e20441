"""The exact counts that differ between two builds."""

from collections.abc import Sequence
from typing import Any

from torchhound.judge.verdicts import Verdict
from torchhound.report.document import Code, Document, Heading, Table

_HEADER = ("case", "count", "control", "treatment")
_MOST_ROWS = 20


def counts_document(verdicts: Sequence[Verdict]) -> Document:
    """In the order of the verdicts, so the counts of the most harmed cases come first."""
    rows = [
        (Code(row.case), count.count, f"{count.control:,}", f"{count.treatment:,}")
        for row in verdicts
        for count in row.counts
        if count.changed
    ]
    shown = f", the first {_MOST_ROWS} of {len(rows)}" if len(rows) > _MOST_ROWS else ""
    title = Heading(f"Counts that changed, for one call{shown}")
    return [title, Table(_HEADER, rows[:_MOST_ROWS], _HEADER[2:])] if rows else []


def counts_json(verdicts: Sequence[Verdict]) -> list[dict[str, Any]]:
    return [{"case": row.case, **vars(count)} for row in verdicts for count in row.counts]

"""Imported history: its rows in the search, the page of a case, and what it adds to the nights' charts."""

import datetime as dt
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import pyarrow.compute as pc

from torchhound.formats.imported_history import ImportedHistory
from torchhound.formats.imported_summary import ImportedSummary
from torchhound.judge.table import is_among
from torchhound.pages.paths import NoPageError, case_digest, slug
from torchhound.pages.runs import night_before
from torchhound.pages.series import History, SeriesView
from torchhound.store.snapshot import Snapshot
from torchhound.store.verdicts import WINDOW

_SEARCHED = ["case", "source"]


@dataclass(frozen=True)
class SeriesRow:
    metric: str
    variant: str
    unit: str
    value: float | None
    """The newest. None if that run failed."""
    points: int
    last: dt.datetime
    changed: dt.datetime | None
    ratio: float | None
    """The time and the size of its newest change, if it has one."""


@dataclass(frozen=True)
class ImportedMatch:
    source: str
    case: str
    series: Sequence[SeriesRow]
    """Of the series that share a metric and a unit, only those that were measured last."""


@dataclass(frozen=True)
class ImportedMatches:
    shown: Sequence[ImportedMatch]
    count: int


@dataclass(frozen=True)
class ImportedCase:
    source: str
    case: str
    histories: Sequence[ImportedHistory]
    other_sources: Sequence[str]


def imported_summary(snapshot: Snapshot) -> ImportedSummary:
    return snapshot.once("imported", lambda: ImportedSummary(snapshot))


def search_imported(snapshot: Snapshot, text: str = "", most: int | None = None) -> ImportedMatches:
    """The cases whose source and name contain every word. Those that changed last come first."""
    table = imported_summary(snapshot).series
    for word in text.split():
        in_case, in_source = (
            pc.match_substring(pc.field(each), word, ignore_case=True) for each in _SEARCHED
        )
        table = table.filter(in_case | in_source)
    cases = table.group_by(_SEARCHED).aggregate([("changed", "max")])
    order = [("changed_max", "descending"), *((name, "ascending") for name in _SEARCHED)]
    shown = cases.sort_by(order)[:most]
    rows = defaultdict(list)
    for row in table.filter(is_among("case", shown["case"].to_pylist())).to_pylist():
        rows[row["source"], row["case"]].append(SeriesRow(*(row[name] for name in SeriesRow.__annotations__)))
    names = zip(shown["source"].to_pylist(), shown["case"].to_pylist(), strict=True)
    return ImportedMatches([ImportedMatch(*each, _current(rows[each])) for each in names], len(cases))


def read_imported_case(snapshot: Snapshot, source_slug: str, case_slug: str) -> ImportedCase:
    histories = imported_histories(snapshot, case_slug)
    own = [each for each in histories if slug(each.series.source) == source_slug]
    if not own:
        raise NoPageError(f"No case {case_slug} was imported from {source_slug}.")
    own.sort(key=lambda each: each.last_time, reverse=True)
    own.sort(key=lambda each: (each.series.unit != "s", each.series.metric))
    source = own[0].series.source
    others = sorted({each.series.source for each in histories} - {source})
    return ImportedCase(source, own[0].series.case, own, others)


def imported_histories(snapshot: Snapshot, case_slug: str) -> list[ImportedHistory]:
    """The series of a case, from every source."""
    found = imported_summary(snapshot).histories(digits) if (digits := case_digest(case_slug)) else []
    return [each for each in found if slug(each.series.case) == case_slug]


def with_imported(snapshot: Snapshot, view: SeriesView) -> SeriesView:
    """Add the imported series of the same case, metric and unit, unless they are from another machine."""
    if not (imported := imported_histories(snapshot, slug(view.case))):
        return view
    return replace(
        view,
        histories=[_beside(each, imported, _first_day(snapshot, view)) for each in view.histories],
        imported_from=sorted({each.series.source for each in imported}),
    )


def _first_day(snapshot: Snapshot, view: SeriesView) -> dt.date:
    """Where the chart starts. If it has room for all nights, the imported runs before them are shown too."""
    newest = night_before(snapshot, view.target) or dt.date.min
    first = dt.date.fromordinal(max(newest.toordinal() - view.days + 1, 2))
    return first if view.days < WINDOW.days or night_before(snapshot, view.target, first) else dt.date.min


def _beside(history: History, imported: Sequence[ImportedHistory], first: dt.date) -> History:
    unit, machines = history.points[-1].row.verdict.unit, {each.row.machine_class for each in history.points}
    same = (
        each.since(first)
        for each in imported
        if (each.series.metric, each.series.unit) == (history.metric, unit)
        if any(may_be_same_machine(each.series.device, machine) for machine in machines)
    )
    return replace(history, imported=[each for each in same if each.values])


def may_be_same_machine(device: str, machine_class: str) -> bool:
    """Whether a file's device can be a night's machine. Many files name none, or only its kind."""
    *processor, own = machine_class.casefold().split(" + ")  # the GPU if there is one, and else the processor
    names = [name for name in device.casefold().split(", ") if name]
    if not names or names == ["cuda" if processor else "cpu"]:
        return True
    return bool(own) and any(own in name or own.endswith(f" {name}") for name in names)


def _current(rows: Sequence[SeriesRow]) -> list[SeriesRow]:
    """asv starts a new series whenever a benchmark's code changes."""
    newest: dict[tuple[str, str], dt.datetime] = {}
    for row in sorted(rows, key=lambda each: each.last):
        newest[row.metric, row.unit] = row.last
    current = (row for row in rows if row.last == newest[row.metric, row.unit])
    return sorted(current, key=lambda row: (row.unit != "s", row.metric))

"""Finds the series that have had no conclusive verdict for several nights in a row.

A streak can be as long as the whole history. So each night stores the streaks under `summaries/`, and a
reader needs only that record and any nights that were judged after it.
"""

import datetime as dt
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby

import pyarrow as pa
from pyarrow.compute import field

from torchhound.judge.table import IS_CHECK, distinct, is_among
from torchhound.nights.history import in_rank_order, without_repeated_cases
from torchhound.nights.status import UNDECIDED, stored_status
from torchhound.store import Store
from torchhound.store.objects import if_intact, note_repaired
from torchhound.store.records import encode_record, find_record
from torchhound.store.verdicts import WINDOW, intact_summaries, summaries

_DAY = dt.timedelta(days=1)

_Series = tuple[str, str]
"""A case and a metric."""


@dataclass(frozen=True)
class Streak:
    case: str
    metric: str
    nights: int
    """Only judged nights count. A night that failed or had no wheel does not end the streak."""
    since: dt.date


@dataclass(frozen=True)
class _Stored:
    night: dt.date
    """The newest night that the streaks include."""
    streaks: tuple[Streak, ...]


def read_streaks(store: Store, target: str, newest: dt.date) -> tuple[Streak, ...]:
    """The streaks that include the last judged night, longest first. `newest` is the last stored night."""
    found = _count_streaks(store, target, newest, _read_stored(store, target))
    return found.streaks if found else ()


def refresh_streaks(store: Store, target: str, changed: dt.date) -> None:
    """Store the streaks again, now that the nights from `changed` on may have new verdicts."""
    stored = _read_stored(store, target)
    still_true = stored if stored and stored.night < changed else None
    if found := _count_streaks(store, target, changed, still_true):
        store.replace(streaks_key(target), encode_record(found))
        note_repaired(streaks_key(target))


def _count_streaks(store: Store, target: str, near: dt.date, stored: _Stored | None) -> _Stored | None:
    """Goes back from the newest night until every streak has ended, or until it meets the stored ones."""
    streaks: dict[_Series, Streak] = {}
    newest, continuing = None, None
    first = stored.night + _DAY if stored else dt.date.min
    for nights, (night, verdicts) in enumerate(_judged_nights(store, target, first, near), 1):
        newest, undecided = newest or night, _undecided_series(verdicts)
        continuing = undecided if continuing is None else continuing & undecided
        streaks |= {series: Streak(*series, nights, night) for series in continuing}
        if not continuing:
            break
    if newest is None:
        return stored
    for earlier in stored.streaks if stored else ():
        if continuing and (series := (earlier.case, earlier.metric)) in continuing:
            streaks[series] = Streak(*series, streaks[series].nights + earlier.nights, earlier.since)
    ordered = sorted(streaks.values(), key=lambda each: (-each.nights, each.case, each.metric))
    return _Stored(newest, tuple(ordered))


def _judged_nights(
    store: Store, target: str, first: dt.date, near: dt.date
) -> Iterator[tuple[dt.date, pa.Table]]:
    """The nights from `first` on, newest first. Those long before `near` are listed only if needed."""
    recent = first if near - first <= WINDOW else near - WINDOW
    spans = [(recent, dt.date.max), *([(first, recent - _DAY)] if first < recent else [])]
    for span in spans:
        listed = list(summaries(store, target, *span))
        for night, runs in groupby(reversed(listed), lambda each: each.night):
            tables = [table for _, table in intact_summaries(store, in_rank_order(store, runs))]
            if tables and tables[0] and stored_status(tables[0]).is_judged:
                yield night, pa.concat_tables(without_repeated_cases(tables, ~IS_CHECK))


def _undecided_series(verdicts: pa.Table) -> set[_Series]:
    """A series is decided if any of the night's comparisons gave it a conclusive verdict."""
    is_undecided = field("verdict").isin(UNDECIDED)
    in_doubt = distinct(verdicts, "case", "metric", where=is_undecided)
    of_these_cases = is_among("case", (case for case, _ in in_doubt))
    return in_doubt - distinct(verdicts, "case", "metric", where=of_these_cases & ~is_undecided)


def _read_stored(store: Store, target: str) -> _Stored | None:
    return if_intact(partial(find_record, store, streaks_key(target), _Stored))


def streaks_key(target: str) -> str:
    return f"summaries/undecided/{target}.json"

"""Reads the verdicts of stored nights, and decides which run comes first if a night was run several times."""

import datetime as dt
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby

import pyarrow as pa
from pyarrow.compute import Expression

from torchhound.judge.table import IS_NIGHT, is_among
from torchhound.nights.status import stored_status
from torchhound.store import Store
from torchhound.store.verdicts import (
    WINDOW,
    Summary,
    intact_summaries,
    intact_summary,
    summaries,
    verdict_table,
)


def run_rank(verdicts: pa.Table | None) -> tuple[bool, int]:
    """Sorts a night's runs: judged runs first, then those with more verdicts. The first is the main run."""
    return (True, 0) if verdicts is None else (not stored_status(verdicts).is_judged, -len(verdicts))


def runs_by_night(store: Store, wanted: Iterable[Summary]) -> list[list[Summary]]:
    """The summaries of each night, with the main run first. A night with a single run is not read."""
    nights = [list(runs) for _, runs in groupby(wanted, lambda each: (each.target, each.night))]
    return [
        sorted(runs, key=lambda each: run_rank(intact_summary(store, each))) if len(runs) > 1 else runs
        for runs in nights
    ]


def night_results(
    store: Store, wanted: Iterable[Summary], columns: Sequence[str]
) -> Iterator[tuple[Summary, pa.Table]]:
    """Each night's verdicts against its control. A case is taken from the first run that has it."""
    found = intact_summaries(store, chain(*runs_by_night(store, wanted)), columns)
    for _, runs in groupby(found, lambda each: (each[0].target, each[0].night)):
        taken: list[pa.Table] = []
        for summary, table in runs:
            is_taken = is_among("case", (case for each in taken for case in each["case"].to_pylist()))
            if rows := table.filter(IS_NIGHT & ~is_taken):
                taken.append(rows)
                yield summary, rows


def recent_runs(store: Store, target: str, night: dt.date) -> list[Summary]:
    """The runs of the nights before this one, oldest first. Each night's main run comes last."""
    earlier = summaries(store, target, night - WINDOW, night - dt.timedelta(days=1))
    return [summary for runs in runs_by_night(store, earlier) for summary in reversed(runs)]


def recent(store: Store, target: str, night: dt.date, where: Expression | None = None) -> pa.Table:
    """The verdicts of `recent_runs`, in that order."""
    return verdict_table(store, recent_runs(store, target, night), where)

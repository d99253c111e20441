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
    summaries,
    verdict_table,
)


def run_rank(verdicts: pa.Table | None) -> tuple[int, ...]:
    """The sort key of a night's runs. The first run is the night's main run, which every reader prefers.

    Judged runs come first, then those that compared more cases with the control, then scheduled runs before
    backfills, and then the later run. Earlier releases did not number runs, so more verdicts break a tie.
    """
    if verdicts is None:
        return (2,)
    status = stored_status(verdicts)
    cases = len(verdicts.select(["case", "role"]).filter(IS_NIGHT)["case"].unique())
    return not status.is_judged, -cases, status.is_backfill, -status.run_number, -len(verdicts)


def in_rank_order(store: Store, runs: Iterable[Summary]) -> list[Summary]:
    """The summaries of one night, with the main run first."""
    return list(chain(*runs_by_night(store, runs)))


def runs_by_night(store: Store, wanted: Iterable[Summary]) -> list[list[Summary]]:
    """The summaries of each night, with the main run first. A night with a single run is not read."""
    nights = [list(runs) for _, runs in groupby(wanted, lambda each: (each.target, each.night))]
    repeated = [run for runs in nights if len(runs) > 1 for run in runs]
    ranks = {run: run_rank(table) for run, table in intact_summaries(store, repeated)}
    return [sorted(runs, key=lambda run: (ranks.get(run, run_rank(None)), run)) for runs in nights]


def without_repeated_cases(runs: Iterable[pa.Table], where: Expression = IS_NIGHT) -> list[pa.Table]:
    """Each run's rows that match `where`, without the cases that a run before it in the list has."""
    taken: list[pa.Table] = []
    for table in runs:
        is_taken = is_among("case", (case for each in taken for case in each["case"].to_pylist()))
        taken.append(table.filter(where & ~is_taken))
    return taken


def night_results(
    store: Store, wanted: Iterable[Summary], columns: Sequence[str]
) -> Iterator[tuple[Summary, pa.Table]]:
    """Each night's verdicts against its control. A case is taken from the first run that has it."""
    found = intact_summaries(store, chain(*runs_by_night(store, wanted)), columns)
    for _, runs in groupby(found, lambda each: (each[0].target, each[0].night)):
        tables = dict(runs)
        for summary, rows in zip(tables, without_repeated_cases(tables.values()), strict=True):
            if rows:
                yield summary, rows


def recent_runs(store: Store, target: str, night: dt.date) -> list[Summary]:
    """The runs of the nights before this one, oldest first. Each night's main run comes last."""
    earlier = summaries(store, target, night - WINDOW, night - dt.timedelta(days=1))
    return [summary for runs in runs_by_night(store, earlier) for summary in reversed(runs)]


def recent(store: Store, target: str, night: dt.date, where: Expression | None = None) -> pa.Table:
    """The verdicts of `recent_runs`, in that order."""
    return verdict_table(store, recent_runs(store, target, night), where)

"""The table `verdicts`: a summary of each run of a night, and of each comparison on demand.

It can be rebuilt from the samples.
"""

import datetime as dt
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import pyarrow as pa
from pyarrow.compute import Expression
from pydantic import TypeAdapter

from torchhound.base.ids import digest
from torchhound.judge.rows import Row
from torchhound.judge.score import Anchored
from torchhound.judge.table import SCHEMA, to_rows, with_newer_columns
from torchhound.records.jobs import ON_DEMAND, Job
from torchhound.store.objects import DamagedObjectError, Store, dated_keys, if_intact
from torchhound.store.parquet import encode_table, read_table
from torchhound.store.snapshot import prefetched

# How much history a night reads. Slower changes are found by the comparison with the anchor.
WINDOW = dt.timedelta(days=90)

_PREFIX = "verdicts/target="
_SCORE_KEY = b"torchhound.score"
_SCORE = TypeAdapter(Anchored)
# Null for a night. Its objects have them all the same, since pandas takes the columns from the first object.
_ON_DEMAND_COLUMNS = {
    **dict.fromkeys(("experiment", "stopped"), pa.string()),
    "time": pa.timestamp("us", "UTC"),
    **dict.fromkeys(("control_build", "control_commit", "treatment_build", "treatment_commit"), pa.string()),
}


class Summary(NamedTuple):
    key: str
    target: str
    night: dt.date


def write_summary(
    store: Store, target: str, night: dt.date, run: str, table: pa.Table, score: Anchored | None = None
) -> None:
    footer = (table.schema.metadata or {}) | ({_SCORE_KEY: _SCORE.dump_json(score)} if score else {})
    store.replace(summary_key(target, night, run), _encoded(table.replace_schema_metadata(footer), run, {}))


def write_on_demand(store: Store, job: Job, table: pa.Table, facts: Mapping[str, object]) -> None:
    """`facts` has the values of the columns that nights leave empty."""
    store.replace(on_demand_key(job), _encoded(table, job.run, facts))


def _encoded(table: pa.Table, run: str, facts: Mapping[str, object]) -> bytes:
    table = table.drop_columns("night").add_column(0, "run", pa.repeat(run, len(table)))
    for name, kind in _ON_DEMAND_COLUMNS.items():
        table = table.append_column(name, pa.repeat(pa.scalar(facts.get(name), kind), len(table)))
    return encode_table(table)


def on_demand_key(job: Job) -> str:
    return f"{_PREFIX}{ON_DEMAND}/date={job.date}/{job.id}.parquet"


def summary_key(target: str, night: dt.date, run: str) -> str:
    return f"{_PREFIX}{target}/date={night}/{digest(run)}.parquet"


def judged_targets(store: Store) -> list[str]:
    """The targets that have nights."""
    names = (
        name.removeprefix("target=") for name in store.folders("verdicts/") if name.startswith("target=")
    )
    return [name for name in names if name != ON_DEMAND]


def summaries(
    store: Store, target: str | None = None, first: dt.date = dt.date.min, last: dt.date = dt.date.max
) -> Iterator[Summary]:
    """List the summaries of the nights `first` to `last`, both included, by target and then by night."""
    if target == ON_DEMAND:
        return
    for name in [target] if target else judged_targets(store):
        for key, night in dated_keys(store, f"{_PREFIX}{name}/date=", first, last):
            yield Summary(key, name, night)


def intact_summary(store: Store, summary: Summary, columns: Sequence[str] = SCHEMA.names) -> pa.Table | None:
    """If the summary is damaged or missing, report that and return None."""
    return if_intact(partial(read_summary, store, summary, columns))


def read_summary(store: Store, summary: Summary, columns: Sequence[str] = SCHEMA.names) -> pa.Table:
    table = with_newer_columns(read_table(store, summary.key, [name for name in columns if name != "night"]))
    try:
        return table.append_column("night", pa.repeat(summary.night, len(table))).select(columns)
    except KeyError as error:
        raise DamagedObjectError(store.location, summary.key, error) from error


def score_in(table: pa.Table) -> Anchored | None:
    """The run's score against the anchor, from the footer of its summary."""
    text = (table.schema.metadata or {}).get(_SCORE_KEY)
    return _SCORE.validate_json(text) if text else None


def intact_summaries(
    store: Store, wanted: Iterable[Summary], columns: Sequence[str] = SCHEMA.names
) -> Iterator[tuple[Summary, pa.Table]]:
    """Read the summaries. A damaged one is reported and skipped, as if its run had not happened."""
    wanted = list(wanted)
    for batch in (wanted[start : start + 50] for start in range(0, len(wanted), 50)):
        snapshot = prefetched(store, (each.key for each in batch))
        for each in batch:
            if (table := intact_summary(snapshot, each, columns)) is not None:
                yield each, table


def verdict_table(store: Store, wanted: Iterable[Summary], where: Expression | None = None) -> pa.Table:
    tables = (table if where is None else table.filter(where) for _, table in intact_summaries(store, wanted))
    return pa.concat_tables([SCHEMA.empty_table(), *tables])


def read_verdicts(
    store: Store, target: str, first: dt.date, last: dt.date, where: Expression | None = None
) -> list[Row]:
    """The verdicts of every run of the nights from `first` to `last`, both included."""
    return to_rows(verdict_table(store, summaries(store, target, first, last), where))

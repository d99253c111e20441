"""The table `verdicts`: a summary of each run of a night, which its samples can rebuild."""

import datetime as dt
from collections.abc import Iterator, Sequence
from dataclasses import asdict, fields

import pyarrow as pa

from torchhound.ids import digest
from torchhound.judge.incidents import Row
from torchhound.judge.verdicts import Verdict
from torchhound.store.objects import Store
from torchhound.store.parquet import encode_table, read_table

SCHEMA = pa.schema(
    {
        **dict.fromkeys(("run", "role", "machine_class", "host"), pa.string()),
        "control_date": pa.date32(),
        **dict.fromkeys(("case", "definition", "metric", "verdict", "unit", "detail"), pa.string()),
        **dict.fromkeys(
            ("control", "treatment", "ratio", "low", "high", "floor", "detectable"), pa.float64()
        ),
        "pairs": pa.int32(),
        "seconds": pa.float64(),
    }
)
_VERDICT_COLUMNS = [field.name for field in fields(Verdict) if field.name in SCHEMA.names]


def write_verdicts(store: Store, target: str, night: dt.date, run: str, rows: Sequence[Row]) -> None:
    records = [
        {"run": run, "role": row.role, "machine_class": row.machine_class, "control_date": row.control}
        | {"host": row.host, "seconds": row.seconds}
        | asdict(row.verdict)
        for row in rows
    ]
    key = f"verdicts/target={target}/date={night}/{digest(run)}.parquet"
    store.replace(key, encode_table(pa.Table.from_pylist(records, SCHEMA)))


def read_verdicts(store: Store, target: str, first: dt.date, last: dt.date) -> list[Row]:
    """The rows of the nights from `first` to `last`, both included."""
    return [
        Row(
            night=night,
            control=record["control_date"],
            role=record["role"],
            verdict=Verdict(**{name: record[name] for name in _VERDICT_COLUMNS}),
            machine_class=record["machine_class"],
            host=record["host"],
            seconds=record["seconds"],
        )
        for key, _, night in summaries(store, target)
        if first <= night <= last
        for record in read_table(store, key).to_pylist()
    ]


def summaries(store: Store, target: str | None = None) -> Iterator[tuple[str, str, dt.date]]:
    """The key, target and night of each summary."""
    for key in store.keys(f"verdicts/target={target}/" if target else "verdicts/target="):
        target_name, night = (part.partition("=")[2] for part in key.split("/")[1:3])
        yield key, target_name, dt.date.fromisoformat(night)

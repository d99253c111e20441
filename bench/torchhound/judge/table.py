"""Verdicts as an Arrow table. Months of them are too many for Python objects, so filter before `to_rows`."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields
from itertools import accumulate
from typing import Any

import pyarrow as pa
from pyarrow.compute import Expression, field

from torchhound.judge.rows import Row
from torchhound.judge.verdicts import SIGNALS, Verdict
from torchhound.records.counts import Count

SCHEMA = pa.schema(
    {
        "night": pa.date32(),
        **dict.fromkeys(("role", "machine_class", "host"), pa.string()),
        "control_date": pa.date32(),
        **dict.fromkeys(("case", "definition", "metric", "verdict", "unit", "detail"), pa.string()),
        **dict.fromkeys(
            ("control", "treatment", "ratio", "low", "high", "floor", "detectable"), pa.float64()
        ),
        "pairs": pa.int32(),
        "seconds": pa.float64(),
        "failures": pa.int32(),
        "counts": pa.list_(pa.struct({"count": pa.string(), "control": pa.int64(), "treatment": pa.int64()})),
    }
)
_OF_VERDICT = [each.name for each in fields(Verdict) if each.name != "counts"]


def _strings(*values: str) -> pa.StringArray:
    """Like `pa.array`, which imports pandas, as does comparing a field with a `str`. That takes 0.3 s."""
    encoded = [value.encode() for value in values]
    offsets = array("i", accumulate(map(len, encoded), initial=0))
    return pa.StringArray.from_buffers(len(values), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded)))


IS_NIGHT = field("role") == _strings("night")[0]
IS_CHECK = field("role") == _strings("self_check")[0]
IS_SCREENED = field("verdict") == _strings("screened")[0]
IS_SIGNAL = field("verdict").isin(_strings(*SIGNALS))


def with_newer_columns(table: pa.Table) -> pa.Table:
    """Adds the columns that an earlier release did not store: no failures, and no counts."""
    for name, value in (("failures", 0), ("counts", None)):
        if name not in table.column_names:
            table = table.append_column(
                name, pa.repeat(pa.scalar(value, SCHEMA.field(name).type), len(table))
            )
    return table


def is_among(column: str, values: Iterable[str]) -> Expression:
    return field(column).isin(pa.array(values, pa.string()))


def to_table(rows: Sequence[Row]) -> pa.Table:
    records = [
        vars(row)
        | vars(row.verdict)
        | {"control_date": row.control}  # the verdict's names win
        | {"counts": list(map(vars, row.verdict.counts)) or None}
        for row in rows
    ]
    return pa.Table.from_pylist(records, SCHEMA)


def to_rows(table: pa.Table, where: Expression | None = None) -> list[Row]:
    names = ("night", "control_date", "role", "machine_class", "host", "seconds", *_OF_VERDICT)
    chosen, rows = table if where is None else table.filter(where), []
    if not chosen:  # the usual outcome of a search for signals, and converting empty columns takes time too
        return []
    for values, counts in zip(tuples(chosen, *names), chosen["counts"].to_pylist(), strict=True):
        night, control, role, machine, host, seconds, *verdict = values
        verdict.append(tuple(Count(**each) for each in counts or ()))
        rows.append(Row(night, control, role, Verdict(*verdict), machine, host, seconds))
    return rows


def tuples(table: pa.Table, *names: str, where: Expression | None = None) -> Iterator[tuple[Any, ...]]:
    columns = (table if where is None else table.filter(where)).select(names).columns
    # NumPy makes dates and strings many times as fast, but turns a missing number into NaN.
    lists = (each.to_pylist() if each.null_count else each.to_numpy().tolist() for each in columns)
    return zip(*lists, strict=True)


def distinct(table: pa.Table, *names: str, where: Expression | None = None) -> set[tuple[Any, ...]]:
    chosen = table if where is None else table.filter(where)
    return set(tuples(chosen.group_by(names).aggregate([]), *names))

"""The table `imported`: one immutable object for each run that another tool measured.

A correction is a new object with all the run's rows, under `imported_corrections/`. Readers use the last one.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd
import pyarrow as pa

from torchhound.formats.series import ImportedRun, history_of, series_of
from torchhound.formats.stored_rows import restored
from torchhound.records.runs import ToolRun
from torchhound.store.objects import Store, if_intact
from torchhound.store.parquet import read_table

_TEXT, _NUMBER = pa.string(), pa.float64()
SCHEMA = pa.schema(
    {
        **dict.fromkeys(("run", "file", "suite", "subject", "version", "commit", "device"), _TEXT),
        "time": pa.timestamp("us", "UTC"),
        **dict.fromkeys(("name", "case", "metric", "unit", "failure"), _TEXT),
        **dict.fromkeys(("value", "deviation", "scale"), _NUMBER),
        "higher_is_better": pa.bool_(),
    }
)
DIGEST_DIGITS = 12
"""The length of the digest in a run's id. It is 16 in runs that the first release imported."""

_RUNS, _CORRECTIONS = "imported/tool=", "imported_corrections/tool="


@dataclass(frozen=True)
class StoredRun:
    """Where a run is stored. Its id is a digest of its rows, and the time that its file gave, if any."""

    tool: str
    id: str
    corrections: int = 0

    @property
    def key(self) -> str:
        return f"{_RUNS}{self.tool}/{self.id}.parquet"

    @property
    def last_key(self) -> str:
        corrected = f"{_CORRECTIONS}{self.tool}/{self.id}.{self.corrections:04}.parquet"
        return corrected if self.corrections else self.key

    @property
    def digest(self) -> str:
        return self.id.partition("-")[0]

    @property
    def stamp(self) -> str:
        return self.id.partition("-")[2]

    @property
    def is_of_first_release(self) -> bool:
        return len(self.digest) != DIGEST_DIGITS

    @property
    def is_partial(self) -> bool:
        """Whether it lacks its Python version and options, which the first release did not store."""
        return self.is_of_first_release and not self.corrections


def imported_runs(store: Store) -> dict[str, StoredRun]:
    """The stored runs by their ids."""
    found = {name[0]: StoredRun(tool, name[0]) for tool, name in _objects(store, _RUNS)}
    for tool, name in _objects(store, _CORRECTIONS):
        if len(name) == 2 and name[1].isdigit():
            found[name[0]] = StoredRun(tool, name[0], int(name[1]))
    return found


def read_run(store: Store, entry: StoredRun) -> ToolRun:
    table = read_table(store, entry.last_key)
    # Only v3 records have times of their own, and converting a column of times is slow.
    rows = (table if entry.tool == "v3" else table.drop_columns(["run", "file", "time"])).to_pylist()
    first = rows[0]
    return ToolRun(
        entry.tool,
        ", ".join(sorted({row["suite"] for row in rows} - {""})),
        restored(entry.tool, rows, is_partial=entry.is_partial),
        first["version"],
        first["commit"],
        first["device"],
        min(table["time"].unique().to_pylist()),
        first["subject"],
    )


def intact_runs(store: Store) -> Iterator[ImportedRun]:
    """Every run. A damaged one is logged and skipped."""
    for entry in imported_runs(store).values():
        if run := if_intact(partial(read_run, store, entry)):
            yield ImportedRun(run, entry.stamp, entry.is_partial)


def imported_history(store: Store) -> pd.DataFrame:
    """The columns series, index and value."""
    return history_of(intact_runs(store))


def rows_of(run: ToolRun) -> list[dict[str, Any]]:
    """The columns that say what was measured, without `run`, `file` and `time`."""
    return [
        {name: getattr(each, name) for name in ("name", "case", "failure", "value", "deviation")}
        | {name: getattr(each.quantity, name) for name in ("metric", "unit", "scale", "higher_is_better")}
        | {name: getattr(series_of(run, each), name) for name in ("suite", "subject", "device")}
        | {"version": run.version, "commit": run.commit}
        for each in run.measurements
    ]


def _objects(store: Store, prefix: str) -> Iterator[tuple[str, list[str]]]:
    for key in store.keys(prefix):
        if key.endswith(".parquet"):
            tool, _, name = key.removeprefix(prefix).removesuffix(".parquet").partition("/")
            yield tool, name.split(".")

"""The table `imported`: one immutable object for each run that another tool measured."""

import datetime as dt
from dataclasses import asdict, replace
from typing import Any

import pandas as pd
import pyarrow as pa

from torchhound.formats.quantities import Quantity
from torchhound.formats.runs import Measurement, Run, text
from torchhound.ids import digest
from torchhound.store.objects import Store
from torchhound.store.parquet import encode_table, read_table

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
_PREFIX = "imported/tool="


def import_run(store: Store, run: Run, file: str, otherwise: dt.datetime) -> tuple[str, bool]:
    """The run's id, and whether it is new. A new one that has no time gets `otherwise`."""
    rows = sorted(_rows(run), key=lambda row: row["name"])
    content = digest(rows)
    folder = f"{_PREFIX}{run.tool}/"
    if not run.time and (known := store.keys(folder + content)):
        return _id(known[0]), False
    run_id = f"{content}-{run.time:%Y%m%d%H%M%S}" if run.time else content
    about = {"run": run_id, "file": text(file), "time": run.time or otherwise}
    table = pa.Table.from_pylist([row | about for row in rows], SCHEMA)
    return run_id, store.create(f"{folder}{run_id}.parquet", encode_table(table))


def imported_runs(store: Store) -> dict[str, str]:
    """The key of each run, by its id."""
    return {_id(key): key for key in store.keys(_PREFIX)}


def read_run(store: Store, key: str) -> Run:
    rows = read_table(store, key).to_pylist()
    tool: Any = key.removeprefix(_PREFIX).partition("/")[0]
    about = {name: rows[0][name] for name in ("version", "commit", "device", "time", "subject")}
    return replace(Run(tool, rows[0]["suite"], tuple(map(_measurement, rows))), **about)


def imported_history(store: Store) -> pd.DataFrame:
    """The columns series, index and value. A failure is a missing point, and a check has no series."""
    tables = [read_table(store, key) for key in store.keys(_PREFIX)]
    rows = pa.concat_tables([SCHEMA.empty_table(), *tables]).to_pandas().query("metric != 'output'")
    names = rows[["suite", "subject", "case", "metric", "device"]].itertuples(index=False)
    series = [" ".join(filter(None, (*words, device and f"({device})"))) for *words, device in names]
    return pd.DataFrame(
        {"series": series, "index": rows["time"].dt.tz_localize(None), "value": rows["value"]}
    )


def _id(key: str) -> str:
    return key.rpartition("/")[2].removesuffix(".parquet")


def _rows(run: Run) -> list[dict[str, Any]]:
    about = {"suite": run.name} | {
        name: getattr(run, name) for name in ("subject", "device", "version", "commit")
    }
    return [
        {name: getattr(each, name) for name in ("name", "case", "failure", "value", "deviation")}
        | asdict(each.quantity)
        | about
        for each in run.measurements
    ]


def _measurement(row: dict[str, Any]) -> Measurement:
    quantity = Quantity(row["metric"], row["unit"], row["scale"], row["higher_is_better"])
    return Measurement(row["name"], row["case"], quantity, row["value"], row["failure"], row["deviation"])

"""What earlier nights stored."""

import datetime as dt

import pandas as pd

from torchhound.errors import TorchhoundError
from torchhound.judge.incidents import Row
from torchhound.store import Store
from torchhound.store.parquet import read_table
from torchhound.store.verdicts import read_verdicts, summaries

# How far a night looks back. What is older than this is left to the anchor.
WINDOW = dt.timedelta(days=90)


def recent_rows(store: Store, target: str, night: dt.date) -> list[Row]:
    """The verdicts of the nights before this one."""
    return read_verdicts(store, target, night - WINDOW, night - dt.timedelta(days=1))


def stored_history(store: Store) -> pd.DataFrame:
    """Every series in the store, with the columns series, index and value."""
    nights = [
        read_table(store, key).to_pandas().assign(target=target, index=pd.Timestamp(night))
        for key, target, night in summaries(store)
    ]
    if not nights:
        raise TorchhoundError(f"The store {store.location} holds no night yet.")
    rows = pd.concat(nights, ignore_index=True).query("role == 'night'")
    name = rows["target"] + " " + rows["case"] + " " + rows["metric"]
    series = name + " (" + rows["machine_class"] + ", " + rows["definition"].str[:6] + ")"
    return pd.DataFrame({"series": series, "index": rows["index"], "value": rows["treatment"]})

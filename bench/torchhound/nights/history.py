"""What earlier nights stored."""

import datetime as dt
from collections import defaultdict
from itertools import count

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow.compute import Expression

from torchhound.base.errors import TorchhoundError
from torchhound.judge.table import IS_NIGHT, tuples
from torchhound.store import Store
from torchhound.store.verdicts import WINDOW, intact_summaries, summaries, verdict_table

_NAMING = ("case", "metric", "machine_class", "definition")


def recent(store: Store, target: str, night: dt.date, where: Expression | None = None) -> pa.Table:
    """The verdicts of the nights before this one."""
    return verdict_table(store, target, night - WINDOW, night - dt.timedelta(days=1), where)


def stored_history(store: Store) -> pd.DataFrame:
    """Every series in the store, with the columns series, index and value. Each name is held once."""
    numbers: dict[str, int] = defaultdict(count().__next__)
    series, nights, values = [], [], []
    for summary, table in intact_summaries(store, summaries(store), (*_NAMING, "role", "treatment")):
        own = table.filter(IS_NIGHT)
        names = (
            f"{summary.target} {case} {metric} ({machine}, {definition[:6]})"
            for case, metric, machine, definition in tuples(own, *_NAMING)
        )
        series.append(np.fromiter((numbers[name] for name in names), np.int32))
        nights.append(np.full(len(own), summary.night, "datetime64[s]"))
        values.append(own["treatment"].to_numpy())
    if not series:
        if not any(summaries(store)):
            raise TorchhoundError(f"The store {store.location} holds no night yet.")
        return pd.DataFrame({"series": [], "index": np.array([], "datetime64[s]"), "value": []})
    named = pd.Categorical.from_codes(np.concatenate(series), pd.Index(numbers))
    return pd.DataFrame(
        {
            "series": named.reorder_categories(sorted(numbers)),
            "index": np.concatenate(nights),
            "value": np.concatenate(values),
        }
    )

"""A month of a target's verdicts, split by case, so that one case's history is a few small reads.

Each part lists the nightly summaries that it covers. A reader must fetch any others itself.
"""

import datetime as dt
import json
from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from torchhound.base.ids import digest
from torchhound.judge.table import IS_NIGHT, SCHEMA, with_newer_columns
from torchhound.store.objects import Store, if_intact
from torchhound.store.parquet import encode_table, read_table
from torchhound.store.snapshot import prefetched
from torchhound.store.verdicts import Summary, intact_summaries, summaries

_SOURCES_KEY = b"torchhound.summaries"
_DIGITS = "0123456789abcdef"


def write_month(store: Store, target: str, day: dt.date) -> None:
    """Rewrite the parts of the month that contains `day`."""
    first = day.replace(day=1)
    last = (first + dt.timedelta(days=31)).replace(day=1) - dt.timedelta(days=1)
    found = dict(intact_summaries(store, summaries(store, target, first, last)))
    tables = [series_rows(summary.key, table) for summary, table in found.items()]
    month = pa.concat_tables([series_rows("", SCHEMA.empty_table()), *tables]).combine_chunks()
    month = month.replace_schema_metadata({_SOURCES_KEY: json.dumps([each.key for each in found])})
    cases = month["case"].combine_chunks().dictionary_encode()
    digits = np.array([digest(case)[0] for case in cases.dictionary.to_pylist()], str)[cases.indices]
    for digit in _DIGITS:
        store.replace(_key(target, first, digit), encode_table(month.filter(digits == digit)))


def series_rows(key: str, summary: pa.Table) -> pa.Table:
    """The verdicts against the night's control, with the key of their summary in a column `summary`."""
    rows = summary.filter(IS_NIGHT)
    return rows.append_column("summary", pa.repeat(key, len(rows)))


def read_months(
    store: Store, wanted: Iterable[Summary], case_digest: str
) -> Iterator[tuple[list[str], pa.Table]]:
    """The parts that may hold a case, each with the keys of the summaries that it was made from."""
    keys = sorted({_key(each.target, each.night, case_digest[:1]) for each in wanted})
    snapshot = prefetched(store, keys)
    for key in keys:
        if snapshot.exists(key) and (part := if_intact(partial(read_table, snapshot, key))) is not None:
            yield json.loads(part.schema.metadata[_SOURCES_KEY]), with_newer_columns(part)


def is_in_month(store: Store, summary: Summary) -> bool:
    """Whether the summary existed when its month was last written."""
    return any(summary.key in keys for keys, _ in read_months(store, [summary], _DIGITS[0]))


def _key(target: str, day: dt.date, digit: str) -> str:
    return f"summaries/months/target={target}/month={day:%Y-%m}/{digit}.parquet"

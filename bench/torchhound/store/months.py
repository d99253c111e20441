"""A month of a target's verdicts, split by case, so that one case's history is a few small reads.

Each part lists the nightly summaries that it covers. A reader must fetch any others itself.
"""

import datetime as dt
import json
from collections.abc import Iterable, Iterator
from functools import lru_cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from torchhound.base.ids import digest
from torchhound.judge.table import IS_NIGHT, SCHEMA, with_newer_columns
from torchhound.store.objects import DamagedObjectError, Store, if_intact
from torchhound.store.parquet import encode_table, read_table
from torchhound.store.snapshot import prefetched
from torchhound.store.verdicts import Summary, intact_summaries, summaries

_SOURCES_KEY = b"torchhound.summaries"
_DIGITS = "0123456789abcdef"
# A part is sorted by case and cut into groups of rows, so that a reader decodes only its case's group.
_GROUP_ROWS = 2048
_digest = lru_cache(maxsize=4096)(digest)  # each month has the same cases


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
        part = month.filter(digits == digit).sort_by("case")
        store.replace(_key(target, first, digit), encode_table(part, _GROUP_ROWS))


def series_rows(key: str, summary: pa.Table) -> pa.Table:
    """The verdicts against the night's control, with the key of their summary in a column `summary`."""
    rows = summary.filter(IS_NIGHT)
    return rows.append_column("summary", pa.repeat(key, len(rows)))


def read_months(
    store: Store, wanted: Iterable[Summary], case_digest: str
) -> Iterator[tuple[list[str], pa.Table]]:
    """For each month: the keys of the summaries that it was made from, and rows that include the case's."""
    keys = sorted({_key(each.target, each.night, case_digest[:1]) for each in wanted})
    snapshot = prefetched(store, keys)
    for key in keys:
        if snapshot.exists(key) and (part := if_intact(partial(_read_part, snapshot, key, case_digest))):
            yield part


def is_in_month(store: Store, summary: Summary) -> bool:
    """Whether the summary existed when its month was last written."""
    return any(summary.key in keys for keys, _ in read_months(store, [summary], "0" * 16))


def _read_part(store: Store, key: str, case_digest: str) -> tuple[list[str], pa.Table]:
    def groups(file: pq.ParquetFile) -> list[int]:
        every = range(file.num_row_groups)
        cases = (file.read_row_group(each, ["case"], use_threads=False)["case"].unique() for each in every)
        return [
            number
            for number, names in enumerate(cases)
            if any(_digest(name).startswith(case_digest) for name in names.to_pylist())
        ]

    part = read_table(store, key, groups=groups)
    try:
        return json.loads(part.schema.metadata[_SOURCES_KEY]), with_newer_columns(part)
    except (KeyError, ValueError) as error:
        raise DamagedObjectError(store.location, key, error) from error


def _key(target: str, day: dt.date, digit: str) -> str:
    return f"summaries/months/target={target}/month={day:%Y-%m}/{digit}.parquet"

"""One summary with copies of the small records that pile up over the years, to be read in one request.

A record never changes, so a pack can be behind but never wrong.
"""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

import pyarrow as pa

from torchhound.store.objects import MissingObjectError, Store, if_intact
from torchhound.store.parquet import encode_table, read_table

PACKED_FOLDERS = ("incidents/", "mutes/", "announcements/", "github/issues/")

_KEY = "summaries/records.parquet"
_SCHEMA = pa.schema({"key": pa.string(), "content": pa.binary()})
_RESULT = re.compile(r"bisections/\w+/result\.json")


def may_be_packed(key: str) -> bool:
    return key.startswith(PACKED_FOLDERS) or bool(_RESULT.fullmatch(key))


def read_pack(store: Store) -> dict[str, bytes]:
    with suppress(MissingObjectError):
        if table := if_intact(partial(read_table, store, _KEY)):
            return dict(zip(table["key"].to_pylist(), table["content"].to_pylist(), strict=True))
    return {}


def write_pack(store: Store, records: Mapping[str, bytes]) -> None:
    """A torn record stays out, so that it is read again once somebody has restored it."""
    rows = []
    for key, content in sorted(records.items()):
        with suppress(ValueError):
            json.loads(content)
            rows.append({"key": key, "content": content})
    store.replace(_KEY, encode_table(pa.Table.from_pylist(rows, _SCHEMA)))

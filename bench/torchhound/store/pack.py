"""The pack: one object with copies of many small records, so that they can be read in one request.

A record never changes, so the pack can lack new records, but those that it has are correct.
"""

import json
import re
from collections.abc import Collection, Mapping

import pyarrow as pa

from torchhound.store.objects import DamagedObjectError, MissingObjectError, Store, if_intact
from torchhound.store.parquet import encode_table, read_table

PACKED_FOLDERS = ("incidents/", "mutes/", "announcements/", "github/issues/")

PACK_KEY = "summaries/records.parquet"
_SCHEMA = pa.schema({"key": pa.string(), "content": pa.binary()})
_RESULT = re.compile(r"bisections/[\w-]+/result\.json")


def may_be_packed(key: str) -> bool:
    return key.startswith(PACKED_FOLDERS) or bool(_RESULT.fullmatch(key))


def read_pack(store: Store) -> dict[str, bytes]:
    def read() -> pa.Table | None:
        try:
            return read_table(store, PACK_KEY).select(_SCHEMA.names)
        except KeyError as error:
            raise DamagedObjectError(store.location, PACK_KEY, error) from error
        except MissingObjectError:  # a small store has no pack
            return None

    table = if_intact(read)
    return dict(zip(table["key"].to_pylist(), table["content"].to_pylist(), strict=True)) if table else {}


def is_whole(content: bytes) -> bool:
    """Whether it is valid JSON. A damaged record is not packed or copied, which would hide its repair."""
    try:
        json.loads(content)
    except ValueError:
        return False
    return True


def unpack(store: Store, keys: Collection[str]) -> None:
    """Take records that have been repaired out of the pack."""
    packed = read_pack(store)
    if any(key in packed for key in keys):
        write_pack(store, {key: content for key, content in packed.items() if key not in keys})


def write_pack(store: Store, records: Mapping[str, bytes]) -> None:
    rows = [{"key": key, "content": content} for key, content in sorted(records.items())]
    store.replace(PACK_KEY, encode_table(pa.Table.from_pylist(rows, _SCHEMA)))

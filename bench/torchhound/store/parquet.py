"""Parquet objects that carry the store's format version."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from torchhound.store.objects import FORMAT, DamagedObjectError, Store, check_format

_FORMAT_KEY = b"torchhound.format"


def encode_table(table: pa.Table) -> bytes:
    metadata = {**(table.schema.metadata or {}), _FORMAT_KEY: str(FORMAT)}
    sink = pa.BufferOutputStream()
    pq.write_table(
        table.replace_schema_metadata(metadata), sink, compression="zstd", write_page_checksum=True
    )
    return bytes(sink.getvalue())


def read_table(store: Store, key: str, columns: Sequence[str] | None = None) -> pa.Table:
    content = store.read(key)
    try:
        file = pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True)
        table = file.read(columns, use_threads=False)
        found = int((table.schema.metadata or {})[_FORMAT_KEY])
    except (pa.ArrowException, OSError, KeyError, ValueError) as error:
        raise DamagedObjectError(store.location, key, error) from error
    check_format(key, found)
    return table

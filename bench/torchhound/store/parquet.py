"""Parquet objects that carry the store's format version."""

from collections.abc import Callable, Sequence

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from torchhound.store.masking import VERBATIM, masked_text
from torchhound.store.objects import FORMAT, DamagedObjectError, Store, check_format

_FORMAT_KEY = b"torchhound.format"


def encode_table(table: pa.Table, group_rows: int | None = None) -> bytes:
    footer = {key: masked_text(value.decode()) for key, value in (table.schema.metadata or {}).items()}
    metadata = {**footer, _FORMAT_KEY: str(FORMAT)}
    for index, field in enumerate(table.schema):
        if field.type in (pa.string(), pa.large_string()) and field.name not in VERBATIM:
            table = table.set_column(index, field, _masked_column(table.column(index)))
    sink = pa.BufferOutputStream()
    pq.write_table(
        table.replace_schema_metadata(metadata),
        sink,
        group_rows,
        compression="zstd",
        write_page_checksum=True,
    )
    return bytes(sink.getvalue())


def _masked_column(column: pa.ChunkedArray) -> pa.ChunkedArray:
    distinct = column.unique()
    clean = pa.array([text and masked_text(text) for text in distinct.to_pylist()], column.type)
    return column if clean.equals(distinct) else clean.take(pc.index_in(column, distinct))


def read_table(
    store: Store,
    key: str,
    columns: Sequence[str] | None = None,
    groups: Callable[[pq.ParquetFile], list[int]] | None = None,
) -> pa.Table:
    """`groups` chooses the row groups to decode."""
    content = store.read(key)
    try:
        file = pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True)
        if groups:
            table = file.read_row_groups(groups(file), columns, use_threads=False)
        else:
            table = file.read(columns, use_threads=False)
        found = int((table.schema.metadata or {})[_FORMAT_KEY])
    except (pa.ArrowException, OSError, KeyError, ValueError) as error:
        raise DamagedObjectError(store.location, key, error) from error
    check_format(key, found)
    return table

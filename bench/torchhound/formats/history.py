"""Reads a table of series, index and value from Parquet, or from CSV as people and spreadsheets save it."""

import csv
import io
from collections.abc import Iterable
from itertools import chain, islice, product
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from torchhound.base.errors import TorchhoundError
from torchhound.base.files import MOST_BYTES, UnreadableError, quote, read_bytes, reading
from torchhound.formats.columns import indexes, numbers, refuse

COLUMNS = ["series", "index", "value"]

MOST_PARQUET_BYTES = 256 << 20
MOST_ROWS, MOST_LINES = 12_000_000, 2_000_000
MOST_UNPACKED = 1 << 30
_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 50
_END = "end of file"


def read_history(path: Path) -> pd.DataFrame:
    """The columns series (text), index (numbers, dates or releases) and value (floats, NaN where missing)."""
    try:
        with reading(path):
            content = read_bytes(path, MOST_PARQUET_BYTES)
            return _parquet(content) if content.startswith(b"PAR1") else _csv(content.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise TorchhoundError(f"{path} is neither Parquet nor UTF-8 text. Save it as CSV UTF-8.") from error


def _parquet(content: bytes) -> pd.DataFrame:
    try:
        table = pd.read_parquet(pa.BufferReader(content), columns=_columns_to_read(content))
    except (pa.ArrowException, OSError, ValueError) as error:
        raise UnreadableError("this Parquet file is cut off or damaged. Write or copy it again.") from error
    table = table.reset_index([name for name in table.index.names if name and name not in table.columns])
    table = table.iloc[:, _column_positions(map(str, table.columns))].set_axis(COLUMNS, axis="columns")
    return _typed(table.set_axis(pd.RangeIndex(1, len(table) + 1, name="row")), grouping_dots=False)


def _columns_to_read(content: bytes) -> list[str] | None:
    """Our three columns. Checks the size in the footer first, because a small file can unpack to any size."""
    footer = pq.read_metadata(pa.BufferReader(content))
    unpacked = sum(footer.row_group(number).total_byte_size for number in range(footer.num_row_groups))
    if footer.num_rows > MOST_ROWS or unpacked > MOST_UNPACKED:
        raise UnreadableError(
            f"it is over the limit of {MOST_ROWS:,} rows or {MOST_UNPACKED >> 30} GiB unpacked. Split it."
        )
    ours = [name for name in footer.schema.to_arrow_schema().names if name.strip().lower() in COLUMNS]
    return ours if len(ours) >= len(COLUMNS) else None


def _csv(text: str) -> pd.DataFrame:
    if max(text.count("\n"), text.count("\r")) > MOST_LINES or len(text) > MOST_BYTES:
        raise UnreadableError(
            f"it is over the limit of {MOST_LINES:,} lines or {MOST_BYTES >> 20} MiB. Save it as Parquet."
        )
    lines = list(io.StringIO(text, newline=""))
    start, delimiter = _find_header(lines)
    rows = _rows(lines, start, delimiter)
    header = rows.pop(start + 1)
    places = _column_positions(header)
    for line, cells in rows.items():
        if len(cells) <= max(places) or any(cells[len(header) :]):
            raise UnreadableError(
                f"line {line}: {quote(lines[line - 1].strip())} does not have the header's "
                f"{len(header)} cells. Complete or remove the line, "
                f"and quote any cell that contains {delimiter!r}."
            )
    table = pd.DataFrame(list(rows.values()), index=pd.Index(list(rows), name="line"))
    table = table.reindex(columns=places).set_axis(COLUMNS, axis="columns")
    return _typed(table, grouping_dots=delimiter == ";")


def _find_header(lines: list[str]) -> tuple[int, str]:
    """The position and delimiter of the line that names most of our columns. Titles may come before it."""
    if not any(map(str.strip, lines)):
        raise UnreadableError("the file is empty. It needs the columns series, index and value.")

    def matches(candidate: tuple[int, str]) -> tuple[int, bool]:
        line, delimiter = lines[candidate[0]], candidate[1]
        names = {cell.strip().strip('"').strip().lower() for cell in line.split(delimiter)}
        return len(names.intersection(COLUMNS)), bool(line.strip())

    start, delimiter = max(product(range(min(len(lines), _HEADER_WITHIN)), _DELIMITERS), key=matches)
    if not matches((start, delimiter))[0]:
        raise UnreadableError(
            f"line {start + 1}: {quote(lines[start].strip())} is not a header. "
            "Give a Parquet or CSV file with the columns series, index and value."
        )
    return start, delimiter


def _rows(lines: list[str], start: int, delimiter: str) -> dict[int, list[str]]:
    """The header and the rows below it by line number, without blank rows, comments and repeated headers."""
    # Only a quote that is never closed can keep this last line from being a row of its own.
    source = chain(islice(lines, start, None), ["\n", _END])
    reader = csv.reader(source, delimiter=delimiter, skipinitialspace=True)
    rows: dict[int, list[str]] = {}
    line = start + 1
    try:
        for padded in reader:
            cells = [cell.strip().lstrip("\ufeff") for cell in padded]
            last = start + reader.line_num
            if last > line and (
                last > len(lines) or _holds_a_row(cells, rows.get(start + 1, cells), delimiter)
            ):
                raise csv.Error("a quote is not closed, so the rows below it would be lost")
            comment = rows and cells and cells[0].startswith("#") and not any(cells[1:])
            if any(cells) and not comment and cells != rows.get(start + 1) and line <= len(lines):
                rows[line] = cells
            line = last + 1
    except csv.Error as error:
        raise UnreadableError(f"line {line}: {error}. Check the quotes on that line.") from error
    return rows


def _holds_a_row(cells: list[str], header: list[str], delimiter: str) -> bool:
    """Whether a cell contains whole rows, as it does when a later quote happens to close a stray one."""
    _, index, value = places = _column_positions(header)
    inner = (line.split(delimiter) for lines in map(str.splitlines, cells) if lines[1:] for line in lines)
    return any(
        len(row) > max(places) and all(any(map(str.isdigit, row[place])) for place in (index, value))
        for row in inner
    )


def _column_positions(header: Iterable[str]) -> list[int]:
    names = [name.strip().lower() for name in header]
    for column in COLUMNS:
        if names.count(column) != 1:
            raise UnreadableError(
                f"there is {'more than one' if column in names else 'no'} column {column!r} "
                f"in {quote(', '.join(names))}. Name one column each series, index and value."
            )
    return [names.index(column) for column in COLUMNS]


def _typed(table: pd.DataFrame, grouping_dots: bool) -> pd.DataFrame:
    if table.empty:
        raise UnreadableError("there are no rows below the header.")
    for column in ("series", "index"):
        cells = _text(table[column])
        refuse(cells, cells == "", "is empty. Fill it in, or remove the row.")
    index, value = table["index"], table["value"]
    if index.dtype.kind not in "iufM":
        index = indexes(_text(index), _text(table["series"]), grouping_dots)
    if value.dtype.kind not in "iuf":
        value = numbers(_text(value), grouping_dots)
    is_unusable = index.isna() | index.isin([float("inf"), -float("inf")])
    refuse(table["index"], is_unusable, "is not a number or a date.")
    if index.dtype.kind == "f" and (index % 1 == 0).all() and index.abs().max() < 2**53:
        index = index.astype("int64")
    typed = pd.DataFrame({"series": _text(table["series"]), "index": index, "value": value.astype(float)})
    return typed.reset_index(drop=True)


def _text(cells: pd.Series) -> pd.Series:
    text = cells.astype("string").fillna("").astype(str)
    return text.str.normalize("NFC").str.replace("\u00a0", " ").str.strip()

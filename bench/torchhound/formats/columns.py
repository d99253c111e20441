"""Parses a column of text as numbers, dates or releases, in the one format that fits all its cells."""

from contextlib import suppress
from itertools import product

import pandas as pd
from packaging.version import InvalidVersion, Version

from torchhound.base.files import UnreadableError, quote
from torchhound.formats.orders import DECIMAL, RELEASE, TWO_PARTS, is_in_order, two_part_reading

_MISSING = {"", "-", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "#div/0!", "#num!", "#value!"}
_GROUPING = {".": "[, '\u2019\u202f]", ",": "[. '\u2019\u202f]"}  # by decimal mark
_DAYS = [
    *("%d.%m.%Y", "%d.%m.%y", "%Y/%m/%d"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y"),
    *map("".join, product(("%d/%m/", "%d-%m-", "%m/%d/", "%m-%d-"), ("%Y", "%y"))),
]
_TIMES = ["", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p"]


def numbers(cells: pd.Series, grouping_dots: bool) -> pd.Series:
    """A column has one decimal mark. Its unambiguous cells decide what `1,234` means."""
    given = cells[~cells.str.lower().isin(_MISSING)].str.replace("−", "-")
    readings = {mark: _with_decimal_mark(given, mark) for mark in ".,"}
    best = max(readings, key=lambda mark: readings[mark].count())
    complaint = "is not a number like the others. Write it as in 1234.5, without a unit."
    refuse(given, readings[best].isna(), complaint)
    if all(reading.notna().all() for reading in readings.values()):
        best = "," if given.str.contains(",").any() else "."
        marked = given.str.contains(best, regex=False)
        # Where every cell has the mark, both readings give the same ratios.
        if not marked.all() and (best == "," or grouping_dots):
            complaint = f"is ambiguous: {best!r} may mark decimals or thousands. Write 1234 or 1.2340."
            refuse(given, marked, complaint)
    return readings[best].reindex(cells.index)


def indexes(cells: pd.Series, series: pd.Series, grouping_dots: bool) -> pd.Series:
    """Numbers, dates, or release numbers as an ordered category."""
    distinct = cells.drop_duplicates()
    is_number = _with_decimal_mark(distinct, ".").notna() | _with_decimal_mark(distinct, ",").notna()
    releases = None if is_number.all() else _releases_if_all(cells)
    if releases is None:
        if not is_number.iloc[0]:
            return _require_dates(cells, _dates(cells))
        if not is_number.all() or distinct.str.isdigit().all():
            return numbers(cells, grouping_dots)
    elif (dates := _dates_unless_releases(cells, series, releases)) is not None:
        return dates
    return _releases_or_decimals(cells, series, set(distinct[is_number]), grouping_dots)


def refuse(cells: pd.Series, wrong: "pd.Series[bool]", complaint: str) -> None:
    """Raises an error that names the first wrong cell, if there is one."""
    if wrong.any():
        place, cell = cells[wrong].index[0], str(cells[wrong].iloc[0])
        subject = f"the {cells.name} {quote(cell)}" if cell else f"the {cells.name}"
        raise UnreadableError(f"{cells.index.name} {place}: {subject} {complaint}")


def _with_decimal_mark(cells: pd.Series, mark: str) -> pd.Series:
    """NaN where a cell is not a number with this decimal mark."""
    grouping = _GROUPING[mark]
    is_grouped = cells.str.fullmatch(rf"[-+]?[1-9]\d{{0,2}}(?:{grouping}\d{{3}})+(?:[{mark}]\d*)?")
    plain = cells.mask(is_grouped, cells.str.replace(grouping, "", regex=True))
    plain = plain.mask(plain.str.contains(grouping), "").str.replace(mark, ".").str.replace("−", "-")
    parsed = pd.to_numeric(plain, errors="coerce")
    # `to_numeric` keeps large whole numbers exact, but can be wrong in a float's last digit.
    return plain.where(parsed.notna()).map(float, na_action="ignore") if parsed.dtype.kind == "f" else parsed


def _releases_or_decimals(
    cells: pd.Series, series: pd.Series, numeric: set[str], grouping_dots: bool
) -> pd.Series:
    """Decides for each series, from its own rows only."""
    readings = {}
    written = cells.to_numpy(dtype=object)
    for name, places in cells.groupby(series, sort=False).indices.items():
        own = tuple(written[places])
        if not numeric.issuperset(own):
            readings[name] = RELEASE
        elif not all(map(TWO_PARTS.fullmatch, own)):
            readings[name] = DECIMAL
        else:
            readings[name], unclear = two_part_reading(own)
            if unclear:
                complaint = (
                    "is ambiguous: it may be a decimal or a release. "
                    "Write v1.9 for a release, or give every decimal the same number of digits."
                )
                refuse(cells, (series == name) & (cells == unclear), complaint)
    if RELEASE not in readings.values():
        return numbers(cells, grouping_dots)
    is_decimal = series.map(readings) == DECIMAL
    releases = _releases(cells[~is_decimal])
    if not is_decimal.any():
        return releases
    decimals = numbers(cells[is_decimal], grouping_dots)
    order = pd.CategoricalDtype([*sorted(set(decimals)), *releases.cat.categories], ordered=True)
    both: pd.Series = pd.concat([decimals.astype(object), releases.astype(object)])
    return both.reindex(cells.index).astype(order)


def _dates_unless_releases(cells: pd.Series, series: pd.Series, releases: pd.Series) -> pd.Series | None:
    """For cells that could all be releases, as 1.10.12 and 30.11.26 can."""
    distinct, dates, codes = cells.drop_duplicates(), _dates(cells), releases.cat.codes
    if distinct.str.fullmatch(r"\d\d?\.\d\d?\.\d{4}|(?:0\d\.\d\d?|\d\d?\.0\d)\.\d\d").any():
        return _require_dates(cells, dates)
    has_two_digits = distinct.str.fullmatch(r"\d\d\.\d\d\.\d\d").all()
    if dates.isna().any():
        could_be_dates = dates.notna().any() and distinct.str.fullmatch(r"\d\d?\.\d\d?\.\d\d").all()
        if could_be_dates and not all(is_in_order(own.tolist()) for _, own in codes.groupby(series)):
            return _require_dates(cells, dates)
        return None
    if distinct.str.contains(r"(?:^|\.)0\d|\d{4}").any():
        return dates
    differs = dates.groupby(series).rank() != codes.groupby(series).rank()
    in_order = [
        times.groupby(series).transform(lambda own: is_in_order(own.tolist())).astype(bool)
        for times in (dates.rank(), codes)
    ]
    as_dates, as_releases = differs & in_order[0] & ~in_order[1], differs & in_order[1] & ~in_order[0]
    settled = as_releases if as_releases.any() else as_dates | bool(has_two_digits)
    complaint = "is ambiguous: it may be a date or a release. Write 2012-10-01 or v1.10.12."
    refuse(cells, differs & ~settled, complaint)
    return None if as_releases.any() else dates


def _require_dates(cells: pd.Series, dates: pd.Series) -> pd.Series:
    complaint = "cannot be put in order. Use numbers, release numbers or dates such as 2026-12-24 throughout."
    refuse(cells, dates.isna(), complaint)
    return dates


def _releases_if_all(cells: pd.Series) -> pd.Series | None:
    with suppress(InvalidVersion):
        # packaging would take the date 2026-12 for a release, and the commit 12b3456 for a beta.
        if cells.str.fullmatch(r"[vV]\d.*|\d+(?:\.\d.*)?").all():
            return _releases(cells)
    return None


def _releases(cells: pd.Series) -> pd.Series:
    versions = {cell: Version(cell.replace(",", ".")) for cell in sorted(cells.unique())}
    spellings = {version: cell for cell, version in versions.items()}  # 1.2 and 1.2.0 are one release
    order = pd.CategoricalDtype([spellings[version] for version in sorted(spellings)], ordered=True)
    return cells.map({cell: spellings[version] for cell, version in versions.items()}).astype(order)


def _dates(cells: pd.Series) -> pd.Series:
    """In the format that fits most cells. The unambiguous cells decide what `01/02/2026` means."""
    zoned = bool(cells.str.contains(r":[0-9.]+ ?(?:Z|[-+][0-9:]+)$").any())

    def read(some: pd.Series, spelling: str) -> pd.Series:
        return pd.to_datetime(some, format=spelling, errors="coerce", utc=zoned)

    spellings = ["ISO8601", *map("".join, product(_DAYS, _TIMES))]
    readings = [read(cells, each) for each in spellings if read(cells.iloc[:1], each).notna().all()]
    whole = [dates for dates in readings if dates.notna().all()]
    for other in whole[1:]:
        complaint = "is ambiguous: either number may be the month. Write dates as 2026-12-24."
        refuse(cells, other != whole[0], complaint)
    return max(readings, key=lambda dates: dates.count(), default=read(cells, "ISO8601"))

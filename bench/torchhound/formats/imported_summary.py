"""The summary of the imported runs, from which a page reads any series in a few requests.

`imported/` has an object for each run, and a history may have thousands. The summary holds the same points
split by case, a row for each series, and a short overview. `import` adds to it, and `rebuild` rewrites it.
"""

import datetime as dt
import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from torchhound.base.ids import digest
from torchhound.base.models import Model
from torchhound.formats.imported import StoredRun, imported_runs, read_run
from torchhound.formats.imported_history import ImportedHistory, history_of
from torchhound.formats.series import ImportedPoint, ImportedSeries, Points, series_points
from torchhound.judge.table import is_among, tuples
from torchhound.records.runs import ToolRun
from torchhound.store import Store
from torchhound.store.objects import UnreadableObjectError, if_intact, note_repaired
from torchhound.store.parquet import encode_table, read_table
from torchhound.store.records import encode_record, find_record, read_record
from torchhound.store.snapshot import Snapshot, prefetched

log = logging.getLogger(__name__)

T = TypeVar("T")

POINTS_PER_PART = 50_000
_MOST_CHANGES = 10
_FOLDER = "summaries/imported/"
_OVERVIEW_KEY, _SERIES_KEY, _RUNS_KEY = (
    f"{_FOLDER}{name}" for name in ("overview.json", "series.parquet", "runs.json")
)
_OUTDATED = (
    "An import is still running, or was killed, so some imported runs may be missing here. "
    "If it was killed, run it again, or run `torchhound rebuild`."
)
_ABSENT = (
    "The imported runs have no summary yet, so each visit reads them all. "
    "Unless an import is running, run `torchhound rebuild` once to make this page quicker."
)
_TEXT, _NUMBER, _TIME = pa.string(), pa.float64(), pa.timestamp("us")
_NAMES = dict.fromkeys(ImportedSeries._fields, _TEXT)
_POINTS = pa.schema(
    _NAMES | dict.fromkeys(ImportedPoint._fields, _TEXT) | {"time": _TIME, "value": _NUMBER, "scale": _NUMBER}
)
SERIES = pa.schema(
    _NAMES
    | {"source": _TEXT, "points": pa.int32(), "first": _TIME, "last": _TIME, "value": _NUMBER}
    | {"changes": pa.int32(), "changed": _TIME, "ratio": _NUMBER, "commit": _TEXT}
)
"""A row for each series. `value` is its newest, and the last three columns describe its newest change."""


@dataclass(frozen=True)
class Source:
    """The series that one tool measured for one suite on one machine."""

    name: str
    series: int
    changes: int
    first: dt.datetime
    last: dt.datetime


@dataclass(frozen=True)
class LastChange:
    source: str
    case: str
    metric: str
    time: dt.datetime
    ratio: float | None
    commit: str


class ImportedOverview(Model):
    runs: int
    parts: int
    """How many objects the points are split into."""
    sources: tuple[Source, ...]
    """Those with the most change points come first, and then those that were measured last."""
    changes: tuple[LastChange, ...]
    """The last change of the series that changed most recently."""
    is_outdated: bool = False
    """True while an import stores its runs, and after one was killed."""

    @property
    def series(self) -> int:
        return sum(source.series for source in self.sources)


class _Covered(Model):
    runs: dict[str, int]
    """The number of corrections of each run that the summary holds, by its id."""
    points: int


@dataclass(frozen=True)
class _Whole:
    overview: ImportedOverview
    series: pa.Table
    parts: Sequence[pa.Table]
    covered: _Covered


class ImportedSummary:
    """Reads the summary. Where it is absent or damaged, the runs are read, which is slower."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._store = snapshot
        self.notice = ""
        """What a page should say about the summary, once it has been read."""
        self._whole: _Whole | None = None
        self._parts: dict[int, tuple[pa.Table, dict[str, list[str]]]] = {}

    def read_ahead(self, with_series: bool = False) -> None:
        """Start the first requests, so that they run beside those for the rest of the page."""
        self._store.fetch_ahead([_OVERVIEW_KEY, *([_SERIES_KEY] if with_series else [])])
        self._store.list_folders_ahead("imported/")

    def check(self) -> None:
        """Do without the summary if it lacks a run, as it does after an import was killed."""
        runs = imported_runs(self._store)
        covered = if_intact(partial(find_record, self._store, _RUNS_KEY, _Covered)) if runs else None
        if runs and (covered is None or covered.runs != _versions(runs)):
            self._from_runs()

    @cached_property
    def overview(self) -> ImportedOverview | None:
        """None if nothing was imported."""
        self.read_ahead()
        if self._whole is None and not self._store.folders("imported/"):
            return None
        read = partial(find_record, self._store, _OVERVIEW_KEY, ImportedOverview)
        stored = self._stored(read)
        if stored and stored.is_outdated:
            self.notice = _OUTDATED
        elif self._whole is None and not self._store.exists(_OVERVIEW_KEY):
            self.notice = _ABSENT
        return stored or self._from_runs().overview

    @cached_property
    def series(self) -> pa.Table:
        """With the columns of `SERIES`."""
        if self.overview is None:
            return SERIES.empty_table()
        stored = self._stored(partial(read_table, self._store, _SERIES_KEY))
        return self._from_runs().series if stored is None else stored

    def histories(self, case_digest: str) -> list[ImportedHistory]:
        """All the series of the cases whose digests start with these eight digits."""
        if self.overview is None:
            return []
        part, cases = self._part(case_digest, self.overview.parts)
        return list(_histories(part.filter(is_among("case", cases.get(case_digest, ())))))

    def _part(self, case_digest: str, parts: int) -> tuple[pa.Table, dict[str, list[str]]]:
        """The points of the part that holds a case, and its cases by the start of their digests."""
        if (number := _part_of(case_digest, parts)) not in self._parts:
            part = self._stored(partial(read_table, self._store, _part_key(number)))
            if part is None:
                whole = self._from_runs()
                part = whole.parts[number] if len(whole.parts) == parts else pa.concat_tables(whole.parts)
            cases = defaultdict(list)
            for case in part["case"].unique().to_pylist():
                cases[digest(case)[:8]].append(case)
            self._parts[number] = part, cases
        return self._parts[number]

    def _stored(self, read: Callable[[], T | None]) -> T | None:
        return None if self._whole else if_intact(read)

    def _from_runs(self) -> _Whole:
        if self._whole is None:
            log.info("Reading every imported run. Run `torchhound rebuild` to store their summary.")
            self._whole = _summarize(self._store, imported_runs(self._store))
        return self._whole


def mark_outdated(store: Store) -> None:
    """Call this before storing a run. Pages then warn that runs may be missing, until `update_summary`."""
    with suppress(UnreadableObjectError):  # with no overview, pages read the runs themselves
        overview = read_record(store, _OVERVIEW_KEY, ImportedOverview)
        store.replace(_OVERVIEW_KEY, encode_record(overview.model_copy(update={"is_outdated": True})))


def update_summary(store: Store, rewrite: bool = False) -> None:
    """Add the runs that are new or corrected, or with `rewrite` start again from all runs."""
    runs = imported_runs(store)
    while runs:
        if rewrite or not _add_runs(store, runs):
            whole = _summarize(store, runs)
            for number, part in enumerate(whole.parts):
                _write(store, _part_key(number), encode_table(part))
            _finish(store, whole.series, whole.overview, whole.covered)
        # If another import ran at the same time, each may have overwritten what the other added.
        summarized, runs, rewrite = runs, imported_runs(store), True
        if runs == summarized:
            return


def _add_runs(store: Store, runs: Mapping[str, StoredRun]) -> bool:
    """Rewrite only the series that the changed runs touch. False if the whole summary must be rewritten."""
    try:
        covered = read_record(store, _RUNS_KEY, _Covered)
        overview = read_record(store, _OVERVIEW_KEY, ImportedOverview)
        rows = read_table(store, _SERIES_KEY)
    except UnreadableObjectError:
        return False
    changed = {name: entry for name, entry in runs.items() if covered.runs.get(name) != entry.corrections}
    outdated = covered.runs.keys() - runs.keys() | (changed.keys() & covered.runs.keys())
    if not (changed or outdated or overview.is_outdated):
        return True
    # The series of the first release's runs depend on all the later ones.
    if any(entry.is_of_first_release for entry in runs.values()):
        return False
    versions = {name: count for name, count in covered.runs.items() if name not in outdated}
    added = _points_table(series_points(_read_runs(store, changed, versions)))
    points, parts = covered.points + len(added), overview.parts
    if _parts_for(points) > parts:
        return False
    touched, described = set[str](), []
    is_replaced = is_among("run", {*changed, *outdated})
    for number, new in enumerate(_split(added, parts)):
        if not (new or outdated):
            continue
        try:
            old = read_table(store, _part_key(number))
        except UnreadableObjectError:
            return False
        dropped = old.filter(is_replaced)
        if cases := {*new["case"].to_pylist(), *dropped["case"].to_pylist()}:
            part = pa.concat_tables([old.filter(~is_replaced), new])
            _write(store, _part_key(number), encode_table(part))
            described.append(_series_table(part.filter(is_among("case", cases))))
            touched, points = touched | cases, points - len(dropped)
    rows = pa.concat_tables([rows.filter(~is_among("case", touched)), *described])
    _finish(store, rows, _overview(rows, len(versions), parts), _Covered(runs=versions, points=points))
    return True


def _summarize(store: Store, runs: Mapping[str, StoredRun]) -> _Whole:
    versions: dict[str, int] = {}
    points = _points_table(series_points(_read_runs(store, runs, versions)))
    parts = _split(points, _parts_for(len(points)))
    rows = pa.concat_tables(map(_series_table, parts))
    covered = _Covered(runs=versions, points=len(points))
    return _Whole(_overview(rows, len(versions), len(parts)), rows, parts, covered)


def _finish(store: Store, rows: pa.Table, overview: ImportedOverview, covered: _Covered) -> None:
    """The list of runs goes last, so that the next update repeats one that was interrupted."""
    _write(store, _SERIES_KEY, encode_table(rows))
    _write(store, _OVERVIEW_KEY, encode_record(overview))
    _write(store, _RUNS_KEY, encode_record(covered))


def _write(store: Store, key: str, content: bytes) -> None:
    store.replace(key, content)
    note_repaired(key)


def _read_runs(
    store: Store, runs: Mapping[str, StoredRun], versions: dict[str, int]
) -> Iterator[tuple[StoredRun, ToolRun]]:
    """Adds each run that can be read to `versions`. A damaged one is reported and left out."""
    entries = list(runs.values())
    for start in range(0, len(entries), 50):
        snapshot = prefetched(store, (entry.last_key for entry in entries[start : start + 50]))
        for entry in entries[start : start + 50]:
            if run := if_intact(partial(read_run, snapshot, entry)):
                versions[entry.id] = entry.corrections
                yield entry, run


def _versions(runs: Mapping[str, StoredRun]) -> dict[str, int]:
    return {name: entry.corrections for name, entry in runs.items()}


def _points_table(points: Points) -> pa.Table:
    if not (rows := list(chain(*points.values()))):
        return _POINTS.empty_table()
    owners = np.repeat(np.arange(len(points)), [len(each) for each in points.values()])
    names = (pa.array(column, _TEXT).take(owners) for column in zip(*points, strict=True))
    return pa.table([*names, *zip(*rows, strict=True)], schema=_POINTS)


def _histories(points: pa.Table) -> Iterator[ImportedHistory]:
    found = defaultdict(list)
    names, values = tuples(points, *ImportedSeries._fields), tuples(points, *ImportedPoint._fields)
    for name, point in zip(names, values, strict=True):
        found[name].append(ImportedPoint(*point))
    return (history_of(ImportedSeries(*name), each) for name, each in sorted(found.items()))


def _series_table(points: pa.Table) -> pa.Table:
    def row(history: ImportedHistory) -> dict[str, Any]:
        first, last = history.points[0], history.points[-1]
        found = history.series._asdict() | {"source": history.series.source, "changes": len(history.changes)}
        found |= {"points": len(history.points), "first": first.time, "last": last.time, "value": last.value}
        for position, ratio in history.changes.items():
            after = history.points[position]
            found |= {"changed": after.time, "ratio": ratio, "commit": after.commit}
        return found

    return pa.Table.from_pylist(list(map(row, _histories(points))), SERIES)


def _overview(rows: pa.Table, runs: int, parts: int) -> ImportedOverview:
    totals = [("points", "count"), ("changes", "sum"), ("first", "min"), ("last", "max")]
    sources = rows.group_by("source").aggregate(totals)
    sources = sources.sort_by(
        [("changes_sum", "descending"), ("last_max", "descending"), ("source", "ascending")]
    )
    changed = rows.filter(pc.field("changed").is_valid())
    changed = changed.sort_by([("changed", "descending"), ("case", "ascending"), ("source", "ascending")])
    changes = tuples(changed[:_MOST_CHANGES], "source", "case", "metric", "changed", "ratio", "commit")
    return ImportedOverview(
        runs=runs,
        parts=parts,
        sources=tuple(Source(*each) for each in tuples(sources, "source", *map("_".join, totals))),
        changes=tuple(LastChange(*each) for each in changes),
    )


def _parts_for(points: int) -> int:
    """A power of two, so that the points are seldom split anew."""
    return 1 << (points // POINTS_PER_PART).bit_length()


def _split(points: pa.Table, parts: int) -> list[pa.Table]:
    cases = points["case"].combine_chunks().dictionary_encode()
    numbers = np.array([_part_of(digest(case), parts) for case in cases.dictionary.to_pylist()], int)
    owners = numbers[cases.indices.to_numpy()]
    return [points.take(np.flatnonzero(owners == number)) for number in range(parts)]


def _part_of(case_digest: str, parts: int) -> int:
    return int(case_digest[:8], 16) % parts


def _part_key(number: int) -> str:
    return f"{_FOLDER}points-{number}.parquet"

"""Adds runs to the table `imported`, and corrects or repairs those that it already holds."""

import datetime as dt
import math
from collections import Counter
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, Literal

import pyarrow as pa
import pyarrow.parquet as pq

from torchhound.base.ids import digest
from torchhound.formats import asv
from torchhound.formats.imported import DIGEST_DIGITS, SCHEMA, StoredRun, imported_runs, read_run
from torchhound.formats.imported_summary import mark_outdated
from torchhound.formats.series import continues, series_of
from torchhound.records.matching import with_distinct_cases
from torchhound.records.runs import Measurement, ToolRun, number, text
from torchhound.store.objects import Store, if_intact
from torchhound.store.parquet import encode_table, read_table

ImportOutcome = Literal["new", "known", "repaired", "moved", "completed"]


@dataclass(frozen=True)
class Imported:
    id: str
    outcome: ImportOutcome
    """`moved`: it got another date. `completed`: it got the facts that the first release did not store."""
    time: dt.datetime


class Importer:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._entries = imported_runs(store)
        self._tables: dict[str, pa.Table | None] = {}
        self._run = cache(partial(read_run, store))
        self._mark_outdated_once = cache(partial(mark_outdated, store))

    def add(
        self,
        run: ToolRun,
        file: str,
        date: dt.datetime | None,
        otherwise: dt.datetime,
        in_history: dt.datetime | None = None,
    ) -> Imported:
        """A run with no time of its own gets `date`, or else its stored time, or else `otherwise`.

        `in_history` is for asv: the time that puts the run's commit in its place in the repository's history.
        """
        own, is_asv = run.time or run.commit_time, run.tool == asv.TOOL
        content = (digest(run.device, run.subject, run.commit) if is_asv else _digest(_rows(run)))[
            :DIGEST_DIGITS
        ]
        stamp = f"{own:%Y%m%d%H%M%S}" if own else ""
        entry = self._entries.get(f"{content}-{stamp}") if is_asv else self._find(run, file, content, stamp)
        if entry is None:
            entry = StoredRun(run.tool, f"{content}-{stamp}" if stamp else content)
            time = in_history or run.commit_time or run.time or date or otherwise
            self._mark_outdated_once()
            is_new = self._store.create(entry.key, _encoded(run, entry, file, time))
            self._entries[entry.id] = entry
            return Imported(entry.id, "new" if is_new else "known", time)
        original, last = self._table(entry.key), self._table(entry.last_key)
        held = last or original
        stored = min(held["time"].to_pylist()) if held else None
        if entry.stamp and not own:  # a copy of a file whose name held its time
            own = dt.datetime.strptime(f"{entry.stamp}Z", "%Y%m%d%H%M%S%z")
        time = run.commit_time or own or date or stored or otherwise
        if is_asv:  # without the repository, it keeps the place that an earlier import found
            time = in_history or stored or time
            self._tables.clear()  # no other run needs them, and a folder may not fit in memory
        encoded = _encoded(run, entry, file, time)
        if original is None:  # replace it, because pandas cannot read a table with a damaged object
            self._mark_outdated_once()
            self._store.replace(entry.key, encoded)
            self._tables.pop(entry.key, None)
        # Even a repaired run of the first release gets a correction, which marks it as complete.
        is_stale = _content(last) != _content(_decoded(encoded)) if last else entry.corrections > 0
        if is_stale or (entry.is_partial and (original is None or run.tool == "v3")):
            self._correct(entry, encoded)
        if original is None or last is None:
            return Imported(entry.id, "repaired", time)
        is_redated = not own and stored and abs(time - stored) > dt.timedelta(seconds=1)
        is_moved = time != stored if is_asv else is_redated
        outcome: ImportOutcome = "moved" if is_moved else "completed" if is_stale else "known"
        return Imported(entry.id, outcome, time)

    def _correct(self, entry: StoredRun, encoded: bytes) -> None:
        self._mark_outdated_once()
        entry = replace(entry, corrections=entry.corrections + 1)
        while not self._store.create(entry.last_key, encoded):  # another import came first
            entry = replace(entry, corrections=entry.corrections + 1)
        self._entries[entry.id] = entry

    def _find(self, run: ToolRun, file: str, content: str, stamp: str) -> StoredRun | None:
        entries = [
            each for each in self._entries.values() if each.tool == run.tool and stamp in ("", each.stamp)
        ]
        if known := [each for each in entries if each.digest == content]:
            return min(known, key=lambda each: each.stamp)
        earlier = [each for each in entries if each.is_of_first_release]
        if not earlier:
            return None
        # The first release read files differently, so we cannot compute its ids from these rows.
        wanted = _content(_decoded(_encoded(run, earlier[0], file, dt.datetime.now(dt.UTC))), "time")
        for entry in earlier:
            if entry.corrections and (last := self._table(entry.last_key)):
                if _content(last, "time") == wanted:
                    return entry
            elif original := self._table(entry.key):
                is_same_file = bool(stamp) and original["file"][0].as_py() == text(file)
                if _is_same_run(self._run(replace(entry, corrections=0)), run, is_same_file):
                    return entry
        damaged = [each for each in earlier if not self._table(each.key) and not each.corrections]
        first_digest = _first_releases_digest(run) if damaged else ""
        same = [each for each in damaged if each.digest == first_digest]
        return next(iter(same or (damaged if stamp else ())), None)

    def _table(self, key: str) -> pa.Table | None:
        if key not in self._tables:
            exists = self._store.exists(key)
            self._tables[key] = if_intact(lambda: read_table(self._store, key)) if exists else None
        return self._tables[key]


def _rows(run: ToolRun) -> list[dict[str, Any]]:
    """The columns that say what was measured, without `run`, `file` and `time`."""
    return [
        {name: getattr(each, name) for name in ("name", "case", "failure", "value", "deviation")}
        | {name: getattr(each.quantity, name) for name in ("metric", "unit", "scale", "higher_is_better")}
        | {name: getattr(series_of(run, each), name) for name in ("suite", "subject", "device")}
        | {"version": run.version, "commit": run.commit}
        for each in run.measurements
    ]


def _encoded(run: ToolRun, entry: StoredRun, file: str, time: dt.datetime) -> bytes:
    rows = [
        row | {"run": entry.id, "file": text(file), "time": each.time or time}
        for row, each in zip(_rows(run), run.measurements, strict=True)
    ]
    return encode_table(pa.Table.from_pylist(sorted(rows, key=_order), SCHEMA))


def _decoded(encoded: bytes) -> pa.Table:
    """The table as the store would return it, with any secret masked."""
    return pq.ParquetFile(pa.BufferReader(encoded)).read(use_threads=False)


def _content(table: pa.Table, *ignored: str) -> list[dict[str, Any]]:
    return list(table.drop_columns(["run", "file", *ignored]).to_pylist())


def _digest(rows: list[dict[str, Any]]) -> str:
    return digest(sorted(rows, key=_order))


def _order(row: dict[str, Any]) -> tuple[str, str]:
    return row["name"], row["device"]


def _is_same_run(stored: ToolRun, run: ToolRun, is_same_file: bool) -> bool:
    """Whether the first release made `stored` from the same records as `run`."""
    if stored.commit != run.commit or (run.tool != "v3" and stored.version != run.version):
        return False
    known: dict[object, list[Measurement]] = {}
    for each in stored.measurements:
        known.setdefault(series_of(stored, each)[:5], []).append(each)
    # The first release pooled a file's v3 records of different times, so the values cannot be compared.
    any_value = is_same_file and run.tool == "v3"
    return (any_value or len(known) == len({series_of(run, each)[:5] for each in run.measurements})) and all(
        any(
            continues(series_of(run, new), series_of(stored, old)) and (any_value or _is_same_value(old, new))
            for old in known.get(series_of(run, new)[:5], ())
        )
        for new in run.measurements
    )


def _is_same_value(old: Measurement, new: Measurement) -> bool:
    if old.value is not None and new.value is not None:
        return math.isclose(old.value / old.quantity.scale, new.value / new.quantity.scale)
    # A round of 0 is a failure, but the first release stored it as a value.
    return bool(old.failure) == bool(new.failure) or number(new.failure) == 0


def _first_releases_digest(run: ToolRun) -> str:
    """The id that the first release gave this run. A damaged object can be recognized only by its id."""
    uses = Counter((each.short_case, each.metric) for each in run.measurements)
    measurements = (
        replace(each, suite=None, device=None, case=each.short_case)
        if each.short_case and uses[each.short_case, each.metric] == 1
        else each
        for each in run.measurements
    )
    subject = run.subject.partition("[")[0].strip()
    as_it_was = replace(run, measurements=tuple(measurements), subject=subject)
    return _digest(_rows(with_distinct_cases(as_it_was)))

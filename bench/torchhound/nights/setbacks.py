"""Why a run of a night did not get on: it has no wheel, the index is down, or a step failed."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

from torchhound.base.ids import digest
from torchhound.nights.runs import NightRun
from torchhound.store import Store
from torchhound.store.objects import dated_keys, if_intact
from torchhound.store.records import create_record, read_record

SetbackKind = Literal["no_wheel", "first", "outage", "failed"]


@dataclass(frozen=True)
class Setback:
    kind: SetbackKind | None
    """None says that the setback before this record is over."""
    reason: str = ""


def record_setback(store: Store, run: NightRun, kind: SetbackKind | None, reason: str = "") -> None:
    """A run's records are numbered, and the last one counts."""
    keys, setback = _keys_of(store, run), Setback(kind, reason)
    if setback != (standing_setback(store, keys) or Setback(None)):
        create_record(store, f"{_prefix(run)}{len(keys):04}.json", setback)


def clear_setback(store: Store, run: NightRun) -> None:
    record_setback(store, run, None)


def read_setback(store: Store, run: NightRun) -> Setback | None:
    return standing_setback(store, _keys_of(store, run))


def standing_setback(store: Store, keys: Sequence[str]) -> Setback | None:
    """`keys` are those of one run, in order."""
    last = if_intact(partial(read_record, store, keys[-1], Setback)) if keys else None
    return last if last and last.kind else None


def setback_keys(store: Store, target: str, first: dt.date, last: dt.date) -> list[tuple[str, dt.date]]:
    return dated_keys(store, f"setbacks/{target}/", first, last)


def _keys_of(store: Store, run: NightRun) -> list[str]:
    return store.keys(_prefix(run))


def _prefix(run: NightRun) -> str:
    return f"setbacks/{run.target}/{run.night}/{digest(run.run)}."

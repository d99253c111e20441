"""The runs of a target's nights: which were planned, which were judged, and what they found."""

import datetime as dt
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import Literal, cast

from torchhound.judge.incidents import Row
from torchhound.judge.self_check import self_check
from torchhound.judge.verdicts import Verdict
from torchhound.nights.plan import Plan
from torchhound.pages.snapshot import Snapshot
from torchhound.store import Store
from torchhound.store.records import read_record
from torchhound.store.verdicts import read_verdicts

State = Literal["signals", "worse", "quiet", "blind", "unsound", "damaged", "unfinished"]

STATES = {
    "signals": "worse than its control",
    "worse": "worse only than an older build",
    "quiet": "no signal",
    "blind": "no conclusive verdict",
    "unsound": "failed its self-check",
    "damaged": "its verdicts cannot be read",
    "unfinished": "still running, or failed",
    "not_run": "has a wheel, but did not run",
    "no_wheel": "no wheel was mirrored",
    "waiting": "has not started yet",
    "first": "the first wheel, with no control",
}

_KEY = re.compile(r"(?:nights/|verdicts/target=)(\w[^/]*)/(?:date=)?(\d{4}-\d\d-\d\d)/([0-9a-f]{16})\.\w+")


@dataclass(frozen=True)
class Run:
    target: str
    night: dt.date
    id: str
    plan_key: str | None
    summary_key: str | None
    rows: tuple[Row, ...] | None
    """None where the summary is absent or damaged."""

    @cached_property
    def state(self) -> State:
        if self.rows is None:
            return "damaged" if self.summary_key else "unfinished"
        if self_check(self.rows).false_alarms:
            return "unsound"
        if roles := {row.role for row in self.measured if row.verdict.is_signal}:
            return "signals" if "night" in roles else "worse"
        return "quiet" if any(is_conclusive(row.verdict) for row in self.measured) else "blind"

    @cached_property
    def measured(self) -> list[Row]:
        """The rows that are about the night's build."""
        return [row for row in self.rows or () if row.role != "self_check"]

    @property
    def is_judged(self) -> bool:
        return self.state not in ("unsound", "damaged", "unfinished")


def is_conclusive(verdict: Verdict) -> bool:
    return verdict.verdict not in ("inconclusive", "failing")


def stored_nights(snapshot: Snapshot) -> dict[str, list[dt.date]]:
    """For each target, the nights that have a plan or a summary, oldest first."""
    return {target: sorted(nights) for target, nights in sorted(_catalogue(snapshot).items())}


def read_runs(snapshot: Snapshot, target: str, first: dt.date, last: dt.date) -> dict[dt.date, list[Run]]:
    """Oldest night first. A night's first run is the one that speaks for it: sound, and the fullest."""
    nights = sorted(item for item in _catalogue(snapshot).get(target, {}).items() if first <= item[0] <= last)
    snapshot.prefetch(keys["verdicts"] for _, runs in nights for keys in runs.values() if "verdicts" in keys)
    return {
        night: sorted(
            (_run(snapshot, target, night, run_id, keys) for run_id, keys in runs.items()),
            key=lambda run: (not run.is_judged, -len(run.rows or ()), run.id),
        )
        for night, runs in nights
    }


def plan_of(snapshot: Snapshot, run: Run) -> Plan | None:
    key = run.plan_key
    return snapshot.attempt(key, partial(read_record, snapshot, key, Plan)) if key else None


_Catalogue = dict[str, dict[dt.date, dict[str, dict[str, str]]]]
"""Keys by target, night, run and prefix."""


def _catalogue(snapshot: Snapshot) -> _Catalogue:
    return _parse((*snapshot.keys("nights/"), *snapshot.keys("verdicts/")))


@lru_cache(maxsize=1)
def _parse(keys: tuple[str, ...]) -> _Catalogue:
    found: _Catalogue = defaultdict(lambda: defaultdict(lambda: defaultdict(dict)))
    for key in keys:
        if parts := _KEY.fullmatch(key):
            with suppress(ValueError):  # no date, and so nothing of ours
                night = dt.date.fromisoformat(parts[2])
                found[parts[1]][night][parts[3]][key.partition("/")[0]] = key
    return found


def _run(snapshot: Snapshot, target: str, night: dt.date, run_id: str, keys: dict[str, str]) -> Run:
    rows = None
    if key := keys.get("verdicts"):
        rows = snapshot.attempt(
            key, lambda: _decode(_Summary(snapshot.location, key, snapshot.read(key)), target, night)
        )
    return Run(target, night, run_id, keys.get("nights"), key, rows)


@dataclass(frozen=True)
class _Summary:
    """A store of one object, so that the rows of a night's runs stay apart."""

    location: str
    key: str
    content: bytes

    def keys(self, prefix: str) -> list[str]:
        return [self.key] if self.key.startswith(prefix) else []

    def read(self, key: str) -> bytes:
        return self.content


# A summary can be rewritten, so it is remembered by its content.
@lru_cache(maxsize=200)
def _decode(summary: _Summary, target: str, night: dt.date) -> tuple[Row, ...]:
    return tuple(read_verdicts(cast(Store, summary), target, night, night))

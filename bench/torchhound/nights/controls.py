"""Finds the wheels that a night compares. An unusable older wheel is replaced by the nearest usable one."""

import datetime as dt
import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from pyarrow.compute import field

from torchhound.base.errors import TorchhoundError
from torchhound.builds.requirements import portable
from torchhound.builds.resolve import on_main, parse_night
from torchhound.builds.workspace import Workspace
from torchhound.judge.failures import failure_mode
from torchhound.judge.table import IS_NIGHT, to_rows
from torchhound.nights.runs import NightRun
from torchhound.records.build import Build
from torchhound.records.jobs import Job, Role, Selection
from torchhound.settings.model import Settings
from torchhound.store import Store
from torchhound.store.objects import if_intact
from torchhound.store.records import agree_on, find_record
from torchhound.store.uninstallable import read_uninstallable
from torchhound.suites.shipping import pack_suite, suite_requirements

log = logging.getLogger(__name__)

_MOST_TRIES = 10
# An install can fail for a temporary reason, so the wheel is tried again after this time.
_AVOIDED_FOR = dt.timedelta(days=7)


@dataclass(frozen=True)
class _Anchor:
    night: dt.date


class Nightlies:
    """Builds a run's jobs from its target's settings. Each wheel is mirrored and checked on first use."""

    def __init__(self, workspace: Workspace, run: NightRun, **selection: Any) -> None:
        """`selection` narrows the suite, in place of the target's keyword and tags."""
        self._run, self._target = run, workspace.settings.target(run.target)
        self._workspace = workspace.for_target(run.target)
        settings = self._workspace.settings
        self.source = self._workspace.nightlies(self._target.variant)
        narrowing = selection or {"keyword": self._target.keyword, "tags": self._target.tags}
        self.suite = pack_suite(settings.suite, settings.package).model_copy(update=narrowing)
        self._requirements = tuple(map(portable, self._target.requirements))
        self.requirements = (*self._requirements, *suite_requirements(self.suite))
        since = run.night if run.is_backfill else run.night - _AVOIDED_FOR
        self._failures = {
            self.source.identity(parse_night(name.removeprefix("nightly:"))): reason
            for name, reason in read_uninstallable(workspace.store, run.target, since, run.night).items()
        }
        self._builds: dict[dt.date, Build] = {}
        self.unusable: dict[dt.date, str] = {}
        """The nights whose wheels were skipped, each with the reason."""

    def job(self, role: Role, control: dt.date, selection: Selection, **fields: Any) -> Job:
        return Job(
            run=self._run.run,
            role=role,
            target=self._run.target,
            date=self._run.night,
            control=self.build(control),
            treatment=self.build(control if role == "self_check" else self._run.night),
            selection=selection,
            source=self._workspace.source,
            build_settings=self._workspace.build_settings,
            device=self._target.device,
            instructions=self._target.instructions,
            requirements=self._requirements,
            measuring=self._workspace.settings.measuring,
            judging=self._workspace.settings.judging,
            **fields,
        )

    def build(self, night: dt.date) -> Build:
        if night not in self._builds:
            self._builds[night] = on_main(self.source.prepare(night, self.requirements), self._workspace)
        return self._builds[night]

    def is_same(self, night: dt.date, other: dt.date) -> bool:
        """Whether two nights have one build, as they do if a branch got no commit in between."""
        return night == other or self.source.identity(night) == self.source.identity(other)

    def candidates(self, nights: Iterable[dt.date]) -> Iterator[dt.date]:
        """The first few of these nights that have different builds."""
        seen = set()
        for night in nights:
            if (identity := self.source.identity(night)) not in seen:
                seen.add(identity)
                yield night
            if len(seen) == _MOST_TRIES:
                return

    def first_usable(self, nights: Iterable[dt.date]) -> dt.date | None:
        for night in self.candidates(nights):
            if night in self.unusable:
                continue
            try:
                if reason := self._failures.get(self.source.identity(night)):
                    raise TorchhoundError(reason)
                self.build(night)
            except TorchhoundError as error:
                self.unusable[night] = self._failures[self.source.identity(night)] = str(error)
                log.warning("Skipping nightly:%s. %s", night, error)
            else:
                return night
        return None


def failed_on_import(past: pa.Table) -> set[dt.date]:
    """The nights whose own wheel could not be imported. Nothing can be compared with such a control."""
    broken = to_rows(past, IS_NIGHT & (field("verdict") == "broken"))
    return {row.night for row in broken if failure_mode(row.verdict.detail) == "import"}


def recorded_anchor(store: Store, settings: Settings, target: str) -> dt.date | None:
    record = if_intact(lambda: find_record(store, _key(target), _Anchor))
    return settings.target(target).anchor or settings.nightly.anchor or (record.night if record else None)


def record_anchor(store: Store, target: str, night: dt.date) -> dt.date:
    """Store the target's anchor unless it has one. Returns the stored anchor."""
    return agree_on(store, _key(target), _Anchor(night)).night


def _key(target: str) -> str:
    return f"anchors/{target}.json"

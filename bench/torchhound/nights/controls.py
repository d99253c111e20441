"""Which older wheels a night compares with. One that cannot be used gives way to its nearest neighbour."""

import datetime as dt
import logging
from collections.abc import Iterable
from dataclasses import dataclass

import pyarrow as pa
from pyarrow.compute import field

from torchhound.base.errors import TorchhoundError
from torchhound.builds.resolve import on_main
from torchhound.builds.workspace import Workspace
from torchhound.judge.failures import failure_mode
from torchhound.judge.table import IS_NIGHT, to_rows
from torchhound.nights.runs import NightRun
from torchhound.records.build import Build
from torchhound.settings.model import Settings
from torchhound.store import Store
from torchhound.store.objects import if_intact
from torchhound.store.records import agree_on, find_record
from torchhound.store.uninstallable import read_uninstallable

log = logging.getLogger(__name__)

_MOST_TRIES = 10
# An install may fail for a passing reason, so the wheel gets another chance after this time.
_AVOIDED_FOR = dt.timedelta(days=7)


@dataclass(frozen=True)
class _Anchor:
    night: dt.date


class Nightlies:
    """A target's nightly builds, each mirrored and checked when it is first asked for."""

    def __init__(self, workspace: Workspace, run: NightRun, requirements: tuple[str, ...]) -> None:
        self._workspace = workspace
        self._variant = workspace.settings.target(run.target).variant
        since = run.night if run.is_backfill else run.night - _AVOIDED_FOR
        self._uninstallable = read_uninstallable(workspace.store, run.target, since, run.night)
        self._requirements = requirements
        self._builds: dict[dt.date, Build] = {}
        self.unusable: dict[dt.date, str] = {}
        """The nights that were passed over, each with the reason."""

    def build(self, night: dt.date) -> Build:
        if night not in self._builds:
            prepared = self._workspace.prepare_nightly(self._variant, night, self._requirements)
            self._builds[night] = on_main(prepared, self._workspace)
        return self._builds[night]

    def first_usable(self, nights: Iterable[dt.date]) -> dt.date | None:
        for night in list(nights)[:_MOST_TRIES]:
            if night in self.unusable:
                continue
            try:
                if reason := self._uninstallable.get(f"nightly:{night}"):
                    raise TorchhoundError(reason)
                self.build(night)
            except TorchhoundError as error:
                self.unusable[night] = str(error)
                log.warning("Passing over nightly:%s. %s", night, error)
            else:
                return night
        return None


def failed_on_import(past: pa.Table) -> set[dt.date]:
    """The nights whose own wheel could not be imported. Nothing can be compared with such a control."""
    broken = to_rows(past, IS_NIGHT & (field("verdict") == "broken"))
    return {row.night for row in broken if failure_mode(row.verdict.detail) == "import"}


def recorded_anchor(store: Store, settings: Settings, target: str) -> dt.date | None:
    record = if_intact(lambda: find_record(store, _key(target), _Anchor))
    return settings.nightly.anchor or (record.night if record else None)


def record_anchor(store: Store, target: str, night: dt.date) -> dt.date:
    """The first call decides."""
    return agree_on(store, _key(target), _Anchor(night)).night


def _key(target: str) -> str:
    return f"anchors/{target}.json"

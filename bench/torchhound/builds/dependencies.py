"""Copies into the store the dependencies of a nightly wheel, before the nightly index deletes them."""

import logging
import sysconfig
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from packaging.version import Version

from torchhound.base.errors import TorchhoundError
from torchhound.base.ids import digest
from torchhound.base.models import Model
from torchhound.builds.cache import Cache
from torchhound.builds.index import best_wheel, read_index, variant_url
from torchhound.builds.requirements import declared, local_path
from torchhound.builds.uv import Uv
from torchhound.builds.wheels import Wheels
from torchhound.records.build import Wheel
from torchhound.settings.model import Settings
from torchhound.store import Store
from torchhound.store.objects import DamagedObjectError, MissingObjectError, if_intact
from torchhound.store.records import create_record, find_record

log = logging.getLogger(__name__)

_PREFIX = "dependencies/"


class Resolution(Model):
    """The wheels from the nightly index that one nightly needs, together with some extra requirements."""

    requirements: tuple[str, ...]
    wheels: tuple[Wheel, ...]


class Dependencies:
    def __init__(self, settings: Settings, store: Store, wheels: Wheels) -> None:
        self._index_url = settings.index_url
        self._store = store
        self._wheels = wheels
        self._uv = Uv(Cache(settings.cache))

    def mirror(self, name: str, nightly: Wheel, variant: str, requirements: Sequence[str]) -> None:
        """Resolve and mirror the dependencies, unless that was done before. A failure records nothing."""
        wanted = tuple(sorted(set(requirements)))
        key = f"{_prefix_here(nightly)}{digest(wanted)}.json"
        was_recorded = self._store.exists(key)
        recorded = self._read(key)
        if recorded and all(self._store.exists(each.key) for each in (nightly, *recorded.wheels)):
            return
        path = self._wheels.checked_path(nightly)
        needed = self._fetch(name, nightly, path, variant, wanted) if wanted or declared(path) else []
        for wheel in (nightly, *needed):
            self._wheels.mirror(wheel)
        if was_recorded:  # the record is damaged, or names a wheel that the store has lost
            self._store.delete(key)
        create_record(self._store, key, Resolution(requirements=wanted, wheels=tuple(needed)))

    def covers(self, nightly: Wheel, requirements: Iterable[str]) -> bool:
        """Whether the mirror has all that the nightly index would supply for this install."""
        wanted = set(requirements)
        return any(wanted <= set(each.requirements) for each in self._resolutions(_prefix_here(nightly)))

    def mirrored(self, nightly: Wheel) -> set[Wheel]:
        return {wheel for each in self._resolutions(_prefix_here(nightly)) for wheel in each.wheels}

    def local_copy(self, wheel: Wheel) -> Path | None:
        """None if the mirror's copy is damaged or lost, so that the index must supply it."""
        try:
            # Try twice, so that one bad download does not get the store's only copy deleted.
            return if_intact(partial(self._wheels.checked_path, wheel)) or self._wheels.checked_path(wheel)
        except DamagedObjectError as error:
            log.warning("%s It is deleted, so that it can be mirrored again.", error)
            with suppress(TorchhoundError):  # a pod may not delete, and leaves that to the next night
                self._store.delete(wheel.key)
        except MissingObjectError as error:
            log.warning("%s", error)
        return None

    def forget(self, nightly: Wheel, other_nightlies: Iterable[str]) -> None:
        """Delete a nightly and its dependencies, apart from the wheels that are still needed.

        `other_nightlies` are the file names of those that stay. One of them may be a dependency of this one.
        """
        own = self._store.keys(_folder(nightly))
        wheels = [wheel for each in self._resolutions(_folder(nightly)) for wheel in each.wheels]
        unneeded = {wheel.key: wheel for wheel in (nightly, *wheels)}
        for key in set(self._store.keys(_PREFIX)).difference(own):
            for wheel in resolution.wheels if (resolution := self._read(key)) else ():
                unneeded.pop(wheel.key, None)
        staying = set(other_nightlies)
        # Delete the records last, so that the next run can finish the work if this one is killed.
        for key in [*(key for key, wheel in unneeded.items() if wheel.filename not in staying), *own]:
            self._store.delete(key)

    def _fetch(
        self, name: str, nightly: Wheel, path: Path, variant: str, wanted: Sequence[str]
    ) -> list[Wheel]:
        log.info("Resolving the dependencies of %s", name)
        index = variant_url(self._index_url, variant)
        # These were mirrored for other requirements, and the index may have deleted them since.
        mirrored = {wheel: copy for wheel in self.mirrored(nightly) if (copy := self.local_copy(wheel))}
        known = {(wheel.package, Version(wheel.version)): wheel for wheel in mirrored}
        lines = [f"{nightly.package} @ {path.as_uri()}", *filter(_is_reachable, wanted)]
        needed = []
        failure = f"Cannot resolve the dependencies of {name}"
        for each in self._uv.resolve(lines, failure, index, [*mirrored.values()], flags=["--no-cache"]):
            if each.version and (wheel := known.get((each.package, each.version))):
                needed.append(wheel)
            elif each.version and each.is_from(index):
                needed += self._download(name, each.package, each.version, variant)
        return needed

    def _download(self, name: str, package: str, version: Version, variant: str) -> list[Wheel]:
        links = read_index(self._index_url, variant, package)
        if (filename := best_wheel(links, package, version)) is None:
            log.warning("%s %s has no wheel, so it is not mirrored.", package, version)
            return []
        link = links[filename]
        if link.sha256 and self._store.exists((wheel := Wheel(filename=filename, sha256=link.sha256)).key):
            return [wheel]
        try:
            return [self._wheels.add_url(link.url, link.sha256)]
        except TorchhoundError as error:
            raise TorchhoundError(f"Cannot mirror a dependency of {name}. {error}") from error

    def _resolutions(self, prefix: str) -> list[Resolution]:
        return [each for key in self._store.keys(prefix) if (each := self._read(key))]

    def _read(self, key: str) -> Resolution | None:
        return if_intact(lambda: find_record(self._store, key, Resolution))


def _folder(nightly: Wheel) -> str:
    return f"{_PREFIX}{nightly.sha256}/"


def _prefix_here(nightly: Wheel) -> str:
    """Each Python version has its own records: even a pure Python nightly may have compiled dependencies."""
    return f"{_folder(nightly)}{sysconfig.get_config_var('SOABI')}-"


def _is_reachable(requirement: str) -> bool:
    """False for a local path that this machine lacks. It may exist only on the machines that measure."""
    path = local_path(requirement)
    return path.exists() if path else "git+file://" not in requirement

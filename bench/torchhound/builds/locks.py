"""Locks the versions of the packages installed with a build, so that two arms differ only in the build."""

import logging
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from packaging.version import Version

from torchhound.base.errors import TorchhoundError
from torchhound.base.ids import digest
from torchhound.builds.cache import Cache
from torchhound.builds.dependencies import Dependencies
from torchhound.builds.downloads import url_filename
from torchhound.builds.index import variant_url
from torchhound.builds.recipes import package_of
from torchhound.builds.requirements import declared, fingerprint, local_path
from torchhound.builds.uv import Resolved, Uv
from torchhound.builds.wheels import Wheels
from torchhound.records.build import Build, InstallError, Pin, Wheel
from torchhound.settings.model import Settings

log = logging.getLogger(__name__)

_EXTRAS = re.compile(r"\[[\w\s,.-]*\]")
_MARKER = re.compile(r"\s;.*|;\s.*")


class Locks:
    def __init__(self, settings: Settings, cache: Cache, wheels: Wheels, dependencies: Dependencies) -> None:
        self._index_url = settings.index_url
        self._wheels = wheels
        self._dependencies = dependencies
        self._uv = Uv(cache)

    def lock(self, build: Build, requirements: Sequence[str] = (), like: Sequence[Pin] = ()) -> Build:
        """The build with its dependencies pinned, to the versions in `like` where it allows them.

        A build that is locked already, or a `python:` build, is returned unchanged.
        """
        if build.wheel is None or build.pins is not None:
            return build
        built = {library.package for library in build.libraries}
        wanted = [each for each in requirements if package_of(each) not in built]
        own = {each.package: self._wheels.checked_path(each) for each in (build.wheel, *build.libraries)}
        try:
            pins = self._pins(build, own, wanted, like)
        except TorchhoundError as error:
            raise InstallError(build, str(error)) from error
        return build.with_pins(pins)

    def _pins(self, build: Build, own: dict[str, Path], wanted: list[str], like: Sequence[Pin]) -> list[Pin]:
        assert build.wheel
        needed = [each for path in own.values() for each in declared(path)]
        if not (wanted or needed):
            return []
        lines = [f"{package} @ {path.as_uri()}" for package, path in own.items()]
        fixed: dict[str, Pin] = {}
        for requirement in wanted:
            if "://" in requirement or local_path(requirement):
                known = next((pin for pin in like if pin.written == requirement), None)
                pin = known or self._pin_address(requirement, build.name)
                fixed[pin.package] = pin
                lines.append(self._line(pin, requirement))
            else:
                lines.append(requirement)
        mirrored = self._dependencies.mirrored(build.wheel) if build.variant else set()
        offered = [
            *(pin for pin in like if pin.written is None),
            *(_of_wheel(wheel, variant=build.variant) for wheel in mirrored),
        ]
        variant = build.variant or next((pin.variant for pin in like if pin.variant and not pin.wheel), None)
        wheels = {pin.wheel for pin in offered if pin.wheel}
        copies = sorted(filter(None, map(self._dependencies.local_copy, wheels)))
        indexes = self._indexes(build, variant, wanted, bool(copies))
        pins = []
        for each in self._resolve(build.name, lines, indexes, copies, like):
            if each.package not in own:
                written = next((text for text in needed if package_of(text) == each.package), "")
                pin = fixed.get(each.package) or (
                    self._from_index(each, offered, variant)
                    if each.version
                    else self._from_address(each, written, like, build.name)
                )
                pins.append(pin.model_copy(update={"needed_by": each.needed_by}))
        return pins

    def _resolve(
        self, name: str, lines: list[str], indexes: list[str | None], copies: list[Path], like: Sequence[Pin]
    ) -> list[Resolved]:
        preferred = list(dict.fromkeys(pin.requirement for pin in like if pin.written is None))
        failures: list[TorchhoundError] = []
        for index in indexes:
            try:
                resolved = self._uv.resolve(lines, f"Cannot install {name}", index, copies, preferred)
            except TorchhoundError as error:
                failures.append(error)
                continue
            if failures:
                how = "with the nightly index" if index else "from the mirror, without the nightly index"
                log.warning("%s It is installed %s instead.", failures[0], how)
            return resolved
        raise failures[0]

    def _indexes(
        self, build: Build, variant: str | None, wanted: Sequence[str], has_copies: bool
    ) -> list[str | None]:
        """The extra index for each attempt. None leaves only the mirror and pip's own sources."""
        assert build.wheel
        if variant is None:
            return [None]
        index = variant_url(self._index_url, variant)
        if self._dependencies.covers(build.wheel, wanted):
            return [None, index]  # the index may be down, or have new bytes under an old name
        return [index, None] if has_copies or self._dependencies.covers(build.wheel, ()) else [index]

    def _from_index(self, resolved: Resolved, offered: Sequence[Pin], variant: str | None) -> Pin:
        for pin in offered:
            if pin.package == resolved.package and pin.version == resolved.version:
                return pin
        if not (variant and resolved.is_from(variant_url(self._index_url, variant))):
            variant = None
        return Pin(package=resolved.package, requirement=resolved.requirement, variant=variant)

    def _from_address(self, resolved: Resolved, written: str, like: Sequence[Pin], name: str) -> Pin:
        """Pin a package that the build, or another package, requires by URL."""
        known = (pin for pin in like if (pin.package, pin.written) == (resolved.package, written))
        pin = next(known, None) or self._pin_address(resolved.requirement, name)
        return pin.model_copy(update={"written": written})

    def _pin_address(self, requirement: str, name: str) -> Pin:
        """Pin a URL or a path to its current content: a commit, or a wheel that is copied to the store."""
        failure = f"Cannot install {name}"
        if path := local_path(requirement):
            wheel = self._local_wheel(path, failure)
        else:
            (resolved,) = self._uv.resolve([_MARKER.sub("", requirement)], failure, flags=["--no-deps"])
            address = resolved.requirement.partition(" @ ")[2]
            if not url_filename(address).endswith(".whl"):
                return Pin(package=resolved.package, requirement=resolved.requirement, written=requirement)
            wheel = self._wheels.add_url(address, address.partition("#sha256=")[2] or None)
        self._wheels.mirror(wheel)
        return _of_wheel(wheel, written=requirement)

    def _local_wheel(self, path: Path, failure: str) -> Wheel:
        """A project is built again only when one of its files has changed."""
        if not path.exists():
            raise TorchhoundError(f"{failure}: the requirement {path} does not exist.")
        if path.suffix == ".whl":
            return self._wheels.add(path)
        note = f"projects/{digest(fingerprint(path), sys.version)}"
        return self._wheels.add_once(note, lambda folder: self._uv.build_wheel(path, folder, failure))

    def _line(self, pin: Pin, written: str) -> str:
        """The requirement as it was written, with the fixed address in place of its own."""
        address = self._wheels.path(pin.wheel).as_uri() if pin.wheel else pin.requirement.partition(" @ ")[2]
        extras, marker = (found[0] if (found := each.search(written)) else "" for each in (_EXTRAS, _MARKER))
        return f"{pin.package}{extras} @ {address} {marker}"


def _of_wheel(wheel: Wheel, variant: str | None = None, written: str | None = None) -> Pin:
    requirement = f"{wheel.package}=={Version(wheel.version)}"
    return Pin(package=wheel.package, requirement=requirement, wheel=wheel, variant=variant, written=written)

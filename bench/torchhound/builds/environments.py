"""Environments: one per build, made once with uv, checked, and shared through hard links."""

import json
import logging
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import PathDistribution
from pathlib import Path

from packaging.utils import canonicalize_name

from torchhound.builds.build import Build, Wheel
from torchhound.builds.cache import Cache, link_tree
from torchhound.builds.index import variant_url
from torchhound.builds.overlays import apply_overlay
from torchhound.builds.recipes import package_of
from torchhound.builds.requirements import fingerprint
from torchhound.builds.uv import Uv
from torchhound.builds.wheels import Wheels
from torchhound.errors import TorchhoundError
from torchhound.ids import digest
from torchhound.programs import run
from torchhound.settings import Settings
from torchhound.store import Store

log = logging.getLogger(__name__)

_LIST_PACKAGES = (
    "import sys;"
    "sys.version_info < (3, 10) and sys.exit('it is older than Python 3.10');"
    "sys.path = list(filter(None, sys.path));"  # the current folder is no part of the environment
    "import importlib.metadata as m, json;"
    "print('\\n' + json.dumps([(d.name, d.version) for d in m.distributions() if d.name]))"
)


@dataclass(frozen=True)
class Environment:
    python: Path
    packages: dict[str, str]
    """Every installed distribution, with its exact version."""
    module: str
    """The top-level module of the package under test."""
    managed: bool = True
    """False for one that is used as it is."""


class Environments:
    def __init__(self, settings: Settings, cache: Cache, store: Store, wheels: Wheels) -> None:
        self._settings = settings
        self._cache = cache
        self._store = store
        self._wheels = wheels
        self._uv = Uv(cache)

    @contextmanager
    def open(self, build: Build, requirements: Sequence[str] = ()) -> Iterator[Environment]:
        """The build's environment, with `requirements` beside it. It is not evicted while it is open."""
        if build.wheel is None:
            yield _existing(build, requirements, self._settings.package.replace("-", "_"))
            return
        beside = {requirement: fingerprint(requirement) for requirement in requirements}
        name = digest(build.id, beside, sys.base_prefix, sys.version)
        is_new = not self._cache.holds("environments", name)
        wheel = build.wheel

        def make(folder: Path) -> None:
            if build.overlay is None:
                self._install(build, wheel, requirements, folder)
                return
            with self.open(build.model_copy(update={"overlay": None}), requirements) as base:
                link_tree(base.python.parent.parent, folder)
            apply_overlay(build.overlay, self._store, _site_packages(folder))

        with self._cache.entry("environments", name, make) as folder:
            if is_new:
                self.trim_cache()
            yield Environment(folder / "bin" / "python", _packages(folder), next(iter(wheel.modules), ""))

    def trim_cache(self) -> None:
        self._cache.evict(self._settings.cache_gb * 1e9, self._release)

    def _install(self, build: Build, wheel: Wheel, requirements: Sequence[str], folder: Path) -> None:
        log.info("Installing %s", build.name)
        index = variant_url(self._settings.index_url, build.variant) if build.variant else None
        own = {each.package: self._wheels.path(each).as_uri() for each in (wheel, *build.libraries)}
        built = {library.package for library in build.libraries}
        others = [requirement for requirement in requirements if package_of(requirement) not in built]
        python = self._uv.create_environment(folder)
        self._uv.install(
            python, [*(f"{name} @ {url}" for name, url in own.items()), *others], build.name, index
        )
        _check_installed(wheel, folder)

    def _release(self, folder: Path) -> None:
        log.info("Evicting %s from the cache", folder.name)
        others = [_installed(other) for other in folder.parent.iterdir() if other != folder]
        shared = {item for installed in others for item in installed.items()}
        if unused := [name for name, origin in _installed(folder).items() if (name, origin) not in shared]:
            self._uv.forget(unused)


def _site_packages(folder: Path) -> Path:
    return Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))


def _installed(folder: Path) -> dict[str, tuple[str, str]]:
    """Each distribution's version, with the record of its file unless it came from an index."""
    installed: dict[str, tuple[str, str]] = {}
    for info in sorted(_site_packages(folder).glob("*.dist-info")):  # whose METADATA may be yet to come
        name, _, version = info.stem.rpartition("-")
        source = PathDistribution(info).read_text("direct_url.json")
        installed[canonicalize_name(name)] = version, source or ""
    return installed


def _packages(folder: Path) -> dict[str, str]:
    return {name: version for name, (version, _) in sorted(_installed(folder).items())}


def _check_installed(wheel: Wheel, folder: Path) -> None:
    """An override, or a dependency that ships the same files, can put another build in the wheel's place."""
    version, source = _installed(folder).get(wheel.package, ("", ""))
    if wheel.sha256[:16] not in source:  # the kept wheel's folder is named by its hash
        raise TorchhoundError(f"Installing {wheel.filename} gave another {wheel.package} {version} instead.")
    if wheel.git_version:
        stamp = _site_packages(folder) / wheel.modules[0] / "version.py"
        if wheel.git_version not in stamp.read_text(encoding="utf-8"):
            raise TorchhoundError(f"Installing {wheel.filename} gave the files of another commit.")


def _existing(build: Build, requirements: Sequence[str], module: str) -> Environment:
    python = Path(str(build.interpreter))
    if requirements:
        log.warning("%s is used as it is: install %s in it yourself.", build.name, ", ".join(requirements))
    listing = run([python, "-c", _LIST_PACKAGES], f"Cannot use {build.name}")
    try:
        found = json.loads(listing.rstrip().rpartition("\n")[2])
    except ValueError as error:
        raise TorchhoundError(f"Cannot use {build.name}: it is not a Python interpreter.") from error
    # Of two copies, the first on the path is imported.
    packages: dict[str, str] = {canonicalize_name(name): version for name, version in reversed(found)}
    return Environment(python, dict(sorted(packages.items())), module, managed=False)

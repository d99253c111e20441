"""What most jobs need in one object: the settings, the store, the cache and the means to install builds."""

import copy
import datetime as dt
from collections.abc import Sequence

from torchhound.builds.branch import Branch
from torchhound.builds.cache import Cache
from torchhound.builds.commits import Repo, public_location
from torchhound.builds.environments import Environments
from torchhound.builds.mirror import Mirror
from torchhound.builds.overlays import Overlays
from torchhound.builds.public_settings import build_settings
from torchhound.builds.recipes import Compiler
from torchhound.builds.wheels import Wheels
from torchhound.records.build import Build
from torchhound.records.night_source import NightSource
from torchhound.settings.loading import load_settings
from torchhound.settings.model import Settings
from torchhound.store import Store, open_store


class Workspace:
    def __init__(
        self, settings: Settings | None = None, compiles_nights: bool = True, store: Store | None = None
    ) -> None:
        """Without `compiles_nights`, the nights of a branch are left for build jobs to compile."""
        self._top_level = settings or load_settings()
        self._compiles_nights = compiles_nights
        self.store = store or open_store(self._top_level.store_location, self._top_level.store_outage_seconds)
        self.cache = Cache(self._top_level.cache)
        self.wheels = Wheels(self.cache, self.store)
        self._use(self._top_level, None)

    def for_target(self, name: str) -> "Workspace":
        """This workspace with the target's own settings. A name such as `on-demand` changes nothing."""
        if name not in self._top_level.targets:
            return self
        settings = self._top_level.of_target(name)
        if (settings, settings.targets[name].branch) == (self.settings, self._branch):
            return self
        other = copy.copy(self)
        other._use(settings, name)
        return other

    def only_target(self, name: str) -> "Workspace":
        """As `for_target`, but with no other target left, so that this one decides a nightly's variant."""
        only = self._top_level.model_copy(update={"targets": {name: self._top_level.target(name)}})
        return Workspace(only).for_target(name)

    def _use(self, settings: Settings, target: str | None) -> None:
        self.settings = settings
        self._branch = settings.targets[target].branch if target else None
        self.environments = Environments(settings, self.cache, self.store, self.wheels)
        self.compiler = Compiler(settings.recipe, self.cache, self.store, self.wheels)

    @property
    def source(self) -> NightSource | None:
        """Where the target's builds come from. None for the nightly wheels that the top level names."""
        own, usual = _source(self.settings, self._branch), _source(self._top_level, None)
        return None if own == usual else own

    @property
    def build_settings(self) -> dict[str, str]:
        return build_settings(self.settings)

    def nightlies(self, variant: str) -> Mirror | Branch:
        """What `nightly:DATE` stands for: the target's branch, or else this variant on the index."""
        if self._branch is None:
            return self.mirror(variant)
        compiler = self.compiler if self._compiles_nights else None
        return Branch(self.settings, self._branch, self.store, self.cache, compiler)

    def mirror(self, variant: str) -> Mirror:
        return Mirror(self.settings, variant, self.store, self.wheels)

    def prepare_nightly(self, variant: str, night: dt.date, requirements: Sequence[str] = ()) -> Build:
        """Mirror a night's wheel and its dependencies, so that it installs after the index has dropped them.

        Raises TorchhoundError if any of them is unavailable. Once it has succeeded, it needs no index.
        """
        return self.mirror(variant).prepare(night, requirements)

    def repo(self, location: str) -> Repo:
        return Repo(location, self.cache)

    def overlays(self, repo: Repo, base: Build, other: Overlays | None = None) -> Overlays:
        """`other` makes overlays on another commit's wheel, which shows whether new files are packed."""
        command = self.settings.recipe.command or ""
        return Overlays(repo, base, self.store, self.wheels, command, other)


def _source(settings: Settings, branch: str | None) -> NightSource:
    return NightSource(settings.package, settings.repo and public_location(settings.repo), branch)

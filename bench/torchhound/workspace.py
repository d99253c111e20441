"""The settings, with the store and the caches that they name."""

from torchhound.builds.build import Build
from torchhound.builds.cache import Cache
from torchhound.builds.commits import Repo
from torchhound.builds.environments import Environments
from torchhound.builds.mirror import Mirror
from torchhound.builds.overlays import Layout
from torchhound.builds.recipes import Compiler
from torchhound.builds.wheels import Wheels
from torchhound.errors import TorchhoundError
from torchhound.settings import Settings, load_settings
from torchhound.store import open_store


class Workspace:
    def __init__(self, settings: Settings | None = None) -> None:
        self.settings = settings or load_settings()
        self.store = open_store(self.settings.store_location)
        self.cache = Cache(self.settings.cache)
        self.wheels = Wheels(self.cache, self.store)
        self.environments = Environments(self.settings, self.cache, self.store, self.wheels)
        self.compiler = Compiler(self.settings.recipe, self.cache, self.store, self.wheels)

    def mirror(self, variant: str) -> Mirror:
        return Mirror(self.settings, variant, self.store, self.wheels)

    def repo(self, location: str) -> Repo:
        return Repo(location, self.cache)

    def layout(self, repo: Repo, base: Build) -> Layout:
        """What can be laid over a build's wheel."""
        if base.wheel is None or base.commit is None or base.overlay is not None:
            raise TorchhoundError(
                f"Nothing can be laid over {base.name}: it is not a wheel that names its commit."
            )
        return Layout(repo, repo.main_commit(base.commit), base.wheel, self.wheels.path(base.wheel))

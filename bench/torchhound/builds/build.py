"""A build, once resolved: all that is needed to install the same bytes on any machine."""

from packaging.utils import parse_wheel_filename

from torchhound.ids import digest
from torchhound.models import Model


class Wheel(Model):
    filename: str
    sha256: str
    modules: tuple[str, ...] = ()
    """Its top-level packages and modules."""
    git_version: str | None = None
    """The commit that its `version.py` names. A nightly's is usually on the branch `nightly`."""

    @property
    def package(self) -> str:
        return parse_wheel_filename(self.filename)[0]

    @property
    def version(self) -> str:
        return str(parse_wheel_filename(self.filename)[1])

    @property
    def key(self) -> str:
        return f"wheels/{self.sha256}/{self.filename}"


class Overlay(Model):
    """A commit's Python files, to be laid over the wheel of another commit."""

    key: str
    """A zip archive in the store, with the paths that the wheel uses."""
    deleted: tuple[str, ...] = ()


class Build(Model):
    name: str
    """How it is written on the command line."""
    wheel: Wheel | None = None
    overlay: Overlay | None = None
    libraries: tuple[Wheel, ...] = ()
    """Built against `wheel`, and installed in place of the requirements that name them."""
    interpreter: str | None = None
    """In place of a wheel, for an environment that is used as it is."""
    commit: str | None = None
    variant: str | None = None
    """For a nightly: the folder of the index that also holds its dependencies."""

    @property
    def id(self) -> str:
        """The same for builds with the same content."""
        own = self.wheel and self.wheel.sha256, self.overlay and dict(self.overlay), self.interpreter
        return digest(*own, *(library.sha256 for library in self.libraries))

    @property
    def version(self) -> str | None:
        return self.wheel.version if self.wheel else None

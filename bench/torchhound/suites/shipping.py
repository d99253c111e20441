"""Stores a suite's Python files in a job, so that pods need no copy and later edits do not affect the job."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from torchhound.base.errors import InputError
from torchhound.base.ids import digest
from torchhound.builds.cache import Cache
from torchhound.records.jobs import Adapter, Selection
from torchhound.suites import torchbench
from torchhound.suites.adapted.packing import read_suite
from torchhound.suites.adapted.staging import SUITE_FILE, staged_files, write_suite_file
from torchhound.suites.files import adapted_suite, find_suite, suite_reference
from torchhound.suites.helpers import MOST_HELPER_BYTES, read_helpers
from torchhound.suites.source_secrets import digest_without_strings, source_holds_secret

log = logging.getLogger(__name__)

_BYTE_FOR_BYTE = "latin-1"
_HOLDS_A_SECRET = "A file that holds a password or a token is not stored. Let it read that from a variable."
_TOO_LARGE = (
    f"A job stores at most {MOST_HELPER_BYTES >> 20} MiB of the files that its suite imports. "
    "Make the larger ones a package, and install that as a requirement."
)


@dataclass(frozen=True)
class SuiteFiles:
    """Where a job's suite is on this machine."""

    path: Path
    """The suite's `__file__`."""
    copies: Path | None = None
    """A folder with the job's copies of Python files. They are run in place of those beside `path`."""
    unstored: Mapping[Path, str] = field(default_factory=dict)
    """Files that hold a secret, and so are run from the disk. Each has the digest that it must still have."""

    origin: str | None = None
    """The suite that the user named, if `path` is a file that we wrote for it."""

    @property
    def name(self) -> str:
        return self.origin or str(self.path)

    @property
    def source(self) -> Path:
        """The file that holds the suite's code."""
        copy = self.copies / self.path.name if self.copies else self.path
        return copy if copy.is_file() else self.path

    def check_unchanged(self) -> None:
        for file in _edited(self.unstored):
            raise InputError(
                f"{file} has been edited since this job was made, and the job has no copy. {_HOLDS_A_SECRET}"
            )


def pack_suite(suite: str, package: str = "") -> Selection:
    """Select every case, with a copy of the suite's files. `package` is the one under test, if known."""
    path = Path(reference := suite_reference(suite))
    if found := adapted_suite(suite):
        adapter, files = read_suite(found, package)
        stored, unstored = _packed(files, found.root)
        return Selection(suite=reference, modules=stored, unstored=unstored, adapter=adapter)
    if not (path.is_absolute() and path.is_file()):
        return Selection(suite=reference)
    stored, unstored = _packed({path: path.read_bytes(), **read_helpers(path, package)}, path.parent)
    return Selection(suite=reference, source=stored.pop(path.name, None), modules=stored, unstored=unstored)


def _packed(files: Mapping[Path, bytes | None], folder: Path) -> tuple[dict[str, str], dict[str, str]]:
    """A selection's `modules` and `unstored`."""
    stored, unstored = {}, {}
    for file, content in files.items():
        name = file.relative_to(folder).as_posix()
        if content is None:
            unstored[name] = ""
        elif source_holds_secret(content):
            unstored[name] = digest_without_strings(content)
        else:
            stored[name] = content.decode(_BYTE_FOR_BYTE)
    if large := [name for name, known in unstored.items() if not known]:
        log.warning("%s is not stored, so do not edit it while it is measured. %s", large[0], _TOO_LARGE)
    return stored, unstored


def stored_files(selection: Selection) -> dict[str, bytes]:
    """The job's copies of its suite's files, by their paths from the suite's folder."""
    own = {} if selection.source is None else {Path(selection.suite).name: selection.source}
    return {name: text.encode(_BYTE_FOR_BYTE) for name, text in (selection.modules | own).items()}


def check_shippable(selection: Selection) -> None:
    """Refuse a suite that a machine without its files could not run."""
    for file, known in _unstored(selection).items():
        raise InputError(f"Pods cannot get the suite file {file}. {_why_not_stored(known)}")


def is_outdated(selection: Selection) -> bool:
    """Whether the job can no longer run, because a file of which it has no copy has been edited."""
    return bool(_edited(_unstored(selection)))


def unpack_suite(selection: Selection, cache: Cache) -> SuiteFiles:
    """If this machine has the suite's folder, the suite keeps that path, because it may open files there."""
    path, unstored = Path(selection.suite), _unstored(selection)
    if checkout := _checkout(selection):
        name = torchbench.ADAPTER.name
        return SuiteFiles(_written({name: torchbench.suite_source(checkout)}, cache) / name)
    # An older stored job has no `unstored`. If it has no source either, its suite holds a secret.
    is_file = path.is_absolute() and path.suffix == ".py" and not selection.adapter
    own = {path: "?"} if selection.source is None and is_file else {}
    for file, known in (own | unstored).items():
        if not file.exists():
            raise InputError(
                f"There is no suite file {file} here, and the job has no copy. {_why_not_stored(known)}"
            )
    sources = stored_files(selection)
    if adapter := selection.adapter:
        files = staged_files(adapter, sources)
        return SuiteFiles(_written(files, cache, adapter) / SUITE_FILE, None, unstored, selection.suite)
    if selection.source is None:
        path = find_suite(selection.suite)
    if not sources:
        return SuiteFiles(path, None, unstored)
    copies = _written(sources, cache)
    return SuiteFiles(path, copies, unstored) if path.parent.is_dir() else SuiteFiles(copies / path.name)


def suite_requirements(selection: Selection) -> list[str]:
    """The packages that the selected cases need installed with a build."""
    if selection.adapter:
        return list(selection.adapter.requirements)
    checkout = _checkout(selection)
    return torchbench.requirements(checkout, selection) if checkout else []


def _checkout(selection: Selection) -> Path | None:
    path = Path(selection.suite)
    return path if path.is_absolute() and torchbench.is_checkout(path) else None


def _unstored(selection: Selection) -> dict[Path, str]:
    folder = Path(selection.adapter.root) if selection.adapter else Path(selection.suite).parent
    return {folder / name: known for name, known in selection.unstored.items()}


def _why_not_stored(known: str) -> str:
    return _HOLDS_A_SECRET if known else _TOO_LARGE


def _edited(unstored: Mapping[Path, str]) -> list[Path]:
    return [
        file
        for file, known in unstored.items()
        if known and file.is_file() and digest_without_strings(file.read_bytes()) != known
    ]


def _written(files: Mapping[str, bytes | Path], cache: Cache, adapter: Adapter | None = None) -> Path:
    """A folder in the cache that holds these files. A path stands for a link."""

    def write(folder: Path) -> None:
        for name, content in files.items():
            if Path(name).is_absolute() or ".." in Path(name).parts:
                raise InputError(f"The job's file {name} lies outside its suite's folder.")
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, Path):
                (folder / name).symlink_to(content)
            else:
                (folder / name).write_bytes(content)
        if adapter:
            write_suite_file(adapter, folder)

    with cache.entry("suites", digest(dict(files), adapter), write) as folder:
        return folder

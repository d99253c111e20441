"""A suite file travels in its job's description, so a pod needs no copy of its own."""

from pathlib import Path

from torchhound.builds.cache import Cache
from torchhound.ids import digest
from torchhound.measure.jobs import Selection
from torchhound.suites import torchbench
from torchhound.suites.files import find_suite, suite_reference
from torchhound.suites.selecting import select

_BYTE_FOR_BYTE = "latin-1"


def pack_suite(suite: str) -> Selection:
    """Every case of a suite, for a job that another machine may run."""
    path = Path(reference := suite_reference(suite))
    if not (path.is_absolute() and path.is_file()):
        return Selection(suite=reference)
    return Selection(suite=reference, source=path.read_bytes().decode(_BYTE_FOR_BYTE))


def unpack_suite(selection: Selection, cache: Cache) -> Path:
    """The file itself where this machine has it, because it may import the files beside it."""
    path, source = Path(selection.suite), selection.source
    if checkout := _checkout(selection):
        return _written(torchbench.ADAPTER.name, torchbench.suite_source(checkout), cache)
    if source is None or path.exists():
        return find_suite(selection.suite)
    return _written(path.name, source.encode(_BYTE_FOR_BYTE), cache)


def suite_requirements(selection: Selection) -> list[str]:
    """The packages that the selected cases need beside a build."""
    checkout = _checkout(selection)
    return (
        torchbench.requirements(checkout, select(torchbench.cases(checkout), selection)) if checkout else []
    )


def _checkout(selection: Selection) -> Path | None:
    path = Path(selection.suite)
    return path if path.is_absolute() and torchbench.is_checkout(path) else None


def _written(name: str, content: bytes, cache: Cache) -> Path:
    with cache.entry(
        "suites", digest(name, content), lambda folder: (folder / name).write_bytes(content)
    ) as folder:
        return folder / name

"""A suite file travels in its job's description, so a pod needs no copy of its own."""

from pathlib import Path

from torchhound.builds.cache import Cache
from torchhound.ids import digest
from torchhound.measure.jobs import Selection
from torchhound.suites.files import find_suite, suite_reference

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
    if source is None or path.exists():
        return find_suite(selection.suite)
    content = source.encode(_BYTE_FOR_BYTE)
    name = digest(path.name, source)
    with cache.entry("suites", name, lambda folder: (folder / path.name).write_bytes(content)) as folder:
        return folder / path.name

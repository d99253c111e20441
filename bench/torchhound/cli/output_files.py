"""Files that a command writes beside its result. They are checked before the work, which can take hours."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from torchhound.base.errors import TorchhoundError


def prepare_outputs(
    output: Path | None = None, issue: Path | None = None, inputs: Iterable[str | Path | None] = ()
) -> None:
    """Refuse a path that cannot be written, and remove an earlier run's issue file.

    Workflows file an issue whenever that file exists, so a run that finds nothing must not leave one.
    """
    taken = {os.path.realpath(path) for path in inputs if path}
    for path in filter(None, (output, issue)):
        with _writing(path):
            if path.exists() and not (path.is_file() or path.is_dir()):
                continue  # a pipe or a device
            _try_writing(path)
        if os.path.realpath(path) in taken:
            raise TorchhoundError(f"Cannot write {path}: this command already reads or writes that file.")
        taken.add(os.path.realpath(path))
    if issue and issue.is_file() and not issue.absolute().is_relative_to("/dev"):
        with _writing(issue):
            issue.unlink()


def write_text(path: Path, text: str) -> None:
    with _writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8", errors="replace")


def _try_writing(path: Path) -> None:
    """Leaves the file as it was."""
    existed = path.exists()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.open("ab").close()
    if not existed:
        path.resolve().unlink()


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except FileExistsError as error:
        raise TorchhoundError(f"Cannot write {path}: {error.filename} is not a folder.") from error
    except OSError as error:
        raise TorchhoundError(f"Cannot write {path}: {error.strerror}.") from error

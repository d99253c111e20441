"""Replaces the report in a folder, and leaves everything else in it alone."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from torchhound.base.errors import TorchhoundError

_DRAFT = ".torchhound-draft"
_ID, _CASE = r"[0-9a-f]{16}", r"([a-z0-9_]+-)*[0-9a-f]{8}"
_PAGE_NAME = re.compile(
    rf"(index|series|incidents(/{_ID})?|(comparisons|bisections)(/page/\d+|/{_ID}(-\d+|/{_CASE})?)?"
    rf"|(series|imported)/[^/]+/{_CASE}|nights/[^/]+/\d{{4}}-\d\d-\d\d(/{_ID}(/{_CASE})?)?)\.html"
)
_TRACE_NAME = re.compile(rf"downloads/traces/{_ID}(-\d+)?/{_ID}-[\w.-]*(control|treatment)\.json")
_PAGE_HEAD = re.compile(rb'torchhound</title>.*?<link rel="stylesheet" href="[./]+assets/pages\.css">', re.S)


@contextmanager
def replacing_report(folder: Path) -> Iterator[Path]:
    """Gives an empty folder to write into. Only if the block succeeds do its files replace the old report."""
    is_new, draft = not folder.exists(), folder / _DRAFT
    old = _pages_in(folder)
    if not (is_new or old or all(path == draft for path in folder.iterdir())):
        raise TorchhoundError(f"{folder} holds other files than a report's. Name a new or empty folder.")
    shutil.rmtree(draft, ignore_errors=True)  # a killed run leaves it
    draft.mkdir(parents=True)
    try:
        yield draft
        _move_in(draft, folder, old)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
        if is_new:
            _remove_if_empty(folder)


def _pages_in(folder: Path) -> set[Path]:
    """Relative to the folder: our traces, and the files with both the name and the head of our pages."""

    def is_page(path: Path) -> bool:
        if not _PAGE_NAME.fullmatch(path.relative_to(folder).as_posix()) or not path.is_file():
            return False
        with path.open("rb") as file:
            return bool(_PAGE_HEAD.search(file.read(1 << 16)))

    if not (folder / "assets" / "pages.css").exists():  # do not walk through a folder that is no report
        return set()
    pages = filter(is_page, folder.rglob("*.html"))
    downloads = (path.relative_to(folder) for path in folder.glob("downloads/traces/*/*"))
    traces = (path for path in downloads if _TRACE_NAME.fullmatch(path.as_posix()))
    return {*(path.relative_to(folder) for path in pages), *traces}


def _move_in(draft: Path, folder: Path, old: set[Path]) -> None:
    new = sorted(path.relative_to(draft) for path in draft.rglob("*") if path.is_file())
    taken = [name for name in new if name.suffix == ".html" and name not in old and (folder / name).exists()]
    parents = {parent for name in new for parent in name.parents}
    if taken := taken + [name for name in parents if (folder / name).is_file()]:
        raise TorchhoundError(f"{folder / taken[0]} is not part of a report, and is in the way. Move it.")
    for name in new:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (draft / name).replace(folder / name)
    for name in old.difference(new):
        (folder / name).unlink()
        for parent in name.parents[:-1]:
            _remove_if_empty(folder / parent)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()

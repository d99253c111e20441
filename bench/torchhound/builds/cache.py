"""The local cache: folders that are made once, shared between processes, and evicted oldest first.

An entry counts only once its `.ready` file exists, so a folder that a killed process left half filled is
made again. Locks use `flock`, so the kernel releases them when their process dies.
"""

import fcntl
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from torchhound.store.folder import FolderStore

_READY = ".ready"
_EVICTABLE = ("environments", "wheels")
# A wheel is not locked between being resolved and being installed, so a recently used one is kept.
_GRACE_SECONDS = 600
_IF_IDLE = fcntl.LOCK_EX | fcntl.LOCK_NB


class Cache:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.notes = FolderStore(root / "notes")
        """Small records of work that need not be done again."""

    def holds(self, kind: str, name: str) -> bool:
        return (self.root / kind / name / _READY).exists()

    @contextmanager
    def entry(self, kind: str, name: str, make: Callable[[Path], object]) -> Iterator[Path]:
        """The entry's folder, filled by `make` if it is new, and safe from eviction while it is held."""
        folder = self.root / kind / name
        with self.lock(f"{kind}-{name}.use", fcntl.LOCK_SH):
            with self.lock(f"{kind}-{name}.make"):
                if not self.holds(kind, name):
                    _fill(folder, make)
                (folder / _READY).touch()
            yield folder

    def discard(self, kind: str, name: str) -> None:
        """Mark an entry as incomplete, so that its next use makes it again."""
        (self.root / kind / name / _READY).unlink(missing_ok=True)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        with self.lock("scratch", fcntl.LOCK_SH):
            (self.root / "scratch").mkdir(exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self.root / "scratch") as folder:
                yield Path(folder)

    @contextmanager
    def lock(self, name: str, mode: int = fcntl.LOCK_EX) -> Iterator[None]:
        (self.root / "locks").mkdir(parents=True, exist_ok=True)
        with (self.root / "locks" / name).open("a") as file:
            fcntl.flock(file, mode)
            yield

    def evict(self, limit_bytes: float, before_removing: Callable[[Path], object]) -> None:
        """Remove the entries that were used longest ago, until the rest fit or are in use."""
        with self.lock("evict"):
            self._sweep(before_removing)
            marks = [mark for kind in _EVICTABLE for mark in self.root.glob(f"{kind}/*/{_READY}")]
            marks.sort(key=lambda mark: mark.stat().st_mtime, reverse=True)
            kept: dict[int, int] = {}
            for mark in marks:
                with_this = kept | _sizes_by_inode(mark.parent)  # hard links count once
                if sum(with_this.values()) <= limit_bytes or not self._remove(mark.parent, before_removing):
                    kept = with_this

    def _sweep(self, before_removing: Callable[[Path], object]) -> None:
        """Remove the incomplete folders that killed processes left behind."""
        with suppress(BlockingIOError), self.lock("scratch", _IF_IDLE):
            shutil.rmtree(self.root / "scratch", ignore_errors=True)
        for kind in _EVICTABLE:
            for folder in self.root.glob(f"{kind}/*/"):
                if not self.holds(kind, folder.name):
                    self._remove(folder, before_removing)

    def _remove(self, folder: Path, before_removing: Callable[[Path], object]) -> bool:
        kind, mark = folder.parent.name, folder / _READY
        try:
            with self.lock(f"{kind}-{folder.name}.use", _IF_IDLE):
                if kind == "wheels" and mark.exists() and time.time() - mark.stat().st_mtime < _GRACE_SECONDS:
                    return False
                before_removing(folder)
                mark.unlink(missing_ok=True)
                shutil.rmtree(folder, ignore_errors=True)
        except BlockingIOError:
            return False
        return True


def _fill(folder: Path, make: Callable[[Path], object]) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    try:
        make(folder)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise


def _sizes_by_inode(folder: Path) -> dict[int, int]:
    sizes = {}
    for parent, _, names in os.walk(folder):
        for name in names:
            if name.endswith(".pyc") or ".pyc." in name:  # a running worker may be renaming it
                continue
            status = os.lstat(os.path.join(parent, name))  # noqa: PTH118 - pathlib triples the time
            sizes[status.st_ino] = status.st_size
    return sizes

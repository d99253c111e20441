"""A worker's temporary folder. Before each case, it is reset to how the suite's imports left it."""

import shutil
from contextlib import suppress
from pathlib import Path


class TempFolder:
    def __init__(self, folder: Path) -> None:
        """The files that are already in the folder are the driver's, and are never removed."""
        self._folder = folder
        self._ours = set(folder.iterdir())
        self._kept: set[Path] = set()

    def keep(self) -> None:
        """Make `reset` keep the files that exist now."""
        self._kept = set(self._folder.rglob("*"))

    def empty(self) -> None:
        self._kept = set()
        self.reset()

    def reset(self) -> None:
        self._remove_new(self._folder)

    def _remove_new(self, folder: Path) -> None:
        for path in set(folder.iterdir()) - self._ours:
            with suppress(OSError):
                is_folder = path.is_dir() and not path.is_symlink()
                if path not in self._kept:
                    shutil.rmtree(path) if is_folder else path.unlink()
                elif is_folder:
                    self._remove_new(path)

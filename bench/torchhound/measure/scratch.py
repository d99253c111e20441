"""An arm's temporary folder, which each set-up finds as the imports left it."""

import os
import shutil
from contextlib import suppress
from pathlib import Path


class Scratch:
    def __init__(self, folder: Path) -> None:
        """What the folder holds now is the harness's own, and is never touched."""
        self._folder = folder
        self._ours = set(folder.iterdir())
        self._kept: set[Path] = set()

    def keep(self) -> None:
        """From now on, `reset` goes back to the present files."""
        self._kept = {
            Path(parent, name) for parent, folders, files in os.walk(self._folder) for name in folders + files
        }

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

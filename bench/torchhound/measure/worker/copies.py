"""Runs a job's copies of its suite's Python files, under the paths that the files themselves have.

So `__file__` still leads to the data beside a module, and an edit of the module changes nothing.
"""

import importlib.util
import linecache
import os
import sys
from collections.abc import Mapping
from importlib import machinery
from pathlib import Path
from types import CodeType, ModuleType

_LOADERS = (
    (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
    (machinery.SourceFileLoader, machinery.SOURCE_SUFFIXES),
    (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
)


def read_source(copy: Path, path: str) -> bytes:
    """The copy's content. `inspect` now gives it for `path` too, which TorchScript relies on."""
    source = copy.read_bytes()
    lines = importlib.util.decode_source(source).removesuffix("\n").split("\n")
    # An entry with no time of modification is never read from the disk again.
    linecache.cache[path] = len(source), None, [f"{line}\n" for line in lines], path
    return source


def import_from_copies(folder: Path, copies: Mapping[Path, Path]) -> None:
    """`copies` has the copy of each file, by the file's path relative to `folder`."""
    by_folder: dict[str, dict[Path, Path]] = {}
    for name, copy in copies.items():
        for parent in name.parents:
            by_folder.setdefault(os.path.realpath(folder / parent), {})[name.relative_to(parent)] = copy

    # A hook sees each way of naming a folder, also where the suite itself puts it on the path.
    def hook(entry: str) -> _Finder:
        if (inside := by_folder.get(os.path.realpath(entry))) is None:
            raise ImportError("The job has no copy of a file in this folder.")
        return _Finder(entry, inside)

    sys.path_hooks.insert(0, hook)


class _Finder(machinery.FileFinder):
    """Finds the copies first, and then whatever else the folder holds."""

    def __init__(self, folder: str, copies: Mapping[Path, Path]) -> None:
        super().__init__(folder, *_LOADERS)
        self._copies = copies

    def find_spec(self, fullname: str, target: ModuleType | None = None) -> machinery.ModuleSpec | None:
        last = fullname.rpartition(".")[2]
        for name in (Path(last, "__init__.py"), Path(f"{last}.py")):
            if name in self._copies:
                loader = _Loader(fullname, str(Path(self.path, name)), self._copies[name])
                return importlib.util.spec_from_file_location(fullname, loader.path, loader=loader)
        spec = super().find_spec(fullname, target)
        if spec is None and any(name.parts[0] == last for name in self._copies):
            spec = machinery.ModuleSpec(fullname, None)  # a namespace package whose folder has been removed
            spec.submodule_search_locations = [str(Path(self.path, last))]
        return spec


class _Loader(machinery.SourceFileLoader):
    def __init__(self, fullname: str, path: str, copy: Path) -> None:
        super().__init__(fullname, path)
        self._copy = copy

    def get_code(self, fullname: str) -> CodeType:
        """It neither reads nor writes the bytecode beside the file, which may be that of an edit."""
        return compile(read_source(self._copy, self.path), self.path, "exec", dont_inherit=True)

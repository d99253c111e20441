"""A commit's files as a build sees them, with symbolic links followed."""

import posixpath
from functools import lru_cache
from typing import NamedTuple

from torchhound.builds.commits import Repo

_LINK, _EXECUTABLE = "120000", "100755"


class File(NamedTuple):
    mode: str
    blob: str
    source: str
    """The path that holds the content. It differs from the file's own for a link."""

    @property
    def is_regular(self) -> bool:
        """False for a submodule, and for a link that leads nowhere in the repository."""
        return self.mode.startswith("100")

    @property
    def is_executable(self) -> bool:
        return self.mode == _EXECUTABLE


Tree = dict[str, File]
Changes = dict[str, tuple[File | None, File | None]]


@lru_cache(maxsize=4)  # PyTorch's has 20,000 files
def tree(repo: Repo, commit: str) -> Tree:
    files = {}
    for entry in repo.git("ls-tree", "-r", "-z", "--full-tree", commit).split("\0")[:-1]:
        facts, _, path = entry.partition("\t")
        mode, _, blob = facts.split()
        files[path] = File(mode, blob, path)
    links = {
        path: posixpath.normpath(posixpath.join(posixpath.dirname(path), _target(repo, file.blob)))
        for path, file in files.items()
        if file.mode == _LINK
    }
    while followed := [path for path in links if _follow(files, path, links[path])]:
        links = {path: target for path, target in links.items() if path not in followed}
    return files


@lru_cache(maxsize=1024)
def changes(repo: Repo, old: str, new: str) -> Changes:
    """Each path that differs, with its file before and after. None stands for no file."""
    before, after = tree(repo, old), tree(repo, new)
    pairs = ((path, before.get(path), after.get(path)) for path in sorted(before.keys() | after.keys()))
    return {path: (one, other) for path, one, other in pairs if (one and one[:2]) != (other and other[:2])}


def content(repo: Repo, commit: str, file: File) -> bytes:
    return repo.read(commit, file.source) or b""


@lru_cache(maxsize=1024)
def _target(repo: Repo, blob: str) -> str:
    return repo.git("cat-file", "blob", blob)


def _follow(files: Tree, path: str, target: str) -> bool:
    """Replace a link with the files that it points to. False if there are none, or one is still a link."""
    inside = [target] if target in files else [name for name in files if name.startswith(f"{target}/")]
    if not inside or any(files[name].mode == _LINK for name in inside):
        return False
    del files[path]
    files.update({path + name.removeprefix(target): files[name] for name in inside})
    return True

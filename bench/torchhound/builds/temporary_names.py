"""Finds names that were added to native code after one wheel, and removed before the next."""

import re

from torchhound.builds.commits import Repo

_COMMENT = re.compile(rb"//.*|#\s.*|/\*[\s\S]*?\*/")
_NAME = re.compile(rb"[A-Za-z_]\w{2,}")
_NATIVE = (".c", ".cc", ".cpp", ".h", ".hpp", ".cu", ".cuh", ".pyx", ".rs", ".yaml")


def uses_temporary_name(repo: Repo, first: str, old: str, new: str, last: str) -> bool:
    """Whether the change from `old` to `new` makes Python use a name that native code has at `new`, but has
    neither at `first` nor at `last`. On the wheels of those two, such a change fails or takes a fallback.
    """
    changed_twice = set(repo.changed_paths(first, new)).intersection(repo.changed_paths(new, last))
    native = [path for path in changed_twice if path.endswith(_NATIVE)]
    temporary = _names(repo, new, native) - _names(repo, first, native) - _names(repo, last, native)
    python = [path for path in repo.changed_paths(old, new) if path.endswith(".py")] if temporary else []
    return any(temporary & (_names(repo, new, [path]) - _names(repo, old, [path])) for path in python)


def _names(repo: Repo, commit: str, paths: list[str]) -> set[bytes]:
    return {
        name for path in paths for name in _NAME.findall(_COMMENT.sub(b"", repo.read(commit, path) or b""))
    }

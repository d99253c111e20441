"""Finds the commits that changed a dependency's pinned version, by reading the files that pin it."""

import re
import tomllib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, groupby, pairwise
from pathlib import PurePosixPath

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion, Version

from torchhound.builds.commits import Repo
from torchhound.records.build import Pin

_METADATA = ("pyproject.toml", "setup.py", "setup.cfg")
# Files with such a word in their path pin packages for some other purpose than the wheel.
_OTHER_PURPOSES = {
    *("doc", "docs", "md", "rst", "changelog", "news", "test", "tests", "testing", "dev", "lint", "lock"),
    *("example", "examples", "benchmark", "benchmarks"),
}
_WORKFLOWS = (".yml", ".yaml")
_FILLERS = {"version", "pin", "commit", "txt"}
_VENDOR = re.compile(r"nvidia|pytorch|python|cu\d+")
_SPECIFIERS = r"(?:[ \t]*(?:===?|[<>~!]=|[<>])[ \t]*[\w.*+!-]+[ \t]*,?)+"

# What a file says of the dependency: specifiers, addresses or a bare version. Empty if it says nothing.
Value = frozenset[str]


@dataclass(frozen=True)
class Move:
    commit: str
    version: str | None
    """The version that it pins, if it names exactly one."""
    paths: tuple[str, ...]
    """The files that hold the pin."""


def merge_moves(commits: Sequence[str], moves: Iterable[Move]) -> list[Move]:
    """Merge the moves of several files or packages into one for each commit. Their versions are dropped."""
    paths: defaultdict[str, list[str]] = defaultdict(list)
    for move in moves:
        paths[move.commit] += move.paths
    return [Move(commit, None, tuple(paths[commit])) for commit in commits if commit in paths]


def pin_moves(repo: Repo, commits: Sequence[str], old: Pin | None, new: Pin | None) -> list[Move]:
    """The commits after the first that took the pin from `old` to `new`, in order.

    A file counts only if it allows each wheel's version at its own commit, and rejects one at the other's.
    """
    pin = old or new
    assert pin
    for _, files in groupby(sorted(_candidates(repo, commits, pin.package)), key=lambda each: each[0]):
        found = [moves for _, path, read in files if (moves := _moves(repo, commits, path, read, old, new))]
        if len(found) == 1:
            return found[0]
        if found:
            return merge_moves(commits, chain(*found))
    return []


def _candidates(
    repo: Repo, commits: Sequence[str], package: str
) -> Iterator[tuple[int, str, Callable[[str], Value]]]:
    """The changed files that may hold the pin, each with a rank (0 is most likely) and a parser."""
    name = "[-_.]".join(map(re.escape, package.split("-")))
    options = ("--name-only", "--no-renames", "-z", "-r", "--regexp-ignore-case", f"-G{name}")
    mentioning = set(repo.git("diff-tree", *options, commits[0], commits[-1]).split("\0"))
    words = set(package.split("-"))
    own_words = {word for word in words if not _VENDOR.fullmatch(word)}
    for path in repo.changed_paths(commits[0], commits[-1]):
        if (_words(path) - words) & _OTHER_PURPOSES or path.endswith(_WORKFLOWS):
            continue
        file_words = _words(PurePosixPath(path).name) - _FILLERS or _words(PurePosixPath(path).parent.name)
        if path in _METADATA:
            yield 0, path, partial(_in_pyproject if path == "pyproject.toml" else _requirements, name)
        elif path in mentioning:
            yield 2, path, partial(_requirements, name)
        elif file_words == words or (own_words and own_words <= file_words):
            yield 1 if file_words == words else 3, path, _lone_version


def _moves(
    repo: Repo,
    commits: Sequence[str],
    path: str,
    read: Callable[[str], Value],
    old: Pin | None,
    new: Pin | None,
) -> list[Move]:
    def value(commit: str) -> Value:
        return read(repo.text(commit, path))

    def state(pinned: Value) -> tuple[bool, bool]:
        return _admits(pinned, old), _admits(pinned, new)

    first, last = state(value(commits[0])), state(value(commits[-1]))
    if not (first[0] and last[1]) or first == last:
        return []
    moves: list[Move] = []
    for commit, (before, after) in zip(commits[1:], pairwise(map(value, commits)), strict=True):
        if state(after) == first:  # the moves so far are reverted
            moves.clear()
        elif before != after and (state(before) != state(after) or not any(state(after))):
            moves.append(Move(commit, _exact_version(after), (path,)))
    return moves


def _words(text: str) -> set[str]:
    return set(re.findall(r"[a-z0-9]+", text.lower()))


def _lone_version(text: str) -> Value:
    pinned = re.sub(r"#.*", "", text).split()
    return frozenset(pinned if len(pinned) == 1 else ())


def _in_pyproject(name: str, text: str) -> Value:
    try:
        listed = tomllib.loads(text).get("project", {}).get("dependencies", ())
    except tomllib.TOMLDecodeError:
        return frozenset()
    return _requirements(name, "\n".join(listed))


def _requirements(name: str, text: str) -> Value:
    code = re.sub(r"(?m)(^|\s)#.*|pip3? install .*", "", text)
    versioned = rf"(?<![\w.-]){name}(?:\[[^]]*\])?[ (]*({_SPECIFIERS}|@ *[^\s\"';]+)"
    bare = rf"""(?:^[ \t]*|["']){name}()[ \t]*(?:$|["';])"""
    found = re.findall(versioned, code, re.IGNORECASE) or re.findall(bare, code, re.IGNORECASE | re.MULTILINE)
    return frozenset(re.sub(r"\s", "", each).rstrip(",") for each in found)


def _admits(pinned: Value, pin: Pin | None) -> bool:
    """A file that says nothing allows any version, or none."""
    return not pinned or (pin is not None and any(_fits(each, pin) for each in pinned))


def _fits(pinned: str, pin: Pin) -> bool:
    if pinned.startswith("@"):
        return pinned[1:] in (pin.written or "")
    if re.fullmatch(r"[0-9a-f]{7,40}", pinned) and not pinned.isdigit():  # Triton's version ends in +gitHASH
        return pinned[:7] in pin.requirement
    if pin.version is None:
        return not pinned
    try:
        if not pinned or pinned[0] in "=<>~!":
            return SpecifierSet(pinned).contains(pin.version, prereleases=True)
        # NCCL's pin is a tag such as v2.27.5-1, whose last number the wheel's version lacks.
        return SpecifierSet(f"=={Version(pinned.partition('-')[0])}").contains(pin.version, prereleases=True)
    except (InvalidSpecifier, InvalidVersion):
        return False


def _exact_version(pinned: Value) -> str | None:
    only = next(iter(pinned)).removeprefix("==") if len(pinned) == 1 else ""
    return only if re.fullmatch(r"\d+(\.[\w+]+)*", only) and not re.fullmatch(r"\w{7,}", only) else None

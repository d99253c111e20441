"""Saves part of a repository's history as one git pack, which another machine can read with no network."""

import weakref
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path

from torchhound.base.programs import run
from torchhound.builds.cache import Cache
from torchhound.builds.commits import Repo
from torchhound.builds.git_logins import git_variables


def write_pack(repo: Repo, ends: Sequence[str], others: Sequence[str], path: Path) -> None:
    """Pack the history between the `ends`, and `others` without their history. File contents are included."""
    parents = _history(repo, ends)
    last = {*others, *_missing_parents(parents)}.difference(parents)
    lines = [*(f"--shallow {commit}" for commit in sorted(last)), *ends, *others]
    with path.open("wb") as pack:
        options = ("--quiet", "--revs", "--delta-base-offset", "--stdout")
        repo.git("pack-objects", *options, input="".join(f"{line}\n" for line in lines), stdout=pack)


class PackedRepo(Repo):
    """The commits of a pack, under the address of the repository that they came from. It never fetches."""

    def __init__(self, location: str, pack: Path, cache: Cache) -> None:
        cleanup = ExitStack()
        weakref.finalize(self, cleanup.close)
        self.path = cleanup.enter_context(cache.scratch())
        self.location = location
        self._cache = cache
        self._remote = False
        self._variables = git_variables(location)
        run(["git", "init", "--quiet", "--bare", self.path], f"Cannot unpack the history of {location}")
        self.git("remote", "add", "origin", location)
        self.git("index-pack", str(pack.replace(self.path / "objects/pack/pack-history.pack")))
        self._mark_shallow()

    def _lacks_history(self) -> bool:
        return False  # a commit that the pack lacks was missing from the repository too

    def _mark_shallow(self) -> None:
        """Tell git where the history stops, so that it does not look for the parents."""
        objects = self.git("cat-file", "--batch-all-objects", "--batch-check=%(objecttype) %(objectname)")
        commits = [line.split()[1] for line in objects.splitlines() if line.startswith("commit ")]
        listing = ["rev-list", "--no-walk", "--parents", "--stdin"]
        parents = _parents_in(self.git(*listing, input="\n".join(commits))) if commits else {}
        if last := [commit for commit, own in parents.items() if not all(map(parents.__contains__, own))]:
            (self.path / "shallow").write_text("".join(f"{commit}\n" for commit in last))


def _history(repo: Repo, ends: Sequence[str]) -> dict[str, list[str]]:
    """The commits whose parents must be packed too, each mapped to its parents."""
    if not ends:
        return {}
    between = _commits(repo, *ends, "--not", *_common_ancestors(repo, ends))
    # A merged branch may have forked before the oldest end, so go back to what all the forks share.
    bases = _common_ancestors(repo, [*ends, *sorted(_missing_parents(between))])
    commits = _commits(repo, *ends, "--not", *bases)
    # Those commits may have even older fork points. Without a path to these, they would look newly merged.
    for fork in _missing_parents(commits).difference(bases):
        for base in bases:
            commits |= _commits(repo, "--ancestry-path", f"{fork}..{base}")
    return commits | _commits(repo, "--no-walk", *ends)


def _common_ancestors(repo: Repo, commits: Iterable[str]) -> list[str]:
    """A commit that all of them descend from, or one for each of several unrelated histories."""
    ancestors: list[str] = []
    for commit in commits:
        for position, ancestor in enumerate(ancestors):
            if shared := repo.merge_base(ancestor, commit):
                ancestors[position] = shared
                break
        else:
            ancestors.append(commit)
    return ancestors


def _commits(repo: Repo, *revisions: str) -> dict[str, list[str]]:
    return _parents_in(repo.git("rev-list", "--parents", *revisions, "--"))


def _parents_in(listing: str) -> dict[str, list[str]]:
    return {commit: parents for commit, *parents in map(str.split, listing.splitlines())}


def _missing_parents(commits: dict[str, list[str]]) -> set[str]:
    """The parents that are not among the commits."""
    return {parent for parents in commits.values() for parent in parents}.difference(commits)

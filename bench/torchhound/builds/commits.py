"""Git repositories. A user's own is only ever read."""

import datetime as dt
import logging
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

from torchhound.builds.cache import Cache
from torchhound.builds.downloads import without_secrets
from torchhound.errors import TorchhoundError
from torchhound.ids import digest
from torchhound.models import Model
from torchhound.programs import run

log = logging.getLogger(__name__)

_NIGHTLY_SUBJECT = re.compile(r"\d{4}-\d\d-\d\d nightly release \(([0-9a-f]{40})\)")
_PULL_REQUEST = re.compile(r"\(#(\d+)\)$|^Merge pull request #(\d+)|^Pull Request resolved: \S+/(\d+)$", re.M)
_REVERTS = re.compile(r"This reverts commit ([0-9a-f]{7,40})")
_NO_PROMPT = {"GIT_TERMINAL_PROMPT": "0"}


class HistoryError(TorchhoundError):
    """The repository can be read, but lacks the commit or the range."""


class Commit(Model):
    hash: str
    subject: str
    author: str
    date: dt.datetime
    pull_request: int | None
    files: tuple[str, ...]


def public_location(location: str) -> str:
    """A repository's path or URL, fit to be shown and stored."""
    if ":" not in location or Path(location).exists():
        return str(Path(location).expanduser().absolute())
    return without_secrets(location) if location.startswith("http") else location


class Repo:
    """A local repository as it is, or a cached bare clone of a remote one."""

    def __init__(self, location: str, cache: Cache) -> None:
        self._cache = cache
        self._remote = ":" in location and not Path(location).exists()
        self.location = public_location(location)
        if self._remote:
            self._url = location
            with cache.entry("repos", digest(self.location), self._clone) as folder:
                self.path = folder / "git"
        else:
            self.path = Path(self.location)
            run(["git", "-C", self.path, "rev-parse", "--git-dir"], f"{location} is not a git repository")

    def git(self, *arguments: str) -> str:
        return run(
            ["git", "-C", self.path, *arguments], f"git {arguments[0]} failed in {self.location}", _NO_PROMPT
        )

    def resolve(self, revision: str) -> str:
        """The full hash of a revision. A remote repository is fetched, unless it is a hash that we have."""
        found = self._lookup(revision)
        if self._remote and found != revision:
            found = self._fetch(revision)
        if found is None:
            hint = " It is a shallow clone: run `git fetch --unshallow`." if self.is_shallow() else ""
            raise HistoryError(f"{self.location} has no commit {revision}.{hint}")
        return found

    def main_commit(self, git_version: str) -> str:
        """The commit on main that a wheel was cut from. A nightly's own commit names it in its subject."""
        commit = self.resolve(git_version)
        named = _NIGHTLY_SUBJECT.fullmatch(self._show(commit, "%s"))
        return self.resolve(named[1]) if named else commit

    def first_parents(self, good: str, bad: str) -> list[str]:
        """The commits from `good` to `bad`, both included, along the first parents of `bad`."""
        if good == bad:
            return [good]
        if self.is_ancestor(good, bad):
            # Asked apart, because the good commit may have come in through a merge's second parent.
            after = set(self.git("rev-list", "--ancestry-path", f"{good}..{bad}").split())
            line = self.git("rev-list", "--first-parent", "--reverse", f"{good}..{bad}").split()
            return [good, *(commit for commit in line if commit in after)]
        if self.is_ancestor(bad, good):
            raise HistoryError(f"The good commit {good[:12]} comes after the bad one, {bad[:12]}. Swap them.")
        if self.is_shallow():
            raise HistoryError(f"{self.location} is a shallow clone: run `git fetch --unshallow` in it.")
        problem = f"The good commit {good[:12]} is not an ancestor of the bad one, {bad[:12]}."
        if fork := self._try("merge-base", good, bad):  # as with a release that was tagged on its own branch
            problem += f" They part at {fork.decode()[:12]}: try that as the good end."
        raise HistoryError(problem)

    def reverts(self, commits: Sequence[str]) -> dict[str, str]:
        """For each of a run of first parents that a later one says it reverts, that later one."""
        options = (
            "-z",
            "--first-parent",
            "--no-show-signature",
            "--grep=This reverts commit",
            "--format=%H %B",
        )
        messages = self.git("log", *options, f"{commits[0]}..{commits[-1]}", "--").split("\0")
        return {
            reverted: revert
            for revert, _, message in (entry.partition(" ") for entry in messages)
            for named in _REVERTS.findall(message)
            for reverted in commits[1:]
            if reverted.startswith(named) and revert in commits
        }

    def last_before(self, moment: dt.datetime) -> str:
        """The last commit that the default branch had at some moment."""
        tip = self.resolve("HEAD")
        if found := self.git("rev-list", "-1", "--first-parent", f"--before={moment.isoformat()}", tip, "--"):
            return found.strip()
        raise HistoryError(f"{self.location} has no commit from before {moment:%Y-%m-%d %H:%M}.")

    def is_ancestor(self, older: str, newer: str) -> bool:
        return self._try("merge-base", "--is-ancestor", older, newer) is not None

    def is_shallow(self) -> bool:
        return self.git("rev-parse", "--is-shallow-repository").strip() == "true"

    def changed_paths(self, old: str, new: str) -> list[str]:
        options = ("-r", "-z", "--name-only", "--no-renames", "--ignore-submodules=none")
        return self.git("diff-tree", *options, old, new).split("\0")[:-1]

    def paths(self, commit: str) -> list[str]:
        return self.git("ls-tree", "-r", "-z", "--name-only", "--full-tree", commit).split("\0")[:-1]

    def read(self, commit: str, path: str) -> bytes | None:
        """A file's content, or None if the commit lacks it."""
        return self._try("cat-file", "blob", f"{commit}:{path}")

    def describe(self, commit: str) -> Commit:
        subject, author, date, body = self._show(commit, "%s%x00%an%x00%cI%x00%b").split("\0")
        number = _PULL_REQUEST.search(subject) or _PULL_REQUEST.search(body)
        parent = self._lookup(f"{commit}^")
        return Commit(
            hash=commit,
            subject=subject,
            author=author,
            date=dt.datetime.fromisoformat(date),
            pull_request=int(number[number.lastindex or 0]) if number else None,
            files=tuple(self.changed_paths(parent, commit) if parent else self.paths(commit)),
        )

    def checkout(self, commit: str, folder: Path) -> None:
        """Check a commit and its submodules out into a clone of ours, which borrows the objects."""
        failure = f"Cannot check out {commit[:12]} of {self.location}"
        source = self.git("rev-parse", "--path-format=absolute", "--git-common-dir").strip()
        run(["git", "clone", "--quiet", "--shared", "--no-checkout", source, folder], failure)
        git = ["git", "-C", str(folder)]
        if self.is_shallow():  # git copies a shallow source's branches, and lends nothing
            run([*git, "fetch", "--quiet", "--update-shallow", "origin", commit], failure)
        run([*git, "checkout", "--quiet", "--detach", commit], failure)
        if (folder / ".gitmodules").exists():
            if origin := self._try("remote", "get-url", "origin"):  # relative submodules start from it
                run([*git, "remote", "set-url", "origin", origin.decode().strip()], failure)
            run(
                [*git, "submodule", "update", "--quiet", "--init", "--recursive", "--jobs=8"],
                failure,
                _NO_PROMPT,
            )

    def _show(self, commit: str, template: str) -> str:
        return self.git("log", "-1", "--no-show-signature", f"--format={template}", commit).rstrip("\n")

    def _try(self, *arguments: str) -> bytes | None:
        done = subprocess.run(["git", "-C", self.path, *arguments], capture_output=True)
        return None if done.returncode else done.stdout

    def _lookup(self, revision: str) -> str | None:
        found = self._try("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
        return found.decode().strip() if found else None

    def _clone(self, folder: Path) -> None:
        log.info("Cloning %s", self.location)
        command = ["git", "clone", "--quiet", "--bare", "--", self._url, str(folder / "git")]
        run(command, f"Cannot clone {self.location}", _NO_PROMPT)

    def _fetch(self, revision: str) -> str | None:
        with self._cache.lock(f"repos-{digest(self.location)}.fetch"):
            self.git("fetch", "--quiet", "--tags", "--force", "origin", "+refs/heads/*:refs/heads/*")
            if found := self._lookup(revision):
                return found
            # On no branch: a pull request's head, or a commit of a branch that was pushed over.
            fetched = self._try("fetch", "--quiet", "--end-of-options", "origin", revision)
            return None if fetched is None else self._lookup("FETCH_HEAD")

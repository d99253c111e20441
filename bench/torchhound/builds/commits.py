"""Reads the history of a git repository. A user's own clone is never changed."""

import datetime as dt
import logging
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from torchhound.base.addresses import public_address, split_login
from torchhound.base.errors import InputError, TorchhoundError
from torchhound.base.ids import digest
from torchhound.base.programs import last_lines, run, try_run
from torchhound.builds.cache import Cache
from torchhound.builds.failures import UNREACHABLE, BuildFailedError, is_infrastructure_failure
from torchhound.builds.git_logins import git_variables, remove_saved_logins
from torchhound.builds.projects import project_subfolder
from torchhound.records.bisection import Commit

log = logging.getLogger(__name__)

_NIGHTLY_SUBJECT = re.compile(r"\d{4}-\d\d-\d\d nightly release \(([0-9a-f]{40})\)")
_PULL_REQUEST = re.compile(r"\(#(\d+)\)$|^Merge pull request #(\d+)|^Pull Request resolved: \S+/(\d+)$", re.M)
_REVERTS = re.compile(r"This reverts commit ([0-9a-f]{7,40})")
# PyTorch's bot tags the head of a pull request to start its CI.
_PULL_REQUEST_TAGS = "ciflow/*"
_PUBLISHED = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
_BRANCHES = ("refs/heads", "refs/remotes")
# The branches that may be ahead of the commit that a user's clone has checked out.
_DEFAULT_BRANCHES = ("main", "master", "origin/HEAD", "origin/main", "origin/master", "@{upstream}")
_ABANDONED_LOCK_SECONDS = 3600
_SERVER = re.compile(r"://(?:[^/@\s]*@)?([\w.:-]+)")


class HistoryError(InputError):
    """The repository can be read, but lacks the commit or the range."""


def is_remote(location: str) -> bool:
    return ":" in location and not Path(location).exists()


def public_location(location: str) -> str:
    """A repository's absolute path, or its URL without secrets, which is safe to show and store."""
    return public_address(location) if is_remote(location) else str(Path(location).expanduser().absolute())


class Repo:
    """A local repository, used in place, or a cached bare clone of a remote one."""

    subfolder = ""
    """Where the project lies, such as `python/`, if `location` is in one below the top of a checkout."""

    def __init__(self, location: str, cache: Cache) -> None:
        self._cache = cache
        self._remote = is_remote(location)
        self.location = public_location(location)
        self._variables = git_variables(location)
        if self._remote:
            with cache.lock("saved-logins"):
                remove_saved_logins(cache.root)
            with cache.entry("repos", digest(self.location), self._clone) as folder:
                self.path = folder / "git"
        else:
            self.path = Path(self.location)
            command = ["git", "-C", str(self.path), "rev-parse", "--show-prefix"]
            if prefix := run(command, f"{location} is not a git repository").removesuffix("\n"):
                top = self.path.resolve().parents[len(Path(prefix).parts) - 1]
                self.subfolder = f"{project_subfolder(top, Path(prefix))}/".removeprefix("./")

    def git(self, *arguments: str, **options: Any) -> str:
        failure = f"git {arguments[0]} failed in {self.location}"
        return run(["git", "-C", self.path, *arguments], failure, self._variables, **options)

    def resolve(self, revision: str) -> str:
        """The full hash of a revision. A remote repository is fetched, unless it is a hash that we have."""
        found = self.lookup(revision)
        if self._remote and found != revision:
            found = self._fetch(revision)
        if found is None:
            hint = " It is a shallow clone: run `git fetch --unshallow`." if self._lacks_history() else ""
            raise HistoryError(f"{self.location} has no commit {revision}.{hint}")
        return found

    def lookup(self, revision: str) -> str | None:
        """The full hash of a revision, if it is known without fetching."""
        found = self._try("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
        # rev-parse also accepts ^REV, which excludes a commit and names none.
        return found.decode().strip() if found and not found.startswith(b"^") else None

    def resolve_published(self, revision: str) -> str | None:
        """The full hash of a revision, or None if it is not in the history of any branch or tag."""
        commit = self.resolve(revision)
        if self._remote:
            with self._fetching():
                self._fetch_published()
        # rev-list prints the commit only if no branch or tag contains it. One call covers all branches.
        published = ("--branches", f"--exclude={_PULL_REQUEST_TAGS}", "--tags")
        return None if self.git("rev-list", "-1", commit, "--not", *published, "--") else commit

    def branches(self) -> dict[str, str]:
        """The head of each branch, by its name. A user's clone also has those like `origin/main`."""
        if self._remote:
            with self._fetching():
                self._fetch_published()
        refs = self.git("for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", *_BRANCHES)
        return dict(line.split(" ") for line in refs.splitlines())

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
            # Two separate queries, because the good commit may have come in through a merge's second parent.
            after = set(self.git("rev-list", "--ancestry-path", f"{good}..{bad}").split())
            line = self.git("rev-list", "--first-parent", "--reverse", f"{good}..{bad}").split()
            return [good, *(commit for commit in line if commit in after)]
        if self.is_ancestor(bad, good):
            raise HistoryError(f"The good commit {good[:12]} comes after the bad one, {bad[:12]}. Swap them.")
        if self._lacks_history():
            raise HistoryError(f"{self.location} is a shallow clone: run `git fetch --unshallow` in it.")
        problem = f"The good commit {good[:12]} is not an ancestor of the bad one, {bad[:12]}."
        if fork := self.merge_base(good, bad):  # as with a release that was tagged on its own branch
            problem += f" They diverge at {fork[:12]}: try that as the good end."
        raise HistoryError(problem)

    def reverts(self, commits: Sequence[str]) -> dict[str, str]:
        """Map each of these consecutive commits that was reverted to the later one that reverts it."""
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
        tip = self._default_tip()
        found = self.git("rev-list", "-1", "--first-parent", f"--before={moment.isoformat()}", tip, "--")
        if not found:
            raise HistoryError(f"{self.location} has no commit from before {moment:%Y-%m-%d %H:%M}.")
        if found.strip() == tip and not self._remote and self._origin():
            log.warning("The clone %s has no commit after %s. Run `git fetch` in it.", self.location, moment)
        return found.strip()

    def merge_base(self, one: str, other: str) -> str | None:
        """The newest commit that both descend from, or None if their histories are unrelated."""
        return (self._try("merge-base", one, other) or b"").decode().strip() or None

    def is_ancestor(self, older: str, newer: str) -> bool:
        return self._try("merge-base", "--is-ancestor", older, newer) is not None

    def is_shallow(self) -> bool:
        return self.git("rev-parse", "--is-shallow-repository").strip() == "true"

    def is_snapshot(self, commit: str) -> bool:
        """Whether the commit stands for a working tree's files, and exists only in this machine's cache."""
        return False

    def label(self, commit: str) -> str:
        """What a message calls the commit."""
        return commit[:12]

    def subject(self, commit: str) -> str:
        """The same, at the start of a sentence."""
        return f"Commit {commit[:12]}"

    def common_folder(self) -> str:
        """The `.git` folder, which linked worktrees share."""
        return self.git("rev-parse", "--path-format=absolute", "--git-common-dir").strip()

    def last_tag(self, commit: str) -> bytes | None:
        return self._try("describe", "--tags", "--abbrev=0", commit)

    def has_folder(self, commit: str, path: str) -> bool:
        return self._try("cat-file", "-t", f"{commit}:{path.rstrip('/')}") == b"tree\n"

    def contains(self, commit: str, text: str, patterns: Sequence[str]) -> bool:
        """Whether any file whose path matches a pattern holds the text."""
        return (
            self._try("grep", "--quiet", "--fixed-strings", "-e", text, commit, "--", *patterns) is not None
        )

    def changed_paths(self, old: str, new: str) -> list[str]:
        options = ("-r", "-z", "--name-only", "--no-renames", "--ignore-submodules=none")
        return self.git("diff-tree", *options, old, new).split("\0")[:-1]

    def paths(self, commit: str) -> list[str]:
        return self.git("ls-tree", "-r", "-z", "--name-only", "--full-tree", commit).split("\0")[:-1]

    def read(self, commit: str, path: str) -> bytes | None:
        """A file's content, or None if the commit lacks it."""
        return self._try("cat-file", "blob", f"{commit}:{path}")

    def text(self, commit: str, path: str) -> str:
        """A file's text, which is empty if the commit lacks the file."""
        return (self.read(commit, path) or b"").decode(errors="replace")

    def describe(self, commit: str) -> Commit:
        subject, author, date, body = self._show(commit, "%s%x00%an%x00%cI%x00%b").split("\0")
        number = _PULL_REQUEST.search(subject) or _PULL_REQUEST.search(body)
        parent = self.lookup(f"{commit}^")
        return Commit(
            hash=commit,
            subject=subject,
            author=author,
            date=dt.datetime.fromisoformat(date),
            pull_request=int(number[number.lastindex or 0]) if number else None,
            files=tuple(self.changed_paths(parent, commit) if parent else self.paths(commit)),
        )

    def checkout(self, commit: str, folder: Path) -> None:
        """Check a commit and its submodules out into a new clone, which shares this one's objects.

        Raises BuildFailedError if one of its submodules is permanently unavailable.
        """
        self._check_out_files(commit, folder)
        self._fetch_submodules(commit, folder)

    def _check_out_files(self, commit: str, folder: Path) -> None:
        failure = f"Cannot check out {commit[:12]} of {self.location}"
        run(["git", "clone", "--quiet", "--shared", "--no-checkout", self.common_folder(), folder], failure)
        git = ["git", "-C", str(folder)]
        if self.is_shallow():  # git shares no objects with a shallow source, and copies only branches
            run([*git, "fetch", "--quiet", "--update-shallow", "origin", commit], failure)
        run([*git, "checkout", "--quiet", "--detach", commit], failure, self._variables)

    def _fetch_submodules(self, commit: str, folder: Path, paths: Sequence[str] = ()) -> None:
        """Those at these paths, or else all."""
        if not (folder / ".gitmodules").exists():
            return
        if origin := self._origin():  # relative submodules start from it
            command = ["git", "-C", str(folder), "config", "remote.origin.url", split_login(origin)[0]]
            run(command, f"Cannot check out {commit[:12]} of {self.location}")
        update = ["submodule", "update", "--quiet", "--init", "--recursive", "--jobs=8", "--", *paths]
        status, errors = _git_errors(folder, update, git_variables(origin))
        if not status:
            return
        if status < 0 or (is_infrastructure_failure(errors) and not self._server_is_retired(commit, errors)):
            raise TorchhoundError(f"Cannot fetch the submodules of {commit[:12]} now: {last_lines(errors)}")
        raise BuildFailedError(
            f"{self.subject(commit)} does not build: a submodule cannot be fetched: {last_lines(errors)}"
        )

    def _server_is_retired(self, commit: str, errors: str) -> bool:
        """Whether every unreachable server is one that the project has left, so a retry cannot help."""
        if not self.is_ancestor(commit, tip := self._default_tip()):
            return False
        retired = self._submodule_servers(commit) - self._submodule_servers(tip)
        retired -= set(_SERVER.findall(split_login(self._origin())[0]))
        failures = [line for line in errors.splitlines() if is_infrastructure_failure(line)]
        return all(
            UNREACHABLE.search(line) and retired.intersection(_SERVER.findall(line)) for line in failures
        )

    def _submodule_servers(self, commit: str) -> set[str]:
        return set(_SERVER.findall(self.text(commit, ".gitmodules")))

    def _origin(self) -> str:
        return (self._try("remote", "get-url", "origin") or b"").decode().strip()

    def _default_tip(self) -> str:
        """The default branch's newest commit. In a user's clone, HEAD may be behind it."""
        tip = self.resolve("HEAD")
        for branch in () if self._remote else _DEFAULT_BRANCHES:
            if (newer := self.lookup(branch)) and self.is_ancestor(tip, newer):
                tip = newer
        return tip

    def _lacks_history(self) -> bool:
        """Whether `git fetch --unshallow` would bring more commits."""
        return self.is_shallow()

    def _show(self, commit: str, template: str) -> str:
        return self.git("log", "-1", "--no-show-signature", f"--format={template}", commit).rstrip("\n")

    def _try(self, *arguments: str) -> bytes | None:
        done = try_run(["git", "-C", self.path, *arguments], self._variables)
        return None if done.returncode else done.stdout

    def _clone(self, folder: Path) -> None:
        log.info("Cloning %s", self.location)
        command = ["git", "clone", "--quiet", "--bare", "--", self.location, str(folder / "git")]
        run(command, f"Cannot clone {self.location}", self._variables)

    def _fetch(self, revision: str) -> str | None:
        with self._fetching():
            self._fetch_published()
            # The clone's own HEAD names the branch that was the default when it was made.
            if re.match(r"(HEAD|@)([~^]|$)", revision) and (head := self._fetch_one("HEAD")):
                self.git("update-ref", "--no-deref", "HEAD", head)
            # A commit may be on no branch: a pull request's head, or one that a force push dropped.
            return self.lookup(revision) or self._fetch_one(revision)

    def _fetch_published(self) -> None:
        """Without --prune, a deleted branch `a` would block a new branch `a/b`, and every later fetch."""
        self.git("fetch", "--quiet", "--prune", "origin", *_PUBLISHED)

    def _fetch_one(self, revision: str) -> str | None:
        fetch = ["fetch", "--quiet", "--end-of-options", "origin", revision]
        status, errors = _git_errors(self.path, fetch, self._variables)
        if status < 0 or (status and is_infrastructure_failure(errors)):
            raise TorchhoundError(f"git fetch failed in {self.location}: {last_lines(errors)}")
        return None if status else self.lookup("FETCH_HEAD")

    @contextmanager
    def _fetching(self) -> Iterator[None]:
        """Allow one fetch at a time, and delete the lock files that a killed fetch left behind."""
        with self._cache.lock(f"repos-{digest(self.location)}.fetch"):
            for lock in (*self.path.glob("*.lock"), *self.path.glob("refs/**/*.lock")):
                with suppress(FileNotFoundError):
                    if time.time() - lock.stat().st_mtime > _ABANDONED_LOCK_SECONDS:
                        lock.unlink()
            yield


def _git_errors(folder: Path, arguments: Sequence[str], variables: dict[str, str]) -> tuple[int, str]:
    """Run git and return its exit status and its errors, in English so that our patterns match them."""
    done = try_run(["git", "-C", folder, *arguments], variables | {"LC_ALL": "C"}, errors="replace")
    return done.returncode, done.stderr

"""When a merge is to blame, searches the branch that it merged."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace

from torchhound.bisection.findings import Finding
from torchhound.builds.commits import Repo

log = logging.getLogger(__name__)

SearchCommits = Callable[[Sequence[str]], Sequence[Finding]]


def with_inside(finding: Finding, repo: Repo, search: SearchCommits) -> Finding:
    """The finding, with the merged commits that are to blame if its commit is a merge.

    There are none if the change shows on no merged branch alone, as when resolving a conflict brought it.
    """
    if finding.outcome != "found" or len(finding.commits) != 1 or len(_parents(repo, finding.commits[0])) < 2:
        return finding
    inside = _inside(finding.commits[0], [finding.before], repo, search)
    return replace(finding, inside=tuple(dict.fromkeys(inside)))


def _inside(merge: str, good: Sequence[str], repo: Repo, search: SearchCommits) -> list[str]:
    """`good` holds the last good commit before this merge, and before each merge that contains it."""
    blamed: list[str] = []
    for parent in _parents(repo, merge):
        branch = repo.git("rev-list", "--first-parent", "--reverse", parent, "--not", *good, "--").split()
        if not branch or not (forks := _parents(repo, branch[0])):
            continue
        log.info("Searching inside the merge %s", merge[:12], extra={"keep": True})
        for finding in search([forks[0], *branch]):
            if finding.outcome != "found":
                continue
            merged = _parents(repo, finding.commits[0])[1:] if len(finding.commits) == 1 else []
            if merged and not repo.git("rev-list", "-1", *merged, "--not", *good, "--"):
                continue  # it only brought the branch up to date with changes that were there before
            deeper = _inside(finding.commits[0], [*good, finding.before], repo, search) if merged else []
            blamed += deeper or finding.commits
    return blamed


def _parents(repo: Repo, commit: str) -> list[str]:
    return repo.git("rev-parse", f"{commit}^@").split()

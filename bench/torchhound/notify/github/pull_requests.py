"""Finds the commit of a pull request that is to be measured, and sets that commit's status."""

import re
from dataclasses import dataclass
from typing import Literal

from torchhound.base.errors import InputError
from torchhound.base.programs import run
from torchhound.base.wording import counted
from torchhound.builds.commits import public_location
from torchhound.builds.git_logins import git_variables
from torchhound.builds.workspace import Workspace
from torchhound.comparisons.comparison import Comparison
from torchhound.judge.verdicts import undecided
from torchhound.notify.github.client import connect
from torchhound.settings.github import GitHub
from torchhound.settings.model import Settings


@dataclass(frozen=True)
class Status:
    state: Literal["pending", "success", "failure", "error"]
    description: str
    """It is public, so it never quotes an error, which could name the run's folder in the bucket."""


PENDING = Status("pending", "Building and measuring")
UNFINISHED = Status("error", "The comparison did not finish")


def find_pull_request(
    workspace: Workspace, token: str | None, number: int, approved: str = ""
) -> tuple[str, str]:
    """The repository to fetch it from, and the commit to measure: `approved`, or else its newest one.

    `approved` must be one of the pull request's own commits. It need not be the newest, since its author may
    push at any time. Each repository has its own numbers, so one is looked up where the report will go.
    """
    if approved and not re.fullmatch("[0-9a-f]{40}", approved):
        raise InputError(f"{approved!r} is not a commit's full hash, which has 40 digits.")
    if workspace.settings.github.repo:
        address, commit = _find_on_github(workspace.settings, token, number, approved)
    else:
        address, commit = _find_with_git(workspace, number, approved)
    if commit is None:
        raise InputError(
            f"The pull request {number} of {address} has no commit {approved[:12]}. "
            "If it was replaced by a force push, approve the new one."
        )
    return address, commit


def _find_on_github(
    settings: Settings, token: str | None, number: int, approved: str
) -> tuple[str, str | None]:
    with connect(settings.github, token) as client:
        url = f"{client.repo_url}/pulls/{number}"
        if (found := client.call_unless_gone("GET", url)) is None:
            raise InputError(f"{settings.github.repo} has no pull request {number}.")
        commit = head = found["head"]["sha"]
        if approved not in ("", head):
            commit = next(
                (approved for each in client.listing(f"{url}/commits") if each["sha"] == approved), None
            )
    # The setting `repo` is preferred where it names the same repository, because it may hold a login.
    same = rf"[/:]{re.escape(str(settings.github.repo))}(\.git)?/?$"
    if settings.repo and re.search(same, settings.repo, re.IGNORECASE):
        return public_location(settings.repo), commit
    return found["base"]["repo"]["html_url"], commit


def _find_with_git(workspace: Workspace, number: int, approved: str) -> tuple[str, str | None]:
    """git does not know a pull request's base, so its own commits are those that the default branch lacks."""
    if (location := workspace.settings.repo) is None:
        raise InputError("Measuring a pull request needs the setting `github.repo` or `repo`.")
    where, ref = public_location(location), f"refs/pull/{number}/head"
    listed = run(["git", "ls-remote", "--", where, ref], f"Cannot read {where}", git_variables(location))
    if not (head := re.search(rf"^(\w+)\t{ref}$", listed, re.MULTILINE)):
        raise InputError(f"{where} has no pull request {number}.")
    if approved in ("", head[1]):
        return where, head[1]
    repo = workspace.repo(location)
    own = repo.git("rev-list", repo.resolve(head[1]), "--not", repo.resolve("HEAD"), "--").split()
    return where, approved if approved in own else None


def status_of(comparison: Comparison) -> Status:
    """It fails exactly where `torchhound ab` would exit with 1."""
    if comparison.failed:
        worse = {row.case for row in comparison.signals}
        return Status(
            "failure", f"{counted(len(worse), 'case')} got worse" if worse else "A speed gate failed"
        )
    if in_doubt := {row.case for row in undecided(comparison.verdicts)}:
        return Status("success", f"No regression found, with {counted(len(in_doubt), 'case')} inconclusive")
    return Status("success", "No regression found")


def set_status(
    settings: GitHub, token: str | None, commit: str, device: str, status: Status, url: str
) -> None:
    """Each device has a status of its own. GitHub shows the latest, so a repeated request does no harm."""
    body = {"context": f"torchhound ({device})", "state": status.state, "description": status.description}
    with connect(settings, token) as client:
        client.call("POST", f"{client.repo_url}/statuses/{commit}", body | {"target_url": url or None})

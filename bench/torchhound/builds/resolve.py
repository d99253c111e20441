"""Turns a build's name, such as `nightly:latest` or `git:REPO@REV`, into a `Build`."""

import datetime as dt
import logging
import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

from packaging.requirements import InvalidRequirement, Requirement

from torchhound.base.addresses import public_address, split_revision
from torchhound.base.errors import TorchhoundError
from torchhound.base.ids import digest
from torchhound.base.programs import run
from torchhound.base.secrets import scrub
from torchhound.builds.commits import Repo
from torchhound.builds.layouts import ChangeKind
from torchhound.builds.pip_settings import pip_settings, pip_variables
from torchhound.builds.workspace import Workspace
from torchhound.records.build import Build, Wheel

log = logging.getLogger(__name__)

_BUILD_FORMS = (
    "nightly:YYYY-MM-DD, nightly:latest, a pinned requirement such as torch==2.13.0, "
    "a wheel's path or URL, git:REPO@REV or python:INTERPRETER"
)


def resolve(
    written: str,
    workspace: Workspace,
    variant: str = "cpu",
    base: Build | None = None,
    requirements: Sequence[str] = (),
    library_commits: Mapping[str, str] | None = None,
) -> Build:
    """Fetch or compile what `written` names. With a `base`, a commit becomes an overlay on that wheel."""
    written = written.strip()
    kind, _, rest = written.partition(":")
    if kind == "nightly":
        mirror = workspace.mirror(variant)
        return on_main(mirror.build(mirror.latest() if rest == "latest" else parse_night(rest)), workspace)
    if kind == "python":
        return _interpreter(rest)
    if kind == "git":
        repo, commit = _find_commit(rest, workspace)
        if base:
            return _overlay(repo, commit, workspace, base)
        return workspace.compiler.build(repo, commit, requirements, library_commits)
    if kind == "revert":
        return _reverted(rest, workspace, base)
    if kind in {"http", "https"}:
        public = public_address(written)
        sha256 = dict(parse_qsl(urlsplit(public).fragment)).get("sha256")
        return _of_wheel(scrub(public), workspace.wheels.add_url(written, sha256))
    if written.endswith(".whl") and (kind == "file" or "://" not in written):
        path = Path(unquote(urlsplit(written).path) if kind == "file" else written).expanduser()
        if not path.is_file():
            raise TorchhoundError(f"There is no wheel at {path}.")
        return _of_wheel(str(path.absolute()), workspace.wheels.add(path))
    return _of_wheel(written, _release(written, workspace))


def parse_night(text: str) -> dt.date:
    try:
        return dt.date.fromisoformat(text)
    except ValueError as error:
        raise TorchhoundError(f"{text!r} is not a date. Write a night as YYYY-MM-DD.") from error


def on_main(build: Build, workspace: Workspace) -> Build:
    """Replace a nightly's commit with the commit on main that it was cut from, if `repo` is set."""
    if not (workspace.settings.repo and build.commit):
        return build
    try:
        commit = workspace.repo(workspace.settings.repo).main_commit(build.commit)
    except TorchhoundError as error:  # measuring needs no commit, so it goes on
        log.warning("Cannot find the commit on main of %s. %s", build.name, error)
        return build
    return build.model_copy(update={"commit": commit})


def _of_wheel(name: str, wheel: Wheel) -> Build:
    return Build(name=name, wheel=wheel, commit=wheel.git_version)


def _interpreter(command: str) -> Build:
    found = shutil.which(os.path.expanduser(command))  # noqa: PTH111 - Path would drop a leading ./
    if found is None:
        raise TorchhoundError(f"There is no Python interpreter at {command!r}.")
    python = Path(found).absolute()  # not resolved: the link is what selects a virtual environment
    return Build(name=f"python:{python}", interpreter=str(python))


def split_git_build(written: str) -> tuple[str, str]:
    """The two parts of `REPO@REV`."""
    if parts := split_revision(written):
        return parts
    raise TorchhoundError(f"git:{written} names no revision. Write git:REPO@REV.")


def shared_library_commits(
    builds: Sequence[str], workspace: Workspace, requirements: Sequence[str]
) -> dict[str, str]:
    """Choose one commit of each library for all the `git:` builds, by the date of the newest build."""
    written = [build.strip().removeprefix("git:") for build in builds if build.strip().startswith("git:")]
    if len(written) < 2 or not requirements:
        return {}
    commits = [_find_commit(each, workspace) for each in written]
    repo, commit = max(commits, key=lambda found: found[0].describe(found[1]).date)
    return workspace.compiler.library_commits(repo, commit, requirements)


def _find_commit(written: str, workspace: Workspace) -> tuple[Repo, str]:
    location, revision = split_git_build(written)
    repo = workspace.repo(location)
    return repo, repo.resolve(revision)


def _overlay(repo: Repo, commit: str, workspace: Workspace, base: Build) -> Build:
    if (overlays := workspace.overlays(repo, base)).is_exact(commit):
        return overlays.at(commit)
    raise TorchhoundError(
        f"Commit {commit[:12]} cannot be laid over {base.name}: it differs in more than the Python and data "
        "files that a build only copies. Leave out --base to compile it."
    )


def _reverted(written: str, workspace: Workspace, base: Build | None) -> Build:
    if base is None or not (parts := split_revision(written)):
        raise TorchhoundError("Write revert:REPO@REV, and name the wheel to revert it on with --base.")
    repo = workspace.repo(parts[0])
    commit, overlays = repo.resolve(parts[1]), workspace.overlays(repo, base)
    parent = repo.resolve(f"{commit}^")
    reverted = overlays.changed(base, commit, parent)
    if reverted is None:
        raise TorchhoundError(f"Reverting {commit[:12]} on {base.name} conflicts with later commits.")
    if reverted.id == base.id:
        raise TorchhoundError(f"Reverting {commit[:12]} changes no Python or data file of {base.name}.")
    if overlays.layout.kind(parent, commit) is ChangeKind.NATIVE:
        log.warning("Only the Python and data files of %s are reverted, and not the rest.", commit[:12])
    return reverted.model_copy(update={"name": f"revert:{repo.location}@{commit}"})


def pinned_requirement(written: str) -> Requirement | None:
    """The requirement, if `written` is one that names exactly one release."""
    try:
        requirement = Requirement(written)
    except InvalidRequirement:
        return None
    is_pinned = any(pin.operator in {"==", "==="} and "*" not in pin.version for pin in requirement.specifier)
    return requirement if is_pinned and not requirement.marker else None


def _release(written: str, workspace: Workspace) -> Wheel:
    """The wheel that the user's own pip would install for a pinned requirement."""
    if (requirement := pinned_requirement(written)) is None:
        raise TorchhoundError(f"Unknown build {written!r}. Write {_BUILD_FORMS}.")
    if requirement.extras:
        raise TorchhoundError(
            f"A build has no extras. Leave them out, and add --with '{requirement.name}[...]'."
        )

    def fetch(folder: Path) -> Path:
        log.info("Fetching %s", written)
        command = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", str(folder)]
        run([*command, str(requirement)], f"Cannot find the build {written}", pip_variables(pip_settings()))
        return next(folder.glob("*.whl"))

    note = f"releases/{digest(str(requirement), sys.version, pip_settings())}"
    return workspace.wheels.add_once(note, fetch, check_members=False)  # uv checks them as it installs

"""Turns a build's name, such as `nightly:latest` or `git:REPO@REV`, into a `Build`."""

import datetime as dt
import logging
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

from packaging.requirements import InvalidRequirement, Requirement

from torchhound.base.addresses import public_address, split_revision
from torchhound.base.errors import TorchhoundError
from torchhound.base.ids import digest
from torchhound.base.programs import run
from torchhound.base.secrets import scrub
from torchhound.builds.branch import Branch
from torchhound.builds.commits import Repo, is_remote
from torchhound.builds.layouts import ChangeKind
from torchhound.builds.pip_settings import pip_settings, pip_variables
from torchhound.builds.sources import Source, Sources
from torchhound.builds.workspace import Workspace
from torchhound.records.build import Build, Wheel

log = logging.getLogger(__name__)

_BUILD_FORMS = (
    "a project's folder, a branch, tag or hash, nightly:YYYY-MM-DD, nightly:latest, a pinned requirement "
    "such as torch==2.13.0, a wheel's path or URL, git:REPO@REV or python:INTERPRETER"
)

# A build whose name has been checked: its source, or a function that fetches it, given the base.
_Found = Source | Callable[[Build | None], Build]


def resolve(
    written: str,
    workspace: Workspace,
    variant: str = "cpu",
    base: Build | None = None,
    requirements: Sequence[str] = (),
) -> Build:
    """Fetch or compile what `written` names. With a `base`, a commit becomes an overlay on that wheel."""
    sources = Sources(workspace, [written])
    found = _find(written, workspace, variant, sources, base is not None, requirements)
    if isinstance(found, Source):
        sources.warn_of_edits(found)
        return found.build(workspace, base, requirements, {})
    return found(base)


def resolve_together(
    builds: Sequence[str], workspace: Workspace, variant: str, base: str | None, requirements: Sequence[str]
) -> tuple[list[Build], Build | None]:
    """Resolve builds that will be compared, and their base.

    Compiling can take hours. So every name is checked first, and every wheel is fetched next.
    """
    sources = Sources(workspace, builds)
    found = [
        _find(written, workspace, variant, sources, base is not None, requirements) for written in builds
    ]
    under = resolve(base, workspace, variant, None, requirements) if base else None
    done = {number: each(under) for number, each in enumerate(found) if not isinstance(each, Source)}
    to_build = {number: each for number, each in enumerate(found) if isinstance(each, Source)}
    libraries = {} if under else _shared_library_commits(list(to_build.values()), workspace, requirements)
    # A working tree goes last, since it may need only an overlay on the other's wheel.
    for number, source in sorted(to_build.items(), key=lambda item: item[1].is_working_tree):
        sources.warn_of_edits(source)
        done[number] = source.build(workspace, under, requirements, libraries)
    return [done[number] for number in range(len(builds))], under


def check_names(builds: Sequence[str], workspace: Workspace, variant: str) -> None:
    """Raise the errors of `resolve_together` that show without downloading a wheel or compiling."""
    sources = Sources(workspace, builds)
    for written in builds:
        _find(written, workspace, variant, sources, False, ())


def project_folders(builds: Sequence[str], workspace: Workspace) -> Iterator[Path]:
    """The folders on this machine that the builds come from, starting with the last build's."""
    sources = Sources(workspace, builds)
    for written in (each.strip() for each in reversed(builds)):
        if written.startswith("git:"):
            yield from local_folder(split_git_build(written.removeprefix("git:"))[0])
        elif not re.search(r":|==|\.whl$", written) and (folder := sources.project_folder(written)):
            yield folder


def local_folder(repository: str) -> list[Path]:
    """The repository's folder, or nothing if it is on another machine."""
    path = Path(repository).expanduser()
    return [path.resolve()] if not is_remote(repository) and path.is_dir() else []


def _find(
    written: str,
    workspace: Workspace,
    variant: str,
    sources: Sources,
    has_base: bool,
    requirements: Sequence[str],
) -> _Found:
    """Check a build's name as far as that needs no download and no compilation."""
    written = written.strip()
    kind, rest = written.split(":", 1) if ":" in written else ("", "")  # `nightly` alone is a branch
    if kind == "nightly":
        night = None if rest == "latest" else parse_night(rest)
        nightlies = workspace.nightlies(variant)
        if isinstance(nightlies, Branch):
            return lambda _: nightlies.prepare(night or nightlies.latest(), requirements)
        return lambda _: on_main(nightlies.build(night or nightlies.latest()), workspace)
    if kind == "python":
        interpreter = _interpreter(rest)
        return lambda _: interpreter
    if kind == "git":
        return sources.commit(*split_git_build(rest))
    if kind == "revert":
        if not (has_base and (parts := split_revision(rest))):
            raise TorchhoundError("Write revert:REPO@REV, and name the wheel to revert it on with --base.")
        repo = workspace.repo(parts[0])
        return partial(_reverted, repo, repo.resolve(parts[1]), workspace)
    if kind in {"http", "https"}:
        public = public_address(written)
        sha256 = dict(parse_qsl(urlsplit(public).fragment)).get("sha256")
        return lambda _: _of_wheel(scrub(public), workspace.wheels.add_url(written, sha256))
    if written.endswith(".whl") and (kind == "file" or "://" not in written):
        path = Path(unquote(urlsplit(written).path) if kind == "file" else written).expanduser()
        if not path.is_file():
            raise TorchhoundError(f"There is no wheel at {path}.")
        return lambda _: _of_wheel(str(path.absolute()), workspace.wheels.add(path))
    if requirement := pinned_requirement(written):
        if requirement.extras:
            raise TorchhoundError(
                f"A build has no extras. Leave them out, and add --with '{requirement.name}[...]'."
            )
        return lambda _: _of_wheel(written, _release(written, requirement, workspace))
    if source := sources.folder_or_revision(written):
        return source
    raise TorchhoundError(
        f"Unknown build {written!r}. {sources.why_no_revision(written)} A build is {_BUILD_FORMS}."
    )


def parse_night(text: str) -> dt.date:
    try:
        return dt.date.fromisoformat(text)
    except ValueError as error:
        raise TorchhoundError(f"{text!r} is not a date. Write a night as YYYY-MM-DD.") from error


def on_main(build: Build, workspace: Workspace) -> Build:
    """Replace a nightly's commit with the commit on main that it was cut from, if `repo` is set."""
    if not (workspace.settings.repo and build.commit and build.variant):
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


def _shared_library_commits(
    sources: Sequence[Source], workspace: Workspace, requirements: Sequence[str]
) -> dict[str, str]:
    """Choose one commit of each library for all the builds from source, by the date of the newest."""
    if len(sources) < 2 or not requirements:
        return {}
    newest = max(sources, key=lambda source: source.repo.describe(source.commit).date)
    return workspace.compiler.library_commits(newest.repo, newest.commit, requirements)


def _reverted(repo: Repo, commit: str, workspace: Workspace, base: Build | None) -> Build:
    assert base
    overlays = workspace.overlays(repo, base)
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


def _release(written: str, requirement: Requirement, workspace: Workspace) -> Wheel:
    """The wheel that the user's own pip would install for a pinned requirement."""

    def fetch(folder: Path) -> Path:
        log.info("Fetching %s", written)
        command = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", str(folder)]
        run([*command, str(requirement)], f"Cannot find the build {written}", pip_variables(pip_settings()))
        return next(folder.glob("*.whl"))

    note = f"releases/{digest(str(requirement), sys.version, pip_settings())}"
    return workspace.wheels.add_once(note, fetch, check_members=False)  # uv checks them as it installs

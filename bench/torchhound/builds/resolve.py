"""From the way a build is written to the build itself."""

import datetime as dt
import logging
import os
import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import parse_qs, urlsplit
from urllib.request import url2pathname

from packaging.requirements import InvalidRequirement, Requirement

from torchhound.builds.build import Build, Wheel
from torchhound.builds.downloads import without_secrets
from torchhound.builds.pip_settings import pip_settings, pip_variables
from torchhound.errors import TorchhoundError
from torchhound.ids import digest
from torchhound.programs import run, without_passwords
from torchhound.store.records import create_record, find_record
from torchhound.workspace import Workspace

log = logging.getLogger(__name__)

SPELLINGS = (
    "nightly:YYYY-MM-DD, nightly:latest, a pinned requirement such as torch==2.13.0, "
    "a wheel's path or URL, git:REPO@REV or python:INTERPRETER"
)


def resolve(
    written: str,
    workspace: Workspace,
    variant: str = "cpu",
    base: Build | None = None,
    requirements: Sequence[str] = (),
) -> Build:
    """Fetch or compile what `written` names. With a `base`, a commit is laid over that wheel instead."""
    written = written.strip()
    kind, _, rest = written.partition(":")
    if kind == "nightly":
        mirror = workspace.mirror(variant)
        return on_main(mirror.build(mirror.latest() if rest == "latest" else parse_night(rest)), workspace)
    if kind == "python":
        return _interpreter(rest)
    if kind == "git":
        return _commit(rest, workspace, base, requirements)
    if kind in {"http", "https"}:
        sha256 = parse_qs(urlsplit(written).fragment).get("sha256")
        return _of_wheel(
            without_secrets(written), workspace.wheels.add_url(written, sha256[0] if sha256 else None)
        )
    if written.endswith(".whl") and (kind == "file" or "://" not in written):
        path = Path(url2pathname(urlsplit(written).path) if kind == "file" else written).expanduser()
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
    """A nightly with its commit on main, where the `repo` setting can tell which that is."""
    if not (workspace.settings.repo and build.commit):
        return build
    try:
        commit = workspace.repo(workspace.settings.repo).main_commit(build.commit)
    except TorchhoundError as error:  # measuring needs no commit, so it goes on
        log.warning("Cannot tell the commit on main of %s. %s", build.name, error)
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


def _commit(written: str, workspace: Workspace, base: Build | None, requirements: Sequence[str]) -> Build:
    # Both parts may hold an @: git@host:project@HEAD@{1}
    parts = re.fullmatch(r"(.+)@([^{:][^:]*)", written)
    if parts is None or re.fullmatch(r"[\w+]+://[^/]*", parts[1]):  # that @ only ends a password
        raise TorchhoundError(f"git:{without_passwords(written)} names no revision. Write git:REPO@REV.")
    repo = workspace.repo(parts[1])
    commit = repo.resolve(parts[2])
    if base is None:
        return workspace.compiler.build(repo, commit, requirements)
    if overlaid := workspace.layout(repo, base).overlay(base, commit, workspace.store):
        return overlaid
    raise TorchhoundError(
        f"Commit {commit[:12]} cannot be laid over {base.name}: more than Python files differ."
    )


def _release(written: str, workspace: Workspace) -> Wheel:
    """The wheel that the user's own pip would install for a pinned requirement."""
    try:
        requirement = Requirement(written)
    except InvalidRequirement:
        requirement = None
    if (
        requirement is None
        or requirement.marker
        or not any(pin.operator in {"==", "==="} and "*" not in pin.version for pin in requirement.specifier)
    ):
        raise TorchhoundError(f"Unknown build {without_passwords(written)!r}. Write {SPELLINGS}.")
    if requirement.extras:
        raise TorchhoundError(
            f"A build has no extras. Leave them out, and add --with '{requirement.name}[...]'."
        )
    cache = workspace.cache
    note = f"releases/{digest(str(requirement), sys.version, pip_settings())}"
    for key in cache.notes.keys(note):
        if (wheel := find_record(cache.notes, key, Wheel)) and workspace.wheels.is_kept(wheel):
            workspace.wheels.path(wheel)  # counts as a use, or installing the other arm could evict it
            return wheel
    log.info("Fetching %s", written)
    with cache.scratch() as scratch:
        command = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", str(scratch)]
        run([*command, str(requirement)], f"Cannot find the build {written}", pip_variables(pip_settings()))
        wheel = workspace.wheels.add(next(scratch.glob("*.whl")))
    create_record(cache.notes, f"{note}-{wheel.sha256}.json", wheel)
    return wheel

"""The git history that a bisection reads.

A clone of PyTorch takes many minutes, and the job that measures holds a GPU. So a job with no GPU clones a
remote repository, and stores the few commits that the bisection needs as a git pack.
"""

import errno
import logging
import os
from contextlib import suppress

from torchhound.base.errors import TorchhoundError
from torchhound.base.ids import digest
from torchhound.bisection.state import BisectionRequest
from torchhound.builds.commits import HistoryError, Repo, is_remote
from torchhound.builds.packs import PackedRepo, write_pack
from torchhound.builds.workspace import Workspace
from torchhound.records.jobs import Job
from torchhound.store import Store

log = logging.getLogger(__name__)

# Outside each bisection's folder, which the pages read whole, but under a prefix that jobs may delete from.
_PACKS = "bisections/_histories/"


def open_repo(request: BisectionRequest, workspace: Workspace) -> Repo:
    """The bisection's stored history if there is one, and otherwise the whole repository."""
    if _is_worth_packing(request) and workspace.store.exists(_pack_key(request)):
        return _open_pack(request, workspace) or open_whole_repo(request, workspace)
    return open_whole_repo(request, workspace)


def open_whole_repo(request: BisectionRequest, workspace: Workspace) -> Repo:
    """The request holds no login. That comes from the setting `repo`, or from this process's `--repo`."""
    return workspace.repo(str(request.repo))


def lacks_history(request: BisectionRequest, store: Store) -> bool:
    """Whether the job that measures would have to clone."""
    return _is_worth_packing(request) and not store.exists(_pack_key(request))


def store_history(request: BisectionRequest, workspace: Workspace) -> None:
    """A commit that the repository lacks is left out. The search says so when it needs that commit."""
    if not lacks_history(request, workspace.store):
        return
    repo = open_whole_repo(request, workspace)
    own, on_main = [], []
    for name in _named_commits(request):
        with suppress(HistoryError):
            own.append(repo.resolve(name))
            on_main.append(repo.main_commit(own[-1]))
    with workspace.cache.scratch() as scratch:
        write_pack(repo, on_main, own, scratch / "history.pack")
        workspace.store.create(_pack_key(request), scratch / "history.pack")


def discard_history(request: BisectionRequest, store: Store) -> None:
    try:
        if _is_worth_packing(request) and store.exists(_pack_key(request)):
            store.delete(_pack_key(request))
    except TorchhoundError as error:  # it only takes up room
        log.warning("Cannot delete %s. %s", _pack_key(request), error)


def _open_pack(request: BisectionRequest, workspace: Workspace) -> Repo | None:
    with workspace.cache.scratch() as scratch:
        workspace.store.download(_pack_key(request), scratch / "history.pack")
        try:
            return PackedRepo(str(request.repo), scratch / "history.pack", workspace.cache)
        except TorchhoundError as error:
            if os.strerror(errno.ENOSPC) in str(error):
                raise
            log.warning("%s is damaged, so this job clones the repository. %s", _pack_key(request), error)
    discard_history(request, workspace.store)  # the next round stores it again
    return None


def _is_worth_packing(request: BisectionRequest) -> bool:
    """A command's bisection runs in one process, and checks out submodules, so it needs a full clone."""
    has_remote = request.repo is not None and is_remote(request.repo)
    return has_remote and isinstance(request.workload, Job) and bool(_named_commits(request))


def _named_commits(request: BisectionRequest) -> list[str]:
    built = (build.commit for build in (*request.wheels, *request.bases) if build.commit)
    return list(dict.fromkeys([*built, *request.commits[:1], *request.commits[-1:]]))


def _pack_key(request: BisectionRequest) -> str:
    """Each incident has a pack of its own, so that the first bisection to end deletes no other's."""
    assert isinstance(request.workload, Job)
    signals = [(signal.case, signal.metric) for signal in request.signals]
    return f"{_PACKS}{digest(request.repo, _named_commits(request), request.workload.target, signals)}.pack"

"""A bisection runs in rounds. First, jobs with no GPU clone and compile. Then one job measures, until it has
the result or needs more commits compiled.
"""

import logging
import time
from contextlib import suppress
from functools import partial

from torchhound.base.errors import TorchhoundError
from torchhound.base.models import Model
from torchhound.base.secrets import MASK
from torchhound.bisection.activity import note_progress
from torchhound.bisection.compiled import CompilationsNeededError
from torchhound.bisection.history import discard_history, lacks_history, open_whole_repo, store_history
from torchhound.bisection.journal import FinishedError, Journal, attempt_build
from torchhound.bisection.state import BisectionRequest, Command, is_finished, key, read_request, save_result
from torchhound.builds.commits import HistoryError, Repo
from torchhound.builds.workspace import Workspace
from torchhound.records.bisection import BisectionResult
from torchhound.records.jobs import Job
from torchhound.store.records import agree_on, create_record, find_record
from torchhound.suites.shipping import suite_requirements

log = logging.getLogger(__name__)


class _Libraries(Model):
    commits: dict[str, str]
    """By package name."""


def next_builds(workspace: Workspace, bisection_id: str) -> list[str]:
    """The names of this round's jobs that need no GPU, which may run side by side."""
    store = workspace.store
    if is_finished(store, bisection_id):
        return []
    history = ["history"] if lacks_history(read_request(store, bisection_id), store) else []
    return [f"build/{bisection_id}/{name}" for name in (*history, *wanted_commits(workspace, bisection_id))]


def pack_history(workspace: Workspace, bisection_id: str) -> None:
    """Clone the repository, and store the commits that the job that measures will read."""
    request = read_request(workspace.store, bisection_id)
    if not is_finished(workspace.store, bisection_id):
        store_history(request, workspace)


def wanted_commits(workspace: Workspace, bisection_id: str) -> list[str]:
    store, prefix = workspace.store, key(bisection_id, "wanted/")
    if is_finished(store, bisection_id):
        return []
    commits = (name.removeprefix(prefix) for name in store.keys(prefix))
    return [commit for commit in commits if not store.exists(_compilation_key(bisection_id, commit))]


def compile_commit(workspace: Workspace, bisection_id: str, commit: str) -> None:
    """Store the commit's wheel, or the fact that it does not build."""
    request = read_request(workspace.store, bisection_id)
    if commit not in wanted_commits(workspace, bisection_id):
        return
    job, workspace = request.workload, _for_request(workspace, request)
    requirements = [*job.requirements, *suite_requirements(job.selection)] if isinstance(job, Job) else []
    start = time.monotonic()
    repo = open_whole_repo(request, workspace)  # a build may take its version from the tags
    libraries = _library_commits(workspace, bisection_id, request, repo, requirements)
    outcome = attempt_build(partial(workspace.compiler.build, repo, commit, requirements, libraries), start)
    create_record(workspace.store, _compilation_key(bisection_id, commit), outcome)
    note_progress(workspace.store, bisection_id)


def measure(workspace: Workspace, bisection_id: str, workload: Job | Command | None = None) -> None:
    """Store the result, or else the commits that must be compiled first.

    The store holds a command with its secrets masked, so the command as it was written comes as `workload`.
    """
    store = workspace.store
    request = read_request(store, bisection_id)
    if isinstance(workload, Command):
        request = request.model_copy(update={"workload": workload})
    elif isinstance(request.workload, Command) and MASK in f"{request.workload.run} {request.workload.build}":
        raise TorchhoundError(
            f"The bisection {bisection_id} has a command with a secret, which is not stored. "
            "To resume it, run the same `torchhound bisect` again."
        )
    journal = Journal(store, bisection_id, request)
    try:
        journal.check_open()
        save_result(store, bisection_id, _bisect(journal, _for_request(workspace, request)))
    except FinishedError:
        log.info("The bisection %s has ended", bisection_id)
    except CompilationsNeededError as needed:
        are_new = [store.create(key(bisection_id, f"wanted/{commit}"), b"") for commit in needed.commits]
        if not any(are_new):
            waiting = ", ".join(commit[:12] for commit in needed.commits)
            raise TorchhoundError(
                f"The bisection {bisection_id} still waits for builds of {waiting}."
            ) from None
        return
    discard_history(request, store)


def run_to_end(workspace: Workspace, bisection_id: str, workload: Job | Command | None = None) -> None:
    """Run all the rounds in this process."""
    from torchhound.bisection.culprit_table import write_culprits  # it loads pyarrow

    while not is_finished(workspace.store, bisection_id):
        for commit in wanted_commits(workspace, bisection_id):
            compile_commit(workspace, bisection_id, commit)
        measure(workspace, bisection_id, workload)
    write_culprits(workspace.store, bisection_id)


def _for_request(workspace: Workspace, request: BisectionRequest) -> Workspace:
    return workspace.for_target(request.workload.target) if isinstance(request.workload, Job) else workspace


def _bisect(journal: Journal, workspace: Workspace) -> BisectionResult:
    # Imported late: a task that only names the jobs should not wait for scipy and pyarrow.
    from torchhound.bisection.cases import SuiteBisection
    from torchhound.bisection.commands import CommandBisection

    if isinstance(workload := journal.request.workload, Command):
        return CommandBisection(workload, journal, workspace).result()
    return SuiteBisection(workload, journal, workspace).result()


def _library_commits(
    workspace: Workspace, bisection_id: str, request: BisectionRequest, repo: Repo, requirements: list[str]
) -> dict[str, str]:
    """Each library's last commit before the bad end. The first job chooses them for the whole bisection."""
    where = key(bisection_id, "libraries.json")
    if chosen := find_record(workspace.store, where, _Libraries):
        return chosen.commits
    commits = workspace.compiler.library_commits(repo, _bad_end(request, repo), requirements)
    return agree_on(workspace.store, where, _Libraries(commits=commits)).commits if commits else {}


def _bad_end(request: BisectionRequest, repo: Repo) -> str:
    """The newest wheel's commit may be unknown, while the change lies between two older wheels."""
    for name in reversed([*(wheel.commit for wheel in request.wheels if wheel.commit), *request.commits]):
        with suppress(HistoryError):
            return repo.main_commit(name)
    raise HistoryError(f"{repo.location} has none of the bisection's commits.")


def _compilation_key(bisection_id: str, commit: str) -> str:
    return key(bisection_id, f"compilations/{commit}.json")

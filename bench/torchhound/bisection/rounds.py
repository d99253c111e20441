"""A round: the compilations that the last one asked for, then one job that measures until it needs more."""

import logging
import time

from torchhound.bisection.journal import FinishedError, Journal, Made
from torchhound.bisection.lines import CompilationsNeededError
from torchhound.bisection.results import Result
from torchhound.bisection.state import Command, Request, is_finished, key, read_request, save_result
from torchhound.builds.recipes import BuildFailedError
from torchhound.cluster.orders import Order
from torchhound.errors import TorchhoundError
from torchhound.measure.jobs import Job
from torchhound.store.records import create_record
from torchhound.workspace import Workspace

log = logging.getLogger(__name__)


def next_builds(workspace: Workspace, bisection_id: str) -> list[str]:
    """The names of this round's compilations, which may run side by side."""
    return [f"build/{bisection_id}/{commit}" for commit in wanted_commits(workspace, bisection_id)]


def measuring_order(workspace: Workspace, bisection_id: str) -> Order:
    """The job that measures a round: on its incident's target, and off the nodes that the night avoided."""
    workload = read_request(workspace.store, bisection_id).workload
    target, avoid = (workload.target, workload.avoid) if isinstance(workload, Job) else ("on-demand", ())
    workspace.settings.target(target)
    return Order(job=f"bisection/{bisection_id}", label=f"on {target}", target=target, avoid=list(avoid))


def wanted_commits(workspace: Workspace, bisection_id: str) -> list[str]:
    store, prefix = workspace.store, key(bisection_id, "wanted/")
    if is_finished(store, bisection_id):
        return []
    commits = (name.removeprefix(prefix) for name in store.keys(prefix))
    return [commit for commit in commits if not store.exists(_compilation_key(bisection_id, commit))]


def compile_commit(workspace: Workspace, bisection_id: str, commit: str) -> None:
    """Store the commit's wheel, or the fact that it does not build."""
    from torchhound.bisection.stages import open_repo

    request = read_request(workspace.store, bisection_id)
    if commit not in wanted_commits(workspace, bisection_id):
        return
    requirements = request.workload.requirements if isinstance(request.workload, Job) else ()
    start = time.monotonic()
    build, failure = None, ""
    try:
        build = workspace.compiler.build(open_repo(request, workspace), commit, requirements)
    except BuildFailedError as error:
        failure = str(error)
        log.warning("%s", failure)
    made = Made(build=build, failure=failure, seconds=time.monotonic() - start)
    create_record(workspace.store, _compilation_key(bisection_id, commit), made)


def measure(workspace: Workspace, bisection_id: str) -> None:
    """Store the result, or else the commits that must be compiled first."""
    store = workspace.store
    request = read_request(store, bisection_id)
    journal = Journal(store, bisection_id, request)
    try:
        journal.check_open()
        save_result(store, bisection_id, _work(request, journal, workspace))
    except FinishedError:
        log.info("The bisection %s has ended", bisection_id)
    except CompilationsNeededError as needed:
        are_new = [store.create(key(bisection_id, f"wanted/{commit}"), b"") for commit in needed.commits]
        if not any(are_new):
            waiting = ", ".join(commit[:12] for commit in needed.commits)
            raise TorchhoundError(
                f"The bisection {bisection_id} still waits for builds of {waiting}."
            ) from None


def run_to_end(workspace: Workspace, bisection_id: str) -> None:
    """All the rounds, in this process."""
    while not is_finished(workspace.store, bisection_id):
        for commit in wanted_commits(workspace, bisection_id):
            compile_commit(workspace, bisection_id, commit)
        measure(workspace, bisection_id)


def _work(request: Request, journal: Journal, workspace: Workspace) -> Result:
    # Imported late: a task that only names the jobs should not wait for scipy and pyarrow.
    from torchhound.bisection.cases import CaseWork
    from torchhound.bisection.commands import CommandWork

    if isinstance(request.workload, Command):
        return CommandWork(request, request.workload, journal, workspace).result()
    return CaseWork(request, request.workload, journal, workspace).result()


def _compilation_key(bisection_id: str, commit: str) -> str:
    return key(bisection_id, f"compilations/{commit}.json")

"""`torchhound run-job`: the one command that a local process and a pod both run."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from torchhound.base.errors import INPUT_ERROR_STATUS, InputError, TorchhoundError
from torchhound.base.printable import printable
from torchhound.cli.opening import workspace_for
from torchhound.cli.options import StoreOption
from torchhound.cli.output import progress

_JOBS = (
    "experiment/ID, bisection/ID, build/ID/COMMIT, build/ID/history, night/ID, prepare/ID, compare/ID, "
    "fix/ID or check/ID."
)


def run_job(
    job: Annotated[str, typer.Argument(help=_JOBS)],
    store: StoreOption = None,
    settings: Annotated[str | None, typer.Option(metavar="JSON", help="Use these, not the file.")] = None,
    memory_margin: Annotated[
        float, typer.Option(min=0, max=0.9, help="The share of the container's memory to keep free.")
    ] = 0,
    not_on: Annotated[
        list[str] | None, typer.Option(metavar="NODE", help="Fail if the pod is on this node.")
    ] = None,
) -> None:
    """Do a stored job. Exits with 0 once its results are stored, whatever they say."""
    from torchhound.base.container_memory import guarding, own_cgroup
    from torchhound.bisection.rounds import compile_commit, measure, pack_history
    from torchhound.comparisons.mistakes import failed_install_as_mistake
    from torchhound.comparisons.requests import prepare, requested_job, requested_workspace
    from torchhound.measure.experiment import run_experiment
    from torchhound.measure.machine import NODE_VARIABLE
    from torchhound.store.jobs import load_job

    if (node := os.environ.get(NODE_VARIABLE)) in (not_on or ()):
        raise TorchhoundError(
            f"This job must not run on {node}, but its marker pod there did not keep it off."
        )
    workspace = workspace_for(store, json.loads(settings) if settings else None)
    with _reporting_bad_input(), progress(), guarding(own_cgroup() if memory_margin else None, memory_margin):
        match job.split("/"):
            case ["experiment", job_id]:
                run_experiment(load_job(workspace.store, job_id), workspace)
            case ["bisection", bisection_id]:
                measure(workspace, bisection_id)
            case ["build", bisection_id, "history"]:
                pack_history(workspace, bisection_id)
            case ["build", bisection_id, commit]:
                compile_commit(workspace, bisection_id, commit)
            case ["night", request_id]:
                from torchhound.nights.compiling import compile_requested  # other jobs need none of nights/

                compile_requested(workspace, request_id)
            case ["prepare", request_id]:
                prepare(workspace, request_id)
            case ["compare", request_id]:
                with failed_install_as_mistake():
                    workspace = requested_workspace(workspace, request_id)
                    run_experiment(requested_job(workspace.store, request_id), workspace)
            case ["fix", request_id]:
                from torchhound.incidents.check_requests import build_requested

                build_requested(workspace, request_id)
            case ["check", request_id]:
                from torchhound.incidents.check_requests import measure_requested

                with failed_install_as_mistake():
                    measure_requested(workspace, request_id)
            case _:
                raise typer.BadParameter(f"{job!r} names no kind of job")


@contextmanager
def _reporting_bad_input() -> Iterator[None]:
    """Exit with a status of its own, so that the job's task knows not to try again."""
    try:
        yield
    except InputError as error:
        print(f"torchhound: {printable(str(error))}", file=sys.stderr)
        raise typer.Exit(INPUT_ERROR_STATUS) from None

"""`torchhound run-job`: the one command that a local process and a pod both run."""

from typing import Annotated

import typer

from torchhound.cli.options import StoreOption
from torchhound.cli.output import progress


def run_job(
    job: Annotated[str, typer.Argument(help="experiment/ID, bisection/ID or build/ID/COMMIT.")],
    store: StoreOption = None,
) -> None:
    """Do a stored job. Exits with 0 once its results are stored, whatever they say."""
    from torchhound.bisection.rounds import compile_commit, measure
    from torchhound.measure.experiment import run_experiment
    from torchhound.measure.jobs import load_job
    from torchhound.settings import load_settings
    from torchhound.workspace import Workspace

    workspace = Workspace(load_settings(store))
    with progress():
        match job.split("/"):
            case ["experiment", job_id]:
                run_experiment(load_job(workspace.store, job_id), workspace)
            case ["bisection", bisection_id]:
                measure(workspace, bisection_id)
            case ["build", bisection_id, commit]:
                compile_commit(workspace, bisection_id, commit)
            case _:
                raise typer.BadParameter(f"{job!r} names no kind of job")

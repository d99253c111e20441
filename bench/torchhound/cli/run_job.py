"""`torchhound run-job`: the one command that a local process and a pod both run."""

from typing import Annotated

import typer

from torchhound.cli.options import StoreOption
from torchhound.cli.output import progress


def run_job(
    job: Annotated[str, typer.Argument(help="experiment/ID, as a DAG stored it.")],
    store: StoreOption = None,
) -> None:
    """Do a stored job. Exits with 0 once its results are stored, whatever they say."""
    from torchhound.measure.experiment import run_experiment
    from torchhound.measure.jobs import load_job
    from torchhound.settings import load_settings
    from torchhound.workspace import Workspace

    workspace = Workspace(load_settings(store))
    with progress():
        match job.split("/"):
            case ["experiment", job_id]:
                run_experiment(load_job(workspace.store, job_id), workspace)
            case _:
                raise typer.BadParameter(f"{job!r} names no kind of job")

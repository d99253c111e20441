"""The tasks of the `compare` DAG."""

from airflow.sdk import get_current_context, task

from torchhound.embedded.names import BUILD_POOL, DEVICE_POOL
from torchhound_airflow.logs import log_report
from torchhound_airflow.runner import run_job


# What fails here is nearly always a mistake in the form, which its author is waiting to hear of.
@task(pool=BUILD_POOL, retries=0)
def resolve_builds() -> str:
    from torchhound.comparison import plan_comparison
    from torchhound.measure.experiment import mirror_builds
    from torchhound.workspace import Workspace

    context, workspace = get_current_context(), Workspace()
    form = context["params"]
    job = plan_comparison(
        workspace,
        context["run_id"],
        form["control"],
        form["treatment"],
        suite=form["suite"],
        keyword=form["keyword"] or "",
        device=form["device"],
        requirements=form["requirements"] or (),
    )
    mirror_builds(workspace, job.control, job.treatment)
    return job.id


@task(pool=DEVICE_POOL)
def measure(experiment: str) -> None:
    run_job(f"experiment/{experiment}")


@task(retries=0)
def report(experiment: str) -> None:
    from torchhound.comparison import judge_comparison
    from torchhound.measure.jobs import load_job
    from torchhound.report.comparison import comparison_text
    from torchhound.workspace import Workspace

    store = Workspace().store
    log_report(comparison_text(judge_comparison(store, load_job(store, experiment))))

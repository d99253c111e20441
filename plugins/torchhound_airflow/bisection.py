"""The tasks of the `bisection` DAG."""

from airflow.sdk import get_current_context, task

from torchhound.embedded.names import DEVICE_POOL
from torchhound_airflow.logs import log_report
from torchhound_airflow.runner import run_job
from torchhound_airflow.triggers import Trigger, bisection_round


def _bisection() -> str:
    return str(get_current_context()["params"]["bisection"])


@task
def plan() -> list[dict[str, str]]:
    from torchhound.bisection.rounds import next_builds
    from torchhound.workspace import Workspace

    return [
        {"job": job, "label": job.rpartition("/")[2][:12]} for job in next_builds(Workspace(), _bisection())
    ]


# A round with nothing to compile skips `build`.
@task(pool=DEVICE_POOL, trigger_rule="none_failed")
def measure() -> None:
    from torchhound.bisection.rounds import measure_job

    run_job(measure_job(_bisection()))


@task
def report() -> list[Trigger]:
    """Report the result, or return the next round."""
    from torchhound.bisection.state import read_result
    from torchhound.report.bisection import bisection_text
    from torchhound.workspace import Workspace

    if result := read_result(Workspace().store, _bisection()):
        log_report(bisection_text(result))
        return []
    params = get_current_context()["params"]
    return [bisection_round(_bisection(), params["attempt"], params["round"] + 1)]

"""The tasks of the `bisection` DAG."""

from typing import TYPE_CHECKING

from airflow.sdk import get_current_context, task

from torchhound.cluster.orders import Order
from torchhound_airflow.logs import log_report
from torchhound_airflow.notices import publish_news
from torchhound_airflow.triggers import Trigger, bisection_round

if TYPE_CHECKING:
    from torchhound.workspace import Workspace


def _bisection() -> str:
    return str(get_current_context()["params"]["bisection"])


def _target(workspace: "Workspace") -> str:
    from torchhound.bisection.rounds import target_of

    return target_of(workspace, _bisection())


@task
def plan() -> list[Order]:
    from torchhound.bisection.rounds import next_builds
    from torchhound.workspace import Workspace

    jobs = next_builds(Workspace(), _bisection())
    return [{"job": job, "label": job.rpartition("/")[2][:12], "target": None} for job in jobs]


# A round with nothing to compile skips `build`.
@task(trigger_rule="none_failed")
def plan_measuring() -> list[Order]:
    from torchhound.bisection.rounds import measure_job
    from torchhound.workspace import Workspace

    target = _target(Workspace())
    return [{"job": measure_job(_bisection()), "label": f"on {target}", "target": target}]


@task(trigger_rule="none_failed")
def report() -> list[Trigger]:
    """Report the result, or return the next round."""
    from torchhound.bisection.state import read_result
    from torchhound.report.bisection import bisection_text
    from torchhound.workspace import Workspace

    workspace = Workspace()
    if result := read_result(workspace.store, _bisection()):
        log_report(bisection_text(result))
        publish_news(_target(workspace))
        return []
    params = get_current_context()["params"]
    return [bisection_round(_bisection(), params["attempt"], params["round"] + 1)]

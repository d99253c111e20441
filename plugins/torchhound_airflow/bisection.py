"""The tasks of the `bisection` DAG."""

from airflow.sdk import get_current_context, task

from torchhound.cluster.orders import Order
from torchhound_airflow.logs import log_report
from torchhound_airflow.notices import publish_news
from torchhound_airflow.triggers import Trigger, bisection_round


def _bisection() -> str:
    return str(get_current_context()["params"]["bisection"])


@task
def plan() -> list[Order]:
    from torchhound.bisection.rounds import next_builds
    from torchhound.workspace import Workspace

    jobs = next_builds(Workspace(), _bisection())
    return [{"job": job, "label": job.rpartition("/")[2][:12], "target": None} for job in jobs]


# A round with nothing to compile skips `build`.
@task(trigger_rule="none_failed")
def plan_measuring() -> list[Order]:
    from torchhound.bisection.rounds import measuring_order
    from torchhound.workspace import Workspace

    return [measuring_order(Workspace(), _bisection())]


@task(trigger_rule="none_failed")
def report() -> list[Trigger]:
    """Report the result, or return the next round."""
    from torchhound.bisection.rounds import measuring_order
    from torchhound.bisection.state import read_result
    from torchhound.report.bisection import bisection_text
    from torchhound.workspace import Workspace

    workspace = Workspace()
    if result := read_result(workspace.store, _bisection()):
        log_report(bisection_text(result))
        publish_news(str(measuring_order(workspace, _bisection())["target"]))
        return []
    params = get_current_context()["params"]
    return [bisection_round(_bisection(), params["attempt"], params["round"] + 1)]

"""The order for the pod that measures a round of a bisection."""

from torchhound.bisection.state import read_request
from torchhound.builds.workspace import Workspace
from torchhound.cluster.orders import Order
from torchhound.records.jobs import Job


def measuring_order(workspace: Workspace, bisection_id: str) -> Order:
    """The round runs on its incident's target, and avoids the same nodes as the night did."""
    workload = read_request(workspace.store, bisection_id).workload
    target, avoid = (workload.target, workload.avoid) if isinstance(workload, Job) else ("on-demand", ())
    workspace.settings.target(target)
    return Order(job=f"bisection/{bisection_id}", label=f"on {target}", target=target, avoid=list(avoid))

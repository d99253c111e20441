"""An order tells a process or a pod which job to run. It is passed in XCom, so it holds only names."""

from typing import TYPE_CHECKING, NotRequired, TypedDict

if TYPE_CHECKING:
    from torchhound.records.jobs import Job
    from torchhound.settings.model import Settings


class Order(TypedDict):
    job: str
    """The argument of `torchhound run-job`."""
    label: str
    target: str | None
    """The target whose device it needs. None for a job that only builds."""
    without_gpu: NotRequired[bool]
    """It measures on the CPU although its target has GPUs, so it runs on the builders' nodes."""
    avoid: NotRequired[list[str]]
    """Nodes that it must not run on."""
    pull_request: NotRequired[int | None]
    """The pull request whose code it runs, which is not trusted."""
    commit: NotRequired[str]
    """The commit of the pull request that is measured."""
    isolated: NotRequired[str]
    """For untrusted code: the name of its separate store."""


def is_trusted(order: Order) -> bool:
    return not (order.get("pull_request") or order.get("isolated"))


def request_of(order: Order) -> str:
    """The id of the stored request, for a job of `compare` or `check_fix`."""
    return order["job"].partition("/")[2]


def store_of(order: Order, settings: "Settings") -> str:
    if is_trusted(order):
        return settings.store_location
    return settings.isolated_store(order.get("isolated") or f"pull-{order['pull_request']}")


def experiment_order(job: "Job") -> Order:
    return {
        "job": f"experiment/{job.id}",
        "label": f"{job.role} against {job.control.name}, {job.shard + 1}/{job.shards}",
        "target": job.target,
        "avoid": list(job.avoid),
    }

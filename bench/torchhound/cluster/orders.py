"""What a task asks a runner to do. It travels in XCom, so it holds names and no data."""

from typing import TYPE_CHECKING, NotRequired, TypedDict

if TYPE_CHECKING:
    from torchhound.measure.jobs import Job


class Order(TypedDict):
    job: str
    """The argument of `torchhound run-job`."""
    label: str
    target: str | None
    """The target whose device it needs. None for a job that only builds."""
    avoid: NotRequired[list[str]]
    """Nodes that it must not run on."""
    pull_request: NotRequired[int | None]
    """The pull request whose code it runs, which is not trusted."""


def experiment_order(job: "Job") -> Order:
    return {
        "job": f"experiment/{job.id}",
        "label": f"{job.role} against {job.control.name}, {job.shard + 1}/{job.shards}",
        "target": job.target,
        "avoid": list(job.avoid),
    }

"""The settings of pods: `[kubernetes]`, and `pod` in a target."""

import os
from typing import Annotated, Any

from pydantic import Field, StringConstraints

from torchhound.base.models import Model

ResourceAmount = Annotated[str, StringConstraints(pattern=r"^\d+(\.\d+)?([KMGT]i|[kMGT])?$")]


class Placement(Model):
    cpu: int = Field(8, ge=1, description="Whole cores, which a static CPU manager keeps for the pod alone.")
    memory: ResourceAmount = Field("32Gi", description="Memory for both arms together.")
    node_selector: dict[str, str] = Field({}, description="Labels that the node must have.")
    tolerations: tuple[dict[str, Any], ...] = Field((), description="As in a pod's spec.")
    hours: float = Field(8, gt=0, description="The pod's deadline. A retry goes on from what is stored.")
    image: str | None = Field(None, description="In place of `kubernetes.image`.")


class BenchmarkPod(Placement):
    gpus: int | None = Field(None, ge=0, description="`nvidia.com/gpu`. By default 1 for CUDA, else none.")
    shared_memory: ResourceAmount = Field(
        "8Gi", description="The size of `/dev/shm`, for data loaders and NCCL."
    )


class BuildPod(Placement):
    cpu: int = Field(16, ge=1, description="Whole cores. The recipe gets the number as `MAX_JOBS`.")
    memory: ResourceAmount = Field("64Gi", description="Memory for compiling.")
    image: str | None = Field("torchhound-builder:0.1.0", description="An image with the compilers.")


class Access(Model):
    """What a pod can reach."""

    service_account: str = Field("torchhound-job", description="The pods' service account.")
    secret: str | None = Field(None, description="A Secret whose keys become the pods' variables.")
    template: str | None = Field(None, description="A YAML file with a pod, which is merged over ours.")


class PullRequests(Access):
    store: str | None = Field(None, description="Another bucket. Without it, no untrusted code runs.")
    service_account: str = Field("torchhound-pull-request", description="One that reaches only that store.")


class Kubernetes(Access):
    connection: str | None = Field(None, description="An Airflow connection, for another cluster.")
    namespace: str = Field("torchhound-jobs", description="Where the pods run.")
    image: str = Field("torchhound-runner:0.1.0", description="The image of benchmark pods.")
    variables: dict[str, str] = Field({}, description="Variables for all pods. Secrets are left out.")
    cache_volume: dict[str, Any] = Field({}, description="A volume's source, to keep caches between pods.")
    schedule_minutes: float = Field(360, gt=0, description="How long a pod may wait for a node.")
    start_minutes: float = Field(20, gt=0, description="How long it may then take to pull and start.")
    builder: BuildPod = BuildPod()
    pull_requests: PullRequests = PullRequests()

    @property
    def in_cluster(self) -> bool:
        """Whether to use the service account of the pod that we run in, rather than a kubeconfig."""
        return (
            not self.connection and "KUBERNETES_SERVICE_HOST" in os.environ and "KUBECONFIG" not in os.environ
        )

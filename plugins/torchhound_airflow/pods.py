"""Runs a job in a pod, and waits for it in the triggerer."""

import asyncio
from collections.abc import AsyncIterator
from http import HTTPStatus
from typing import Any, NoReturn

from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator
from airflow.providers.cncf.kubernetes.triggers.pod import ContainerState, KubernetesPodTrigger
from airflow.providers.cncf.kubernetes.utils.pod_manager import PodNotFoundException
from airflow.sdk.exceptions import AirflowException
from airflow.triggers.base import TriggerEvent
from kubernetes.client import ApiException

from torchhound.base.errors import InputError, TorchhoundError
from torchhound.cluster.causes import bad_input_in, cause_of
from torchhound.cluster.manifest import CONTAINER, Manifest, longest_wait, pod_manifest
from torchhound.cluster.markers import RELEASE, marker_pod
from torchhound.cluster.orders import Order, is_trusted
from torchhound.settings.loading import load_settings
from torchhound_airflow.reasons import logging_reason

_LOG_SECONDS = 30
_EXIT_SECONDS = 10


class PodTrigger(KubernetesPodTrigger):
    """Waits for the process that deferred to exit. Airflow fails a task that resumes before then."""

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return f"{__name__}.{type(self).__name__}", super().serialize()[1]

    async def run(self) -> AsyncIterator[TriggerEvent]:
        await asyncio.sleep(_EXIT_SECONDS)
        async for event in super().run():
            yield event

    async def _wait_for_pod_start(self) -> ContainerState:
        """A marker that stayed until the job's end would keep an autoscaler from removing its idle node."""
        state = await super()._wait_for_pod_start()
        for name in self.trigger_kwargs.get("markers", ()):
            await self.hook.delete_pod(name, self.pod_namespace)
        return state


class PodOperator(KubernetesPodOperator):
    def __init__(self, *, order: Order, **arguments: Any) -> None:
        settings = load_settings()
        cluster = settings.kubernetes
        super().__init__(
            kubernetes_conn_id=cluster.connection,
            in_cluster=cluster.in_cluster or None,  # unlike a task, the triggerer does not detect it
            deferrable=True,
            schedule_timeout_seconds=round(cluster.schedule_minutes * 60),
            startup_timeout_seconds=round(cluster.start_minutes * 60),
            startup_check_interval_seconds=2,
            logging_interval=_LOG_SECONDS,
            termination_message_policy="FallbackToLogsOnError",
            log_pod_spec_on_failure=False,
            **arguments,
        )
        self.order = order
        self.execution_timeout = longest_wait(settings, order)

    def execute(self, context: Any) -> None:
        with logging_reason():
            # Set here, after Airflow has rendered its templates, so that it renders no setting as a template.
            self.pod_template_dict = pod = pod_manifest(load_settings(), self.order)
            if not is_trusted(self.order):
                pod["metadata"].setdefault("ownerReferences", [self._owner(pod)])
            super().execute(context)

    def resume_execution(self, next_method: str, next_kwargs: dict[str, Any] | None, context: Any) -> Any:
        with logging_reason():
            return super().resume_execution(next_method, next_kwargs, context)

    def get_or_create_pod(self, pod_request_obj: Any, context: Any) -> Any:
        pod: Any = super().get_or_create_pod(pod_request_obj, context)
        if nodes := self.order.get("avoid"):
            markers = place_markers(self.client, pod.metadata.name, pod.metadata.namespace, nodes)
            self.trigger_kwargs = {"markers": markers}
        return pod

    def _owner(self, pod: Manifest) -> dict[str, str]:
        """EKS supports network policies only on pods with an owner. The service account outlasts them."""
        name = pod["spec"]["serviceAccountName"]
        account: Any = self.client.read_namespaced_service_account(name, pod["metadata"]["namespace"])
        return {"apiVersion": "v1", "kind": "ServiceAccount", "name": name, "uid": account.metadata.uid}

    def defer(self, *, trigger: Any, **arguments: Any) -> NoReturn:
        super().defer(trigger=PodTrigger(**trigger.serialize()[1]), **arguments)

    def trigger_reentry(self, context: Any, event: dict[str, Any]) -> None:
        """The provider deletes the pod however it ended. This adds the cause to the error."""
        try:
            super().trigger_reentry(context, event)
        except (AirflowException, PodNotFoundException) as error:
            raise self._failure(event["name"]) from error

    def _failure(self, name: str) -> TorchhoundError:
        if self.pod is None:
            return TorchhoundError(f"The pod {name} did not finish. It was evicted or deleted.")
        status = self.client.api_client.sanitize_for_serialization(self.pod)["status"]
        if mistake := bad_input_in(status):
            return InputError(mistake)
        return TorchhoundError(f"The pod {name} did not finish. {cause_of(status)}")


def place_markers(client: Any, name: str, namespace: str, nodes: list[str]) -> list[str]:
    """Mark the nodes that a new pod must avoid, then let it be scheduled. Returns the markers' names."""
    pod = client.api_client.sanitize_for_serialization(client.read_namespaced_pod(name, namespace))
    markers = [marker_pod(pod, CONTAINER, node) for node in nodes]
    for marker in markers:
        try:
            client.create_namespaced_pod(namespace, marker)
        except ApiException as error:
            if error.status != HTTPStatus.CONFLICT:  # an earlier try of the task has created it
                client.delete_namespaced_pod(name, namespace)  # it would wait for ever, and use up a quota
                raise
    client.patch_namespaced_pod(name, namespace, RELEASE)
    return [marker["metadata"]["name"] for marker in markers]

"""The operator's requests for a pod that avoids nodes. test_production.py tries them on a cluster."""

import asyncio
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest

from torchhound.cluster.markers import RELEASE
from torchhound.measure.machine import NODE_VARIABLE


@pytest.fixture
def api():
    """Kubernetes' real client, on a server that only keeps pods."""
    from kubernetes import client

    pods, patches = {}, []
    api = SimpleNamespace(pods=pods, patches=patches, is_refusing=False)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            pod = self.body()
            if api.is_refusing:
                return self.answer(403, {})
            pod["metadata"]["uid"] = name = pod["metadata"]["name"]
            return self.answer(409 if name in pods else 201, pods.setdefault(name, pod))

        def do_GET(self):
            self.answer(200, pods[self.path.rpartition("/")[2]])

        def do_DELETE(self):
            self.answer(200, pods.pop(self.path.rpartition("/")[2]))

        def do_PATCH(self):
            patches.append((self.headers["Content-Type"], self.body(), len(pods)))
            self.do_GET()

        def body(self):
            return json.loads(self.rfile.read(int(self.headers["Content-Length"])))

        def answer(self, status, pod):
            self.send_response_only(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(pod).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        configuration = client.Configuration(host=f"http://127.0.0.1:{server.server_port}")
        configuration.proxy = None
        api.client = client.CoreV1Api(client.ApiClient(configuration))
        yield api
        server.shutdown()


@pytest.mark.full  # importing the operator takes seconds
def test_a_pod_waits_for_its_markers_and_they_go_when_it_starts(api, monkeypatch):
    from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator
    from airflow.providers.cncf.kubernetes.triggers.pod import KubernetesPodTrigger
    from airflow.sdk.exceptions import TaskDeferred
    from kubernetes.client import ApiException

    from torchhound_airflow.pods import PodOperator, PodTrigger, place_markers

    monkeypatch.setattr(KubernetesPodOperator, "execute", lambda *_: None)
    monkeypatch.setattr(KubernetesPodTrigger, "_wait_for_pod_start", AsyncMock())
    monkeypatch.delenv("KUBECONFIG", raising=False)
    nodes = ["one", "two"]
    order = {"job": "", "label": "", "target": "cpu", "avoid": nodes}
    operator = PodOperator(task_id="measure", order=order, durable=False)
    operator.client = api.client
    operator.execute({})

    operator.pod = operator.get_or_create_pod(operator.build_pod_request_obj(dry_run=True), {})

    (name, pod), *markers = api.pods.items()
    assert [gate["name"] for gate in pod["spec"]["schedulingGates"]] == ["torchhound/markers"]
    assert api.patches == [("application/strategic-merge-patch+json", RELEASE, 3)]
    assert "nodeAffinity" not in pod["spec"]["affinity"]  # Karpenter would ignore the pod
    (rule,) = pod["spec"]["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
    (selector,) = rule["labelSelector"]["matchExpressions"]
    assert [marker["metadata"]["labels"][selector["key"]] for _, marker in markers] == selector["values"]
    assert [marker["spec"]["nodeName"] for _, marker in markers] == nodes
    assert {marker["metadata"]["ownerReferences"][0]["uid"] for _, marker in markers} == {name}
    assert {"--not-on=one", "--not-on=two"} <= set(pod["spec"]["containers"][0]["args"])
    assert place_markers(api.client, name, "torchhound-jobs", nodes) == list(dict(markers))  # a retry

    with pytest.raises(TaskDeferred) as deferred:
        operator.invoke_defer_method()
    trigger = PodTrigger(**deferred.value.trigger.serialize()[1])
    trigger.hook = AsyncMock()
    asyncio.run(trigger._wait_for_pod_start_within_deadline())
    assert [call.args[0] for call in trigger.hook.delete_pod.await_args_list] == list(dict(markers))

    api.is_refusing = True
    with pytest.raises(ApiException):
        place_markers(api.client, name, "torchhound-jobs", ["three"])
    assert name not in api.pods


def test_a_job_that_lands_on_an_avoided_node_fails(cli, monkeypatch):
    monkeypatch.setenv(NODE_VARIABLE, "one")

    done = cli("run-job", "experiment/1", "--not-on=two", "--not-on=one")

    assert (done.returncode, "must not run on one" in done.stderr) == (2, True)

"""The DAGs in pods. The tests share one Airflow, so each publishes nights in a month of its own."""

import datetime as dt
import json
import queue
import sys
import threading
import time

import boto3
import pandas as pd
import pytest
from botocore.exceptions import ClientError
from pyarrow.fs import S3FileSystem

from tests import programs, projects, toy
from tests.cluster.admin import NAMESPACE
from tests.dags.site import states
from torchhound.base.names import BISECTION, COMPARE, NIGHTLY
from torchhound.bisection.state import read_result
from torchhound.cluster.causes import cause_of
from torchhound.cluster.manifest import GPU, pod_manifest
from torchhound.store.verdicts import read_verdicts

pytestmark = [pytest.mark.full, pytest.mark.cluster]

INIT = "toy/__init__.py"
OUTAGE_SECONDS = 60
ASK_THE_GATE = (
    "import os, urllib.request\ndef ask(): return urllib.request.urlopen(os.environ['GATE']).read()\n"
)
# `early` is decided after three pairs, and `late` after four.
HELD_SUITE = f"""{ASK_THE_GATE}
import toy

def bench_early():
    if not hasattr(toy, "NEW"):
        raise NotImplementedError
    return toy.rest

def bench_late():
    toy.NEW
    if ask() == b"kill":
        os.kill(-1, 9)  # every process of the container
    return toy.rest
"""


def component(pod):
    return pod["metadata"]["labels"]["app.kubernetes.io/component"]


def resources(pod):
    return pod["spec"]["containers"][0]["resources"]


def assert_no_pod_is_left(site):
    assert [pod for pod in site.cluster.pods() if "deletionTimestamp" not in pod["metadata"]] == []


def test_two_targets_share_one_gpu_and_a_signal_is_bisected_in_pods(site):
    site.history.commit(projects.buildable())
    good = site.history.commit()
    site.history.commit()
    planted = site.history.commit({"generate.py": "", INIT: toy.source(work=5)})  # which must be compiled
    bad = site.history.commit()
    (site.folder / "suite.py").write_text(f"{ASK_THE_GATE}ask()\n{toy.SUITE}")
    released = threading.Event()
    site.gate.answer = lambda: str(released.wait())

    _, earlier = site.start(NIGHTLY, night=site.publish(1, good, bad))
    site.server.wait_until(
        lambda: any(f"Insufficient {GPU}" in cause_of(pod["status"]) for pod in site.cluster.seen)
    )
    released.set()
    runs = site.settle(earlier)

    assert set(states(runs)) == {(NIGHTLY, "success"), (BISECTION, "success")}
    first, second = sorted(site.incidents(month=1), key=lambda incident: incident.target)
    store = site.workspace.store
    assert [culprit.commits for culprit in read_result(store, first.id).culprits] == [(planted,)]
    assert read_result(store, second.id) is None  # it is on probation
    site.mail("is worse on first", "work")
    site.mail("is bisected: found", planted[:12])
    assert not [mail for mail in site.mails if "on second" in mail]

    access, secret = programs.ROOT_KEYS
    endpoint = f"http://{site.networks['s3'].address}"
    s3 = S3FileSystem(access_key=access, secret_key=secret, region="us-east-1", endpoint_override=endpoint)
    samples = pd.read_parquet("nights/perf/samples", filesystem=s3)
    assert set(samples.query("role == 'night'")["target"]) == {"first", "second"}
    assert set(samples["host"]) == {
        pod["spec"]["nodeName"] for pod in site.cluster.seen if "nodeName" in pod["spec"]
    }

    assert {(component(pod), resources(pod)["requests"].get(GPU)) for pod in site.cluster.seen} == {
        ("benchmark", "1"),
        ("build", None),
    }
    assert {pod["status"]["qosClass"] for pod in site.cluster.seen} == {"Guaranteed"}
    running = set()
    for pod in filter(lambda pod: component(pod) == "benchmark", site.cluster.seen):
        (running.add if pod["status"]["phase"] == "Running" else running.discard)(pod["metadata"]["name"])
        assert len(running) <= 1
    assert_no_pod_is_left(site)


def test_lost_pods_and_an_s3_outage_lose_no_result_and_raise_no_signal(site):
    old = site.history.commit({INIT: toy.source()})
    new = site.history.commit({INIT: f"{toy.source()}NEW = True\n"})
    (site.folder / "suite.py").write_text(HELD_SUITE)
    store, api, waiting = site.workspace.store, site.server.api, queue.Queue()
    samples = "samples/target=first/date=2025-02-02/"

    def hold_once_a_case_is_stored():
        if not store.keys(samples):
            return ""
        waiting.put(answer := queue.Queue())
        return answer.get()

    def held_pod():
        answer = waiting.get(timeout=600)
        (pod,) = (pod for pod in site.cluster.pods() if "deletionTimestamp" not in pod["metadata"])
        return pod["metadata"]["name"], answer

    site.gate.answer = hold_once_a_case_is_stored
    run, earlier = site.start(NIGHTLY, night=site.publish(2, old, new), target="first", as_backfill=True)

    site.cluster.evict(held_pod()[0])
    finished = {key: store.read(key) for key in store.keys(samples)}
    site.cluster.kubectl("delete", "pod", held_pod()[0], "--wait=false")
    assert states(site.settle(earlier)) == [(NIGHTLY, "failed")]
    assert_no_pod_is_left(site)
    api.call("POST", f"{run.path}/clear", json={"dry_run": False, "only_failed": True})
    site.mail("A run of nightly failed", "first.measure")

    held_pod()[1].put("kill")

    # In the last try, the pod loses S3 for a minute, and meanwhile the scheduler is killed.
    pod, answer = held_pod()
    site.gate.answer = lambda: ""
    site.networks["s3"].is_down = True
    try:
        answer.put("")
        site.server.wait_until(lambda: "is unavailable" in site.cluster.kubectl("logs", pod))
        end = time.monotonic() + OUTAGE_SECONDS
        site.server.wait_until(lambda: site.task(run, "first.measure")["state"] == "deferred")
        site.server.launch("scheduler")
        time.sleep(max(end - time.monotonic(), 0))
        assert store.keys(samples) == list(finished)
    finally:
        site.networks["s3"].is_down = False

    assert states(site.settle(earlier)) == [(NIGHTLY, "success")]
    logs = [site.log(run, "first.measure", try_number=number) for number in range(1, 5)]
    assert "evict" in logs[0].lower()
    assert "deleted" in logs[1]
    assert "Killed by signal 9" in logs[2]
    assert "Pair 1: 1 of 1 cases" in logs[3]
    assert "The store s3://nights/perf is unavailable" in logs[3]
    assert "Installing" not in logs[3]  # the cache has outlived three pods
    assert site.task(run, "first.measure")["try_number"] == 4
    assert (len(finished), len(store.keys(samples))) == (1, 2)
    assert all(store.read(key) == content for key, content in finished.items())
    rows = read_verdicts(store, "first", *[dt.date(2025, 2, 2)] * 2)
    assert sorted((row.verdict.case, row.verdict.verdict) for row in rows) == [
        ("early", "added"),
        ("late", "fixed"),
    ]
    assert site.incidents(month=2) == []
    assert_no_pod_is_left(site)


def test_a_pod_that_cannot_be_scheduled_or_cannot_pull_fails_with_its_cause(site):
    head = site.history.commit()
    with site.settings(
        (" } # first", ', node_selector = { rack = "none" } }'),
        (" } # second", ', image = "localhost:1/missing:1" }'),
        ("[kubernetes]", "[kubernetes]\nschedule_minutes = 0.1"),
    ):
        (run,) = site.run(NIGHTLY, night=site.publish(3, head, head), as_backfill=True)

    assert run.state == "failed"
    site.mail(run.id, "first.measure", "Unschedulable", "node affinity/selector")
    site.mail(run.id, "second.measure", "Pull", "missing:1")
    assert site.incidents(month=3) == []
    assert_no_pod_is_left(site)


def test_an_index_outage_fails_a_past_night_and_makes_tonight_late(site):
    site.networks["index"].is_down = True
    try:
        waiting, _ = site.start(NIGHTLY, night="2999-01-01", target="first")
        (past,) = site.run(NIGHTLY, night="2025-04-02", target="first", as_backfill=True)
        site.mail("A night is late", waiting.id)
    finally:
        site.networks["index"].is_down = False

    assert past.state == "failed"
    site.mail(past.id, "first.wait_for_wheel", site.networks["index"].address)
    assert "Still waiting for the wheel" in site.log(waiting, "first.wait_for_wheel")
    site.server.api.call("PATCH", waiting.path, json={"state": "failed"})


def without_pages(store):
    """The store's keys, apart from what Airflow's own tasks write for a comparison's page."""
    return [key for key in store.keys("") if not key.startswith(("comparisons/", "catalog/comparisons/"))]


def test_a_pull_request_runs_apart_and_its_memory_hog_is_broken(site):
    base = site.history.commit(projects.buildable() | {INIT: toy.source()})
    hog = "blocks = []\nwhile True:\n    blocks.append(b'x' * (8 << 20))\n    time.sleep(0.01)"
    head = site.history.commit({INIT: toy.source(body=hog)})
    site.history.git("update-ref", "refs/pull/7/head", head)
    site.history.git("reset", "--quiet", "--hard", base)
    (site.folder / "suite.py").write_text(toy.SUITE)
    trusted, before = without_pages(site.workspace.store), len(site.cluster.seen)

    (run,) = site.run(COMPARE, control=f"git:{site.workspace.settings.repo}@{base}", pull_request=7)

    assert run.state == "success", site.server.api.failure(run)
    assert "1 signal: 1 broken" in site.log(run, "report")
    assert "The pod is out of memory" in site.log(run, "measure_first")
    assert without_pages(site.workspace.store) == trusted
    pods = [
        pod["spec"] for pod in site.cluster.seen[before:] if pod["metadata"]["labels"]["dag_id"] == COMPARE
    ]
    assert {pod["serviceAccountName"] for pod in pods} == {"torchhound-pull-request"}
    assert {pod["containers"][0]["envFrom"][0]["secretRef"]["name"] for pod in pods} == {"pull-request"}
    assert all("emptyDir" in volume for pod in pods for volume in pod["volumes"])


def test_a_pull_requests_head_that_is_named_as_a_git_build_runs_apart_too(site):
    base = site.history.commit(projects.buildable() | {INIT: toy.source()})
    site.history.git("update-ref", "refs/pull/8/head", site.history.commit())
    site.history.git("reset", "--quiet", "--hard", base)
    (site.folder / "suite.py").write_text(toy.SUITE)
    trusted, before = without_pages(site.workspace.store), len(site.cluster.seen)
    repo = f"git:{site.workspace.settings.repo}"

    (run,) = site.run(COMPARE, control=f"{repo}@{base}", treatment=f"{repo}@refs/pull/8/head", keyword="rest")

    assert run.state == "success", site.server.api.failure(run)
    assert "is on no branch or tag" in site.log(run, "plan")
    assert without_pages(site.workspace.store) == trusted
    pods = [pod for pod in site.cluster.seen[before:] if pod["metadata"]["labels"]["dag_id"] == COMPARE]
    assert {pod["spec"]["serviceAccountName"] for pod in pods} == {"torchhound-pull-request"}


@pytest.mark.parametrize(
    ("user", "action", "bucket", "key"),
    [
        ("pull-request", "get_object", "nights", "perf/anything"),
        ("pull-request", "put_object", "nights", "perf/wheels/anything"),
        ("job", "put_object", "nights", "perf/incidents/anything"),
        ("job", "delete_object", "nights", "perf/wheels/anything"),
        ("job", "delete_object", "nights", "perf/bisections/anything/result.json"),
        ("job", "get_object", "pulls", "anything"),
        ("airflow", "delete_object", "nights", "perf/samples/anything"),
    ],
)
def test_the_bucket_policies_refuse(site, user, action, bucket, key):
    keys = {name.lower(): value for name, value in site.keys[user].items()}
    client = boto3.Session(**keys).client("s3", endpoint_url=f"http://{site.networks['s3'].address}")
    with pytest.raises(ClientError, match="AccessDenied"):
        getattr(client, action)(Bucket=bucket, Key=key)


def test_a_node_to_avoid_gets_no_pod_until_its_marker_is_gone(site):
    from kubernetes import client, config

    from torchhound_airflow.pods import place_markers

    kubectl = site.cluster.kubectl
    nodes = kubectl("get", "nodes", "--output", "jsonpath={.items[*].metadata.name}").split()
    nodes.append("a-node-that-has-left")
    pod = pod_manifest(site.workspace.settings, {"job": "", "label": "", "target": "first", "avoid": nodes})
    pod["metadata"]["name"] = "avoiding"
    as_airflow = client.CoreV1Api(config.new_client_from_config(str(site.folder / "kubeconfig")))
    kubectl("create", "--validate=strict", "-f-", text=json.dumps(pod))

    for _try in range(2):  # as a task's retry does
        *markers, _ = place_markers(as_airflow, "avoiding", NAMESPACE, nodes)

    kubectl("wait", "pod", *markers, "--for=condition=Ready", "--timeout=120s")
    reason = '--for=jsonpath={.status.conditions[?(@.type=="PodScheduled")].reason}=Unschedulable'
    kubectl("wait", "pod/avoiding", reason, "--timeout=120s")
    status = json.loads(kubectl("get", "pod/avoiding", "--output", "json"))["status"]
    assert "anti-affinity" in cause_of(status)

    kubectl("delete", "pod", *markers)

    kubectl("wait", "pod/avoiding", "--for=jsonpath={.status.phase}=Failed", "--timeout=120s")
    assert "This job must not run on" in kubectl("logs", "avoiding")
    kubectl("delete", "pod", "avoiding")
    site.server.wait_until(lambda: all("deletionTimestamp" in pod["metadata"] for pod in site.cluster.pods()))


def test_doctor_checks_the_cluster_and_the_pools(site):
    site.server.api.call(
        "PATCH", "/pools", json={"actions": [{"action": "delete", "entities": ["torchhound_builds"]}]}
    )
    with site.settings(("[kubernetes]", '[kubernetes]\nservice_account = "nobody"')):
        command = (sys.executable, "-m", "torchhound", "doctor")
        said = site.command(*command, AIRFLOW__DATABASE__SQL_ALCHEMY_CONN=site.database).stdout
    site.server.api.set_pool("torchhound_builds", 2)

    problems = [line for line in said.splitlines() if line.startswith("problem")]
    assert ['"nobody" not found' in line for line in problems] == [True, True, True, False], said
    assert "torchhound_builds is missing" in problems[-1]
    assert "The pod for a pull request passes a dry run" in said
    assert not [secret for secret in site.secrets if secret in said]


def test_no_secret_is_in_a_log_the_database_a_pod_or_the_store(site):
    if not site.cluster.seen:
        pytest.skip("it searches what the tests before it left")
    store, home = site.workspace.store, site.workspace.settings.root
    dump = site.command(programs.postgres_program("pg_dump"), site.database).stdout
    places = {
        **{str(path): path.read_bytes() for path in (home / "airflow").rglob("*.log")},
        **{key: store.read(key) for key in store.keys("")},
        "database": dump.encode(),
        "pods": json.dumps(site.cluster.seen).encode(),
        "mails": "".join(site.mails).encode(),
    }

    assert "experiment/" in dump  # the XComs are in it
    assert [
        name for name, content in places.items() for secret in site.secrets if secret.encode() in content
    ] == []

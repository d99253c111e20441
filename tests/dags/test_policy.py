"""Rules that hold for every DAG. They need no database and no scheduler."""

import asyncio
import datetime as dt
import subprocess
import sys
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.conftest import isolate
from torchhound.base import names
from torchhound.base.errors import InputError, TorchhoundError
from torchhound.cluster.pools import pools
from torchhound.settings.loading import load_settings

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    with pytest.MonkeyPatch.context() as monkeypatch:
        isolate(monkeypatch, tmp_path_factory.mktemp("dags"))
        monkeypatch.setenv(
            "TORCHHOUND_TARGETS", '{"cpu": {}, "h100": {"variant": "cu130", "device": "cuda"}}'
        )
        from airflow.dag_processing.dagbag import DagBag

        from torchhound_airflow.bundle import dags_folder

        assert dags_folder() == ROOT / "dags"
        return DagBag(dags_folder(), known_pools={"default_pool", names.DEVICE_POOL, names.BUILD_POOL})


def test_exactly_our_dags_load_and_name_only_pools_that_are_created(bag):
    assert bag.import_errors == {}
    assert set(bag.dags) == set(names.DAGS)
    assert not bag.dag_warnings


def test_every_dag_has_a_manual_and_starts_unpaused(bag):
    for dag in bag.dags.values():
        assert dag.doc_md.startswith("### ")
        assert dag.is_paused_upon_creation is False


def test_measuring_takes_the_device_and_is_retried(bag):
    measuring = [task for dag in bag.dags.values() for task in dag.tasks if task.task_id.endswith("measure")]
    assert len(measuring) == 5
    assert {(task.pool, task.retries) for task in measuring} == {(names.DEVICE_POOL, 2)}


def test_every_task_logs_its_reason_as_a_sentence(bag):
    functions = {getattr(task, "python_callable", None) for dag in bag.dags.values() for task in dag.tasks}
    assert [each.__name__ for each in functions if each and not hasattr(each, "__wrapped__")] == []


def test_no_task_is_retried_after_bad_input(bag):
    for task in (task for dag in bag.dags.values() for task in dag.tasks):
        errors = InputError(), TorchhoundError()
        assert [task.retry_policy.evaluate(each, 1, 3).action.value for each in errors] == ["fail", "default"]


def test_waiting_holds_no_slot_and_targets_do_not_wait_for_each_other(bag):
    nightly = bag.dags[names.NIGHTLY]
    assert nightly.get_task("cpu.wait_for_wheel").reschedule
    upstream = nightly.get_task("h100.judge").get_flat_relative_ids(upstream=True)
    assert upstream == {"h100.wait_for_wheel", "h100.plan", "h100.measure"}


def test_in_pods_each_target_measures_in_its_own_pool(tmp_path):
    (tmp_path / "torchhound.toml").write_text(
        'runner = "kubernetes"\nnotices.digest = "@daily"\nrepo = "repo"\n'
        'targets = { cpu = { branch = "main" }, h100 = { nodes = 2, device = "cuda" } }'
    )
    from airflow.dag_processing.dagbag import DagBag

    bag = DagBag(ROOT / "dags", known_pools={"default_pool", *pools(load_settings())})

    assert (bag.import_errors, bag.dag_warnings) == ({}, set())
    assert set(bag.dags) == {*names.DAGS, names.DIGEST}
    in_pods = {
        (task.task_id, task.pool.removeprefix("torchhound_"))
        for dag in bag.dags.values()
        for task in dag.tasks
        if task.task_type == "PodOperator"
    }
    assert in_pods == {
        *((task, "device_cpu") for task in ("cpu.measure", "measure_cpu")),
        *((task, "device_h100") for task in ("h100.measure", "h100.second_look", "measure_h100")),
        *((task, "builds") for task in ("build", "cpu.build", "prepare", "measure_without_gpu")),
    }
    assert "h100.second_look" in bag.dags[names.NIGHTLY].get_task("h100.judge").get_flat_relative_ids(
        upstream=True
    )


def test_a_pod_is_waited_for_from_inside_the_cluster_and_not_for_ever(monkeypatch):
    from torchhound_airflow.pods import PodOperator

    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.delenv("KUBECONFIG", raising=False)

    operator = PodOperator(task_id="measure", order={"job": "", "label": "", "target": "cpu"})

    assert operator.in_cluster is True
    assert operator.execution_timeout == dt.timedelta(hours=6 + 8, minutes=20)


def test_an_untrusted_pod_has_an_owner_and_a_name_that_no_trusted_pod_shares(monkeypatch):
    from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator
    from kubernetes.client import V1ObjectMeta, V1ServiceAccount

    from torchhound_airflow.pods import PodOperator

    monkeypatch.setenv("TORCHHOUND_RUNNER", "kubernetes")
    monkeypatch.setenv("TORCHHOUND_KUBERNETES__PULL_REQUESTS__STORE", "s3://pulls")
    monkeypatch.setattr(KubernetesPodOperator, "execute", lambda *_: None)
    accounts = {
        ("torchhound-pull-request", "torchhound-jobs"): V1ServiceAccount(metadata=V1ObjectMeta(uid="1"))
    }

    def metadata(**order):
        operator = PodOperator(task_id="prepare", order={"job": "", "label": "", "target": None, **order})
        operator.client = SimpleNamespace(read_namespaced_service_account=lambda *key: accounts[key])
        operator.execute({})
        return operator.build_pod_request_obj(dry_run=True).metadata

    trusted, untrusted = metadata(), metadata(pull_request=7)

    assert [each.name.rpartition("-")[0] for each in (trusted, untrusted)] == ["prepare", "untrusted"]
    assert [(each.kind, each.uid) for each in untrusted.owner_references] == [("ServiceAccount", "1")]


def test_an_executor_that_runs_no_callbacks_leaves_a_late_night_to_the_triggerer(monkeypatch):
    from airflow.sdk.definitions.callback import AsyncCallback, SyncCallback
    from airflow.triggers.callback import CallbackTrigger

    from torchhound_airflow import notices

    settings, sent = load_settings(values={"notices": {"notifiers": [{"notifier": "any.Notifier"}]}}), []
    assert isinstance(notices.lateness(settings).callback, SyncCallback)
    monkeypatch.setenv("AIRFLOW__CORE__EXECUTOR", "KubernetesExecutor,LocalExecutor")
    monkeypatch.setattr(notices, "notify", lambda subject, body: sent.append(subject))
    callback = notices.lateness(settings).callback
    run = {"run_type": "scheduled", "conf": None, "state": "running", "dag_run_id": "tonight"}

    async def miss_the_deadline():
        return [each async for each in CallbackTrigger(callback.path, {"context": {"dag_run": run}}).run()]

    asyncio.run(miss_the_deadline())

    assert isinstance(callback, AsyncCallback)
    assert sent == ["A night is late"]


def test_the_wheel_ships_the_dags_where_the_bundle_looks(tmp_path):
    build = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", tmp_path, ROOT]
    subprocess.run(build, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("torchhound-*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    script = "from torchhound_airflow.bundle import dags_folder; print(dags_folder())"
    said = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path / "site", capture_output=True, text=True
    )

    folder = Path(said.stdout.splitlines()[-1])
    assert folder == tmp_path / "site" / "torchhound_airflow" / "dags"
    assert {path.stem for path in folder.glob("*.py")} == {*names.DAGS, names.DIGEST}

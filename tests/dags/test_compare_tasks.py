"""What the tasks of `compare` report, without a scheduler."""

import json
from types import SimpleNamespace

import pytest

from tests import toy
from tests.notify.github import conftest
from tests.notify.github.server import TOKEN
from torchhound.base.errors import InputError, TorchhoundError
from torchhound.builds.workspace import Workspace
from torchhound.cluster import trust
from torchhound.cluster.manifest import GPU, pod_manifest
from torchhound.cluster.orders import request_of
from torchhound.comparisons.requests import ComparisonRequest, prepare, requested_job, save_request
from torchhound.measure.experiment import run_experiment
from torchhound.report.text import as_text
from torchhound.store import open_store
from torchhound.suites.shipping import pack_suite

github = conftest.github
APPROVED, PUSHED_LATER = "a" * 40, "b" * 40
EMPTY_FORM = dict.fromkeys(("pull_request", "commit", "target", "suite", "keyword", "device", "requirements"))
GPU_ONLY = '{"h100": {"device": "cuda", "pod": {"node_selector": {"gpu": "h100"}}}}'


def test_a_pull_requests_comment_and_the_log_name_a_failed_gate(github, suite, tmp_path, monkeypatch):
    from torchhound_airflow import compare

    limit = {"floor": 0.5, "tolerance": 1.0, "greatest_seconds": 0.00001}
    monkeypatch.setenv("TORCHHOUND_JUDGING__LIMITS", json.dumps([limit]))
    workspace, wheel = Workspace(), str(toy.make_wheel(tmp_path))
    selection = pack_suite(str(suite), "toy").model_copy(update={"keyword": "work"})
    request = ComparisonRequest(run="r", control=wheel, treatment=wheel, selection=selection)
    request_id = save_request(workspace.store, request)
    prepare(workspace, request_id)
    run_experiment(requested_job(workspace.store, request_id), workspace)
    context = {"params": EMPTY_FORM | {"pull_request": github.add_pull_request()}, "run_id": "r"}
    monkeypatch.setattr(compare, "get_current_context", lambda: context)
    monkeypatch.setattr(compare, "github_token", lambda: TOKEN)
    logged = []
    monkeypatch.setattr(compare, "log_report", logged.append)

    compare.report.function(
        [{"job": f"prepare/{request_id}", "label": "", "target": None, "commit": APPROVED}]
    )

    (comment,) = github.comments.values()
    for shown in (comment["body"], as_text(*logged)):
        assert "Speed stats: 1 gate failed" in shown
        assert "✘ ≤ 10 µs" in shown
    (status,) = github.statuses
    assert (status["sha"], status["state"], status["description"]) == (
        APPROVED,
        "failure",
        "A speed gate failed",
    )


@pytest.fixture
def plan(tmp_path, monkeypatch):
    """Runs `plan` on a form. Gives the stored request, and a context for the tasks after it."""
    from torchhound_airflow import compare

    monkeypatch.setenv("TORCHHOUND_RUNNER", "kubernetes")
    monkeypatch.setenv("TORCHHOUND_KUBERNETES__PULL_REQUESTS__STORE", "s3://pulls")
    monkeypatch.setattr(trust, "open_store", lambda name: open_store(name.replace("s3://", "")))
    monkeypatch.setattr(compare, "github_token", lambda: TOKEN)

    def run(**given):
        form = EMPTY_FORM | {"control": "nightly:latest", "treatment": "nightly:latest"} | given
        pushed = {}
        ti = SimpleNamespace(xcom_push=pushed.__setitem__, xcom_pull=lambda _, key, **__: pushed.get(key))
        context = {"params": form, "run_id": "manual:1", "ti": ti}
        monkeypatch.setattr(compare, "get_current_context", lambda: context)
        try:
            context["orders"] = compare.plan.function()
        except TorchhoundError:
            compare.mark_unfinished(context)
            raise
        (request,) = tmp_path.glob(f"**/requests/{request_of(context['orders'][0])}/request.json")
        return json.loads(request.read_text()), context

    return run


@pytest.mark.parametrize(
    ("repo", "commit", "fetched_from"),
    [
        ("https://example.invalid/upstream/torch", APPROVED, "https://example.invalid/acme/torch"),
        ("https://me:hunter2@example.invalid/Acme/torch.git", None, "https://example.invalid/Acme/torch.git"),
    ],
)
def test_a_pull_request_is_pinned_in_the_repository_that_gets_its_status(
    github, plan, monkeypatch, repo, commit, fetched_from
):
    from torchhound_airflow import compare

    monkeypatch.setenv("TORCHHOUND_REPO", repo)
    monkeypatch.setenv("TORCHHOUND_TARGETS", '{"h100": {"device": "cuda"}}')
    monkeypatch.setenv("AIRFLOW__API__BASE_URL", "https://airflow.invalid/")
    measured = commit or PUSHED_LATER
    number = github.add_pull_request(
        PUSHED_LATER, earlier=[*(f"{each:040}" for each in range(120)), APPROVED]
    )

    request, context = plan(pull_request=number, commit=commit)
    compare.mark_unfinished(context)

    assert (request["treatment"], request["device"]) == (f"git:{fetched_from}@{measured}", "cuda")
    assert [each["state"] for each in github.statuses] == ["pending", "error"]
    assert {(each["sha"], each["context"], each["target_url"]) for each in github.statuses} == {
        (measured, "torchhound (cuda)", "https://airflow.invalid/dags/compare/runs/manual%3A1")
    }


def test_without_github_a_pull_request_is_pinned_in_repo(plan, history, workspace, monkeypatch):
    base, earlier, head = history.commits[-1], history.commit(), history.commit()
    history.git("update-ref", "refs/pull/7/head", head)
    history.git("reset", "--hard", base)
    monkeypatch.setenv("TORCHHOUND_REPO", address := history.path.as_uri())
    for form, cause in [
        ({"pull_request": 8}, "has no pull request 8"),
        ({"commit": head}, "needs its pull request"),
        ({"pull_request": 7, "device": "cuda"}, "target cpu gets no GPU"),
        ({"pull_request": 7, "commit": base}, "has no commit"),
        ({"pull_request": 7, "commit": APPROVED}, "has no commit"),
    ]:
        with pytest.raises(TorchhoundError, match=cause):
            plan(**form)

    assert plan(pull_request=7, commit=earlier)[0]["treatment"] == f"git:{address}@{earlier}"
    request, _ = plan(pull_request=7)
    history.git("update-ref", "refs/pull/7/head", history.commit())

    assert request["treatment"] == f"git:{address}@{head}"
    assert workspace.repo(address).resolve(head) == head


def test_a_commit_of_another_pull_request_is_neither_measured_nor_given_a_status(github, plan):
    github.add_pull_request(APPROVED)
    with pytest.raises(InputError, match=f"has no commit {APPROVED[:12]}"):
        plan(pull_request=github.add_pull_request(PUSHED_LATER), commit=APPROVED)
    assert github.statuses == []


@pytest.mark.parametrize(
    ("form", "reason"),
    [
        ({"device": "gpu"}, "Unknown device 'gpu'"),
        ({"device": "cuda:1"}, "a pod of the target h100 gets 1 GPU"),
        ({"device": "cuda:99", "runner": "local"}, "no such NVIDIA GPU"),
        ({"keyword": "nonesuch"}, "no case that matches 'nonesuch'"),
        ({"suite": "nonesuch"}, "There is no suite file"),
        ({"control": "nightly:yesterday"}, "is not a date"),
        ({"pull_request": 7, "commit": "abc123"}, "full hash"),
    ],
    ids=str,
)
def test_a_mistake_in_the_form_fails_the_first_task_with_a_sentence(plan, monkeypatch, caplog, form, reason):
    monkeypatch.setenv("TORCHHOUND_TARGETS", GPU_ONLY)
    monkeypatch.setenv("TORCHHOUND_RUNNER", form.get("runner", "kubernetes"))
    caplog.set_level("INFO")

    with pytest.raises(TorchhoundError, match=reason) as error:
        plan(**form)

    assert caplog.messages[-2:] == [str(error.value), "::group::Traceback"]


def test_the_chosen_target_gives_the_package_the_cases_and_the_requirements(plan, index, suite, monkeypatch):
    own = {"package": "toy", "index_url": index.url, "suite": str(suite), "keyword": "rest"}
    monkeypatch.setenv(
        "TORCHHOUND_TARGETS", json.dumps({"own": own | {"requirements": ["six"]}, "usual": {}})
    )
    monkeypatch.setenv("TORCHHOUND_PACKAGE", "other")
    monkeypatch.setenv("TORCHHOUND_INDEX_URL", "http://127.0.0.1:1")
    index.publish("2025-01-01")

    assert plan()[0]["target"] == "usual"
    (order,) = plan(target="own")[1]["orders"]
    workspace, request_id = Workspace(), order["job"].removeprefix("prepare/")
    prepare(workspace, request_id)

    job = requested_job(workspace.store, request_id)
    assert (job.control.wheel.package, job.requirements) == ("toy", ("six",))
    assert (job.selection.suite, job.selection.keywords) == (str(suite), ("rest",))


def test_a_pod_gets_the_nightly_of_a_branch_as_its_commit(plan, history, monkeypatch):
    monkeypatch.setenv(
        "TORCHHOUND_TARGETS", json.dumps({"main": {"branch": "main", "repo": str(history.path)}})
    )
    request, context = plan()
    assert request["control"] == f"git:{history.path}@{history.commits[-1]}"
    assert "isolated" not in context["orders"][0]


@pytest.mark.parametrize(("device", "gpus", "nodes"), [(None, "1", {"gpu": "h100"}), ("cpu", None, {})])
def test_a_comparison_on_the_cpu_holds_no_gpu(plan, monkeypatch, device, gpus, nodes):
    from torchhound_airflow import compare

    monkeypatch.setenv("TORCHHOUND_TARGETS", GPU_ONLY)
    (order,) = compare.plan_measuring.function(plan(device=device)[1]["orders"])

    pod = pod_manifest(Workspace().settings, order)["spec"]
    assert (pod["containers"][0]["resources"]["limits"].get(GPU), pod["nodeSelector"]) == (gpus, nodes)

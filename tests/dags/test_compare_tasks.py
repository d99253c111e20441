"""What the tasks of `compare` report, without a scheduler."""

import json

from tests import toy
from tests.notify.github import conftest
from tests.notify.github.server import TOKEN
from torchhound.builds.workspace import Workspace
from torchhound.comparisons.requests import ComparisonRequest, prepare, requested_job, save_request
from torchhound.measure.experiment import run_experiment
from torchhound.report.text import as_text
from torchhound.suites.shipping import pack_suite

github = conftest.github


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
    context = {"params": {"pull_request": github.add_pull_request()}}
    monkeypatch.setattr(compare, "get_current_context", lambda: context)
    monkeypatch.setattr(compare, "github_token", lambda: TOKEN)
    logged = []
    monkeypatch.setattr(compare, "log_report", logged.append)

    compare.report.function([{"job": f"prepare/{request_id}", "label": "", "target": None}])

    (comment,) = github.comments.values()
    for shown in (comment["body"], as_text(*logged)):
        assert "Speed stats: 1 gate failed" in shown
        assert "✘ ≤ 10 µs" in shown

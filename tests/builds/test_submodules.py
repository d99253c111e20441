"""A commit whose submodule is gone is skipped. One that meets an outage is retried."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests import projects, toy
from torchhound.base.errors import TorchhoundError
from torchhound.bisection import rounds
from torchhound.bisection.on_demand import command_workload, open_between, suite_workload
from torchhound.bisection.state import read_result
from torchhound.builds.failures import BuildFailedError


@pytest.fixture
def inner(tmp_path, monkeypatch):
    for name, value in {"COUNT": "1", "KEY_0": "protocol.file.allow", "VALUE_0": "always"}.items():
        monkeypatch.setenv(f"GIT_CONFIG_{name}", value)
    return toy.History(tmp_path / "inner")


def pin(history, url, commit, files=None):
    (history.path / "third_party").mkdir(exist_ok=True)
    history.git("update-index", "--add", "--cacheinfo", f"160000,{commit},third_party")
    modules = f'[submodule "third_party"]\npath = third_party\nurl = {url}\n'
    return history.commit({".gitmodules": modules, **(files or {})})


@contextmanager
def answering(status):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(status)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/inner"
        finally:
            server.shutdown()


def is_skipped(workspace, history, commit):
    with workspace.cache.scratch() as scratch, pytest.raises(TorchhoundError, match="submodule") as failure:
        workspace.repo(str(history.path)).checkout(commit, scratch / "checkout")
    return isinstance(failure.value, BuildFailedError)


def test_a_checkout_has_the_commits_submodules(history, inner, workspace, tmp_path):
    commit, repo = pin(history, inner.path, inner.commits[0]), workspace.repo(str(history.path))
    repo.checkout(commit, tmp_path / "checkout")
    assert (tmp_path / "checkout/third_party/toy/__init__.py").exists()
    assert "third_party" in repo.changed_paths(history.commits[-2], commit)


@pytest.mark.parametrize(("status", "skipped"), [(404, True), (401, True), (429, False), (503, False)])
def test_the_http_status_distinguishes_a_deleted_repository_from_an_outage(
    history, workspace, status, skipped
):
    with answering(status) as url:
        assert is_skipped(workspace, history, pin(history, url, "1" * 40)) == skipped


def test_an_unreachable_server_is_retried_only_while_the_project_uses_it(history, inner, workspace):
    with answering(404) as url:
        commit = pin(history, url, inner.commits[0])
    assert not is_skipped(workspace, history, commit)
    pin(history, inner.path, inner.commits[0])
    assert is_skipped(workspace, history, commit)


@pytest.mark.parametrize("mode", ["command", "suite"])
def test_a_bisection_skips_a_commit_whose_submodule_is_gone(history, inner, workspace, suite, mode):
    good = pin(history, inner.path, inner.commits[0], projects.buildable() | {"value": "1"})
    history.commit({"flags.cfg": "1"})
    lost = pin(history, inner.path, "1" * 40)
    generated = {"generate.py": f"pathlib.Path('toy/__init__.py').write_text({toy.source(work=8)!r})"}
    slow = pin(history, inner.path, inner.commits[0], generated | {"value": "8"})
    bad = history.commit({"flags.cfg": "2"})
    if mode == "command":
        workload = command_workload(workspace.settings, "cat value", None, False)
    else:
        workload = suite_workload(workspace.settings, str(suite), "work", "cpu", ())
    bisection_id = open_between(workspace, str(history.path), good, bad, workload)

    rounds.run_to_end(workspace, bisection_id, workload)

    (culprit,) = read_result(workspace.store, bisection_id).culprits
    assert culprit.commits == (lost, slow)

"""The plugin's web app in this process, with no Airflow server around it."""

from types import SimpleNamespace

from fastapi import FastAPI

from torchhound.pages.paths import OVERVIEW

_EDITOR = SimpleNamespace(
    user=SimpleNamespace(get_name=lambda: "editor"),
    may_edit=lambda dag_id: True,
    may_trigger=lambda dag_id: False,
    runs=lambda *which: [],
)


def without_login(monkeypatch):
    """The app, mounted where Airflow mounts it. Everyone may read and edit, and it opens the store afresh."""
    from torchhound_airflow import web  # importing Airflow reads the test's environment

    overrides = {web._check_reading: lambda: None, web.DagAccess: lambda: _EDITOR}
    monkeypatch.setattr(web.app, "dependency_overrides", overrides)
    web._workspace.cache_clear()
    server = FastAPI()
    server.mount(OVERVIEW.removesuffix("/"), web.app)
    return server

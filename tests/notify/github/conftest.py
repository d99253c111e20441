import pytest

from tests.notify.github.server import REPO, Clock, serve
from torchhound.notify.github import client, issues


@pytest.fixture
def github(monkeypatch):
    """A server that the settings point to. Its `clock` says how long the client has waited."""
    clock = Clock()
    monkeypatch.setattr(client, "time", clock)
    monkeypatch.setattr(issues, "_POLL_SECONDS", 0.02)
    with serve(clock) as server:
        monkeypatch.setenv("TORCHHOUND_GITHUB__REPO", REPO)
        monkeypatch.setenv("TORCHHOUND_GITHUB__API_URL", server.url)
        yield server

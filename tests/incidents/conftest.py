import pytest

from tests.nights import conftest

nights = conftest.nights


@pytest.fixture(autouse=True)
def _no_self_check(monkeypatch):
    monkeypatch.setenv("TORCHHOUND_NIGHTLY__SELF_CHECK_CASES", "0")

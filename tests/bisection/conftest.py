import pytest

from tests.bisection.library import Library
from tests.bisection.shortcuts import ask_in_place_of_timing, unzip_in_place_of_uv


@pytest.fixture
def real_library(tmp_path, monkeypatch, pip):
    """Its builds are installed by uv, and timed."""
    return Library(tmp_path, monkeypatch)


@pytest.fixture
def library(real_library, monkeypatch):
    ask_in_place_of_timing(monkeypatch)
    unzip_in_place_of_uv(monkeypatch, real_library.folder / "releases")
    return real_library

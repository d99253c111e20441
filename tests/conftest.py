import json
import os
import subprocess
import sys
from functools import partial

import pytest

from tests import toy
from tests.pip_sources import configure_pip
from torchhound.builds.pip_settings import pip_settings
from torchhound.builds.workspace import Workspace
from torchhound.demo.index_server import serve

# Tests plant changes of 3× or more and look only for those over 50%, so that no noise can decide one.
TEST_VARIABLES = {
    "TORCHHOUND_PACKAGE": "toy",
    "TORCHHOUND_INDEX_URL": "http://127.0.0.1:1",
    "TORCHHOUND_MEASURING__SECONDS": "0.02",
    "TORCHHOUND_JUDGING__MIN_PAIRS": "3",
    "TORCHHOUND_JUDGING__LIMITS": json.dumps([{"floor": 0.5, "tolerance": 1.0}]),
    "OPENBLAS_NUM_THREADS": "1",  # NumPy's threads would spin for a tenth of a second in every process
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ACCESS_KEY_ID": "testkey",
    "AWS_SECRET_ACCESS_KEY": "testsecret",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_ENDPOINT_URL": "http://127.0.0.1:1",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
}


def isolate(monkeypatch, folder):
    """Keep a test from the developer's own settings, store, index and AWS account."""
    for name in [name for name in os.environ if name.startswith(("TORCHHOUND_", "AWS_", "AIRFLOW"))]:
        monkeypatch.delenv(name)
    homes = {"TORCHHOUND_HOME": str(folder / "home"), "AIRFLOW_HOME": str(folder / "airflow")}
    for name, value in (TEST_VARIABLES | homes).items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(folder)


@pytest.fixture(autouse=True)
def _isolated(monkeypatch, tmp_path):
    isolate(monkeypatch, tmp_path)


@pytest.fixture
def workspace():
    """Ask for this after `index`, and after anything else that changes the settings."""
    return Workspace()


@pytest.fixture
def pip(monkeypatch):
    yield partial(configure_pip, monkeypatch)
    pip_settings.cache_clear()


@pytest.fixture
def index(tmp_path, monkeypatch):
    with serve(tmp_path / "index") as url:
        monkeypatch.setenv("TORCHHOUND_INDEX_URL", url)
        yield toy.Index(tmp_path / "index", url)


@pytest.fixture
def history(tmp_path):
    return toy.History(tmp_path / "repo")


@pytest.fixture
def suite(tmp_path):
    path = tmp_path / "suite.py"
    path.write_text(toy.SUITE)
    return path


@pytest.fixture
def cli():
    """Run the real command in a process of its own."""

    def run(*arguments):
        command = [sys.executable, "-m", "torchhound", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True)

    return run

import json

import pytest

from tests import in_process

cli = in_process.cli


@pytest.fixture(autouse=True)
def _default_floors(_isolated, monkeypatch):
    monkeypatch.delenv("TORCHHOUND_JUDGING__LIMITS")


@pytest.fixture
def compare(cli):
    def run(*arguments):
        done = cli("compare", *arguments, "--format", "json")
        assert done.returncode < 2, done.stderr
        done.report = json.loads(done.stdout)
        done.rows = done.report["rows"]
        done.verdicts = [(row["case"], row["verdict"]) for row in done.rows]
        return done

    return run

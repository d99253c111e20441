"""`torchhound up` and `torchhound backfill`, with a real Airflow."""

import datetime as dt
import re
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress

import httpx
import pandas as pd
import psutil
import pytest

from tests import toy
from torchhound.base.names import DEVICE_POOL, NIGHTLY
from torchhound.builds.workspace import Workspace
from torchhound.embedded.api import Api
from torchhound.incidents.records import read_incidents
from torchhound.nights.runs import NightRun
from torchhound.nights.sequence import run_night
from torchhound.pages.paths import OVERVIEW, framed_url

pytestmark = [pytest.mark.scheduler, pytest.mark.full]


def scheduler_of(up):
    for child in psutil.Process(up.pid).children():
        with suppress(psutil.Error):
            if "scheduler" in " ".join(child.cmdline()):
                return child
    return None


def test_up_serves_on_loopback_behind_a_login_restarts_its_scheduler_and_stops_everything(cli):
    command = [sys.executable, "-m", "torchhound", "up", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as up:
        try:
            first, login, second = (up.stdout.readline() for _ in range(3))
            address = re.search(r"http\S+", second)[0]
            assert first == f"Open {framed_url(address, OVERVIEW)}\n"
            api = Api(address, *re.search(r"as (\S+) with the password (\S+)", login).groups())
            assert {each["status"] for each in api.call("GET", "/monitor/health").values()} == {"healthy"}
            assert api.call("GET", f"/pools/{DEVICE_POOL}")["include_deferred"]
            assert api.call("GET", f"/dags/{NIGHTLY}")["next_dagrun_run_after"]
            assert httpx.get(f"{address}/api/v2/dags", trust_env=False).status_code == 401
            assert f"already runs for this TORCHHOUND_HOME, at {address}" in cli("up", "--port", "0").stderr
            crashed = scheduler_of(up)
            crashed.kill()
            while scheduler_of(up) in (None, crashed):
                assert up.poll() is None
                time.sleep(0.1)
            family = psutil.Process(up.pid).children(recursive=True)
            pids = {process.pid for process in family}
            listening = [
                each for each in psutil.net_connections() if each.pid in pids and each.status == "LISTEN"
            ]
            assert {each.laddr.ip for each in listening} == {"127.0.0.1"}
        finally:
            up.send_signal(signal.SIGINT)
    assert up.returncode == 0
    assert [each for each in family if each.is_running() and each.status() != psutil.STATUS_ZOMBIE] == []


def test_up_names_a_port_that_is_taken(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = cli("up", "--port", taken.getsockname()[1])
    assert done.returncode == 2
    assert "is taken" in done.stderr


def test_a_backfill_stores_the_same_experiments_in_either_order(cli, index, suite, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHHOUND_SUITE", str(suite))
    for day in (1, 2, 3, 5, 6):
        index.publish(f"2025-05-0{day}", toy.source(work=5 if day >= 5 else 1))
    monkeypatch.setenv("TORCHHOUND_NIGHTLY__SELF_CHECK_CASES", "0")

    done = cli("backfill", "2025-05-02", "2025-05-06", "--backwards")

    assert done.returncode == 1, done.stderr
    assert re.search(r"2025-05-04 +There is no wheel for 2025-05-04", done.stdout)
    assert re.search(r"2025-05-05 +1 signal", done.stdout)
    backwards = Workspace().store
    runs = pd.read_parquet(backwards.root / "samples").groupby("date", observed=True)["run"].first()
    monkeypatch.setenv("TORCHHOUND_STORE", str(tmp_path / "forwards"))
    workspace = Workspace()
    for night, run in sorted(runs.items()):  # the steps that the DAG's tasks call, under the same run ids
        run_night(workspace, NightRun("cpu", dt.date.fromisoformat(night), run, is_backfill=True))
    forwards = workspace.store
    assert forwards.keys("samples/") == backwards.keys("samples/")
    nights = pd.read_parquet(forwards.root / "samples").query("role == 'night' and arm == 'control'")
    controls = {night[-1]: build[-1] for night, build in zip(nights["date"], nights["build"], strict=True)}
    assert controls == {"2": "1", "3": "2", "5": "3", "6": "5"}
    assert (
        [each.id for each in read_incidents(forwards)]
        == [each.id for each in read_incidents(backwards)]
        != []
    )
    assert backwards.keys("bisections/") == []


@pytest.mark.parametrize(
    ("dates", "cause"),
    [
        (("2025-13-01",), "is not a date"),
        (("2025-05-06", "2025-05-02"), "is after the last"),
        (("2999-01-01",), "has not begun"),
    ],
)
def test_a_backfill_refuses_bad_dates(cli, dates, cause):
    done = cli("backfill", *dates)
    assert (done.returncode, cause in done.stderr) == (2, True)

"""The DAGs under a real scheduler. The tests share it, so each publishes nights in a month of its own."""

import datetime as dt

import pandas as pd
import pytest

from tests import toy
from tests.conftest import isolate
from tests.dags import forms
from tests.dags.site import Site, states
from tests.pages import conftest
from torchhound.base.names import BISECTION, COMPARE, NIGHTLY
from torchhound.bisection.state import read_result
from torchhound.builds.workspace import Workspace
from torchhound.demo.index_server import serve
from torchhound.embedded.server import running
from torchhound.nights.runs import NightRun
from torchhound.pages.runs import read_runs
from torchhound.store.snapshot import Snapshot

pytestmark = [pytest.mark.scheduler, pytest.mark.full]
browser = conftest.browser

# While this file exists, the machine is unfit: it slows whichever worker logs to the treatment's folder.
SUITE = f"""{toy.SUITE}
import os, pathlib

def bench_rest():
    unfit = pathlib.Path(__file__).with_name("unfit").exists()
    slowed = unfit and pathlib.Path(os.readlink("/proc/self/fd/1")).parent.name.startswith("1")
    return lambda: toy.spin(0.005 if slowed else 0.0005)
"""

# Each job costs seconds. Tasks read the file anew, so a test can ask for shards or a self-check.
FEWEST_JOBS = "nightly.self_check_cases = 0"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    (folder / "suite.py").write_text(SUITE)
    history = toy.History(folder / "repo")
    with serve(folder / "index") as url, pytest.MonkeyPatch.context() as monkeypatch:
        isolate(monkeypatch, folder)
        monkeypatch.setenv("TORCHHOUND_INDEX_URL", url)
        monkeypatch.setenv("TORCHHOUND_SUITE", str(folder / "suite.py"))
        monkeypatch.setenv("TORCHHOUND_REPO", str(history.path))
        monkeypatch.setenv("TORCHHOUND_SETTINGS", str(folder / "torchhound.toml"))
        (folder / "torchhound.toml").write_text(FEWEST_JOBS)
        monkeypatch.setenv("TORCHHOUND_RETRIES", "0")
        workspace = Workspace()
        with running(workspace.settings, scheduled=False) as server:
            yield Site(folder, server, toy.Index(folder / "index", url), history, workspace)


@pytest.fixture
def configure(site):
    path = site.folder / "torchhound.toml"
    yield path.write_text
    path.write_text(FEWEST_JOBS)


def test_one_build_under_two_dates_raises_nothing_and_triggers_nothing(site, configure):
    configure("targets.cpu.shards = 2")
    head = site.history.commit({"toy/__init__.py": toy.source()})

    runs = site.run(NIGHTLY, night=site.publish(1, head, head))

    assert states(runs) == [(NIGHTLY, "success")]
    assert "No signal" in site.log(runs[0], "cpu.judge")
    assert site.incidents(month=1) == []
    assert [task["task_id"] for task in site.server.api.tasks(runs[0])].count("cpu.measure") > 2


def test_a_slowdown_is_bisected_once_however_often_the_night_is_cleared(site):
    good = site.history.commit({"toy/__init__.py": toy.source()})
    for number in range(7):
        commit = site.history.commit({"toy/__init__.py": toy.source(work=5)} if number == 4 else None)
    planted = site.history.commits[-3]

    runs = site.run(NIGHTLY, night=site.publish(2, good, commit))

    assert states(runs) == [(NIGHTLY, "success"), (BISECTION, "success")]
    (incident,) = site.incidents(month=2)
    assert incident.cases == ["work"]
    result = read_result(site.workspace.store, incident.id)
    assert [list(culprit.commits) for culprit in result.culprits] == [[planted]]
    assert planted[:12] in site.log(runs[1], "report")
    samples = pd.read_parquet(site.workspace.store.root / "samples")
    assert set(samples.query("role == 'night' and date == '2025-02-02'")["commit"]) == {good, commit}

    stored, every_run = site.workspace.store.keys(""), site.server.api.runs()
    site.server.api.call("POST", f"{runs[0].path}/clear", json={"dry_run": False})

    assert site.settle() == every_run
    assert site.task(runs[0], "cpu.measure")["try_number"] == 2
    assert site.workspace.store.keys("") == stored


def test_the_form_bisects_an_incident_that_a_backfill_recorded(site):
    good = site.history.commit({"toy/__init__.py": toy.source()})
    planted = site.history.commit({"toy/__init__.py": toy.source(work=5)})
    site.run(NIGHTLY, night=site.publish(5, good, site.history.commit()), as_backfill=True)
    (incident,) = site.incidents(month=5)

    (run,) = site.run(BISECTION, bisection=incident.id[:6])

    assert run.state == "success"
    assert planted[:12] in site.log(run, "report")
    (mistyped,) = site.run(BISECTION, bisection="0" * 16)
    assert "No incidents have an id that starts with" in site.server.api.failure(mistyped)


def test_a_backfill_measures_a_wheel_that_came_late_and_later_bisects_it(site, browser, cli, monkeypatch):
    monkeypatch.setenv("TORCHHOUND_HOME", str(site.workspace.settings.root))  # its other settings differ
    api, good = site.server.api, site.history.commit({"toy/__init__.py": toy.source()})
    planted = site.history.commit({"toy/__init__.py": toy.source(work=5)})
    site.publish(6, good)
    page, earlier = forms.log_in(browser, api, f"/dags/{NIGHTLY}"), api.runs()
    form = forms.open_form(page)
    assert "null" not in form.inner_text()
    form.get_by_text("Backfill", exact=True).click()
    form.get_by_text("Date Range").wait_for()
    forms.choose_night(form, "2025-06-02")
    form.locator("label", has=page.locator("[name=element_alert_on_backfill]")).click()

    forms.submit(form, "Run Backfill", "/backfills")

    page.close()
    (run,) = site.settle(earlier)
    assert (run.run_type, str(run.night), run.conf["alert_on_backfill"]) == ("backfill", "2025-06-02", True)
    assert (run.state, site.task(run, "cpu.measure")["state"]) == ("success", "skipped")
    assert api.reason(run, site.task(run, "cpu.wait_for_wheel")).startswith(
        "Skipped: No wheel for 2025-06-02"
    )

    site.history.publish(site.index, dt.date(2025, 6, 2), planted)
    measured = cli("backfill", "2025-06-02")

    assert measured.returncode == 1, measured.stderr
    assert "Not bisected" in measured.stdout

    bisected = cli("backfill", "2025-06-02", "--bisect")

    assert planted[:12] in bisected.stdout, bisected.stderr
    assert site.workspace.store.keys("nights/cpu/2025-06-02/") == [NightRun("cpu", run.night, run.id).key]


def test_a_job_that_fails_costs_the_night_only_if_it_compares_with_the_control(site, configure):
    configure("nightly.self_check_cases = 2")
    broken = site.history.commit({"toy/__init__.py": "raise ImportError('no library')"})
    repaired = site.history.commit({"toy/__init__.py": toy.source()})
    site.publish(4, broken, broken, repaired)

    def night(day):
        (run,) = site.run(NIGHTLY, night=f"2025-04-{day:02}", as_backfill=True)
        date = dt.date(2025, 4, day)
        return run, read_runs(Snapshot(site.workspace.store), "cpu", date, date)[date][0].status

    run, status = night(2)
    assert (run.state, status.state) == ("failed", "failed")
    assert "no library" in status.summary

    run, status = night(3)  # only the self-check has the broken wheel in both arms
    assert (run.state, status.state) == ("success", "partial")
    assert "The self-check did not finish" in site.log(run, "cpu.judge")


def test_a_wheel_that_may_still_come_is_waited_for_without_a_slot(site):
    api = site.server.api
    run = api.trigger(NIGHTLY, night="2999-01-01")

    site.server.wait_until(lambda: site.task(run, "cpu.wait_for_wheel")["state"] == "up_for_reschedule")

    assert api.call("GET", "/pools/default_pool")["occupied_slots"] == 0
    assert "until 2999-01-01 23:00 UTC" in api.reason(run, site.task(run, "cpu.wait_for_wheel"))
    api.call("PATCH", run.path, json={"state": "failed"})


def test_a_failed_self_check_has_the_night_measured_again_and_blames_nobody(site, configure):
    configure("nightly.self_check_cases = 2")
    head = site.history.commit({"toy/__init__.py": toy.source()})
    (site.folder / "unfit").touch()
    try:
        runs = site.run(NIGHTLY, night=site.publish(3, head, head), retake=1, as_backfill=True)
    finally:
        (site.folder / "unfit").unlink()

    assert states(runs) == [(NIGHTLY, "success"), (NIGHTLY, "failed")]
    assert "The self-check failed" in site.log(runs[0], "cpu.judge")
    assert "failed its self-check 3 times" in site.server.api.failure(runs[1])
    assert site.incidents(month=3) == []


def test_the_compare_form_reports_on_its_builds_and_shows_a_mistake_as_a_sentence(site, browser):
    api = site.server.api
    builds = {"control": toy.make_wheel(site.folder, "1.0")}
    builds["treatment"] = toy.make_wheel(site.folder, "2.0", toy.source(work=5))
    page, earlier = forms.log_in(browser, api, f"/dags/{COMPARE}"), api.runs()
    form = forms.open_form(page)
    assert "null" not in form.inner_text()
    for name, value in (builds | {"keyword": " work "}).items():
        form.locator(f"[name=element_{name}]").fill(str(value))

    forms.submit(form, "Trigger", "/dagRuns")

    page.close()  # an open page keeps asking for news, which would disturb the measurement
    (run,) = site.settle(earlier)
    assert run.state == "success"
    assert "1 signal: 1 regressed" in site.log(run, "report")

    (run,) = site.run(COMPARE, **run.conf | {"keyword": "nonesuch"})

    assert site.task(run, "measure")["state"] == "upstream_failed"
    said = [entry["event"] for entry in api.log(run, site.task(run, "plan_measuring"))]
    assert "has no case that matches 'nonesuch'" in said[said.index("::group::Traceback") - 1]
    assert said.index("Task failed with exception") > said.index("::group::Traceback")


def test_compare_names_a_build_that_is_not_there(site):
    (run,) = site.run(COMPARE, control="nightly:1999-01-01")

    assert run.state == "failed"
    assert "1999-01-01" in site.server.api.failure(run)

"""The pages under a real Airflow, by HTTP and in a browser."""

import json
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

import httpx
import pytest

from tests.conftest import isolate
from tests.nights.simulated import date
from tests.pages.reader import HOSTILE, Page
from torchhound.base.ids import digest
from torchhound.base.names import BISECTION, CHECK_FIX, COMPARE, DAGS, NIGHTLY
from torchhound.builds.workspace import Workspace
from torchhound.embedded.api import LIVE, Api
from torchhound.embedded.installation import Installation
from torchhound.embedded.server import running
from torchhound.incidents.decisions import find_incident
from torchhound.pages import paths

pytestmark = [pytest.mark.scheduler, pytest.mark.full]


@dataclass
class Airflow:
    api: Api
    workspace: Workspace
    passwords: dict[str, str]

    @contextmanager
    def client(self, user=None):
        """Known by its cookie, as a browser is."""
        with httpx.Client(base_url=self.api.address, timeout=120, trust_env=False) as client:
            if user:
                login = client.post("/auth/token", json={"username": user, "password": self.passwords[user]})
                client.cookies["_token"] = login.json()["access_token"]
            yield client


@pytest.fixture(scope="module")
def airflow(stored, tmp_path_factory):
    folder = tmp_path_factory.mktemp("airflow")
    variables = Installation.variables
    users = {"AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": "admin:admin,reader:viewer"}
    with pytest.MonkeyPatch.context() as monkeypatch:
        isolate(monkeypatch, folder)
        monkeypatch.setenv("TORCHHOUND_STORE", str(shutil.copytree(stored.folder, folder / "store")))
        monkeypatch.setattr(Installation, "variables", lambda *arguments: variables(*arguments) | users)
        workspace = Workspace()
        with running(workspace.settings, scheduled=False) as server:
            for dag in DAGS:  # their runs then have tasks, which never start
                server.api.call("PATCH", f"/dags/{dag}", json={"is_paused": True})
            passwords = json.loads((Installation(workspace.settings).folder / "passwords.json").read_text())
            yield Airflow(server.api, workspace, passwords)


def test_every_route_needs_a_login(airflow, stored):
    incident = paths.incident_path(stored.crash.id)
    pages = [paths.OVERVIEW, paths.INCIDENTS, paths.SEARCH, incident, paths.night_path("cpu", date(9))]
    pages += [paths.series_path("cpu", "work"), *(paths.ASSETS + name for name in ("pages.css", "icon.svg"))]
    absent = [paths.OVERVIEW + name for name in ("openapi.json", "docs", "assets/none", "incidents/0")]
    with airflow.client() as anonymous, airflow.client("reader") as reader:
        assert {anonymous.get(path).status_code for path in pages + absent} == {401}
        assert anonymous.post(incident, data={"reason": "none"}).status_code == 401
        assert Page(anonymous.get(incident).text).addresses == [
            paths.framed_url(airflow.api.address, incident)
        ]
        assert {reader.get(path).status_code for path in pages} == {200}
        assert {reader.get(path).status_code for path in absent} == {404}
        assert reader.get("/torchhound").headers["location"] == paths.OVERVIEW
        bad = reader.get(paths.series_path("cpu", "work"), params={"days": "many"})
        assert (bad.status_code, "Bad days" in bad.text) == (400, True)


def test_each_form_needs_its_right_and_people_who_ask_at_once_start_one_run(airflow, stored):
    store, path = airflow.workspace.store, paths.incident_path(stored.crash.id)
    forms = [{"do": "bisect"}, {"do": "mute", "case": HOSTILE, "until": "2999-01-01"}]
    forms += [{"do": "unmute", "case": HOSTILE}]
    with airflow.client("reader") as reader, airflow.client("admin") as editor:
        for form in (*forms, {"do": "check", "build": "nightly:latest"}):
            assert "you need the right" in reader.post(path, data=form).text
            assert editor.post(path, data=form, headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403
        assert editor.post(path, data={"do": "delete"}).status_code == 400
        for form in forms:
            with ThreadPoolExecutor(3) as pool:
                sent = [pool.submit(editor.post, path, data=form) for _ in range(3)]
            assert {each.result().status_code for each in sent} == {303}

        shown = Page(reader.get(path).text).text

    (run,) = (each.id for each in airflow.api.runs(BISECTION) if each.id.startswith(stored.crash.id))
    assert [(each.user, each.run) for each in find_incident(store, stored.crash.id).requests] == [
        ("admin", run)
    ]
    assert f"admin asked for a bisection Run {run}: queued, but its DAG is paused" in shown
    assert f"admin unmuted {HOSTILE}" in shown


def test_a_browser_checks_a_fix_and_downloads_a_trace(browser, airflow, stored):
    store, folder = airflow.workspace.store, f"bisections/{stored.slowdown.id}"
    result = json.loads(store.read(f"{folder}/result.json"))
    result["culprits"][0]["traces"] = [f"{store.location}/{folder}/traces/1-control.json"]
    store.replace(f"{folder}/result.json", json.dumps(result).encode())
    store.create(f"{folder}/traces/1-control.json", b"[]")
    page = browser.new_page()
    page.set_default_timeout(120_000)
    with airflow.client("admin") as client:
        page.context.add_cookies(
            [{"name": "_token", "value": client.cookies["_token"], "url": airflow.api.address}]
        )
    page.goto(paths.framed_url(airflow.api.address, paths.incident_path(stored.slowdown.id[:6])))
    frame = page.frame_locator("iframe")
    with page.expect_download() as download:
        frame.get_by_role("link", name="Download the control's").click()
    assert (download.value.suggested_filename, download.value.path().read_text()) == ("1-control.json", "[]")

    frame.get_by_label("Build to check").fill("my fix")
    frame.get_by_role("button", name="Check fix").click()
    frame.get_by_role("alert").get_by_text("Unknown build").wait_for()
    assert frame.get_by_label("Build to check").input_value() == "my fix"
    frame.get_by_label("Build to check").fill(f"nightly:{date(8)}")
    frame.get_by_role("button", name="Check fix").dblclick()
    frame.get_by_text("queued, but its DAG is paused").wait_for()
    page.close()

    airflow.api.call("PATCH", f"/dags/{CHECK_FIX}", json={"is_paused": False})
    deadline = time.monotonic() + 500
    while (runs := airflow.api.runs(CHECK_FIX))[0].state in LIVE and time.monotonic() < deadline:
        time.sleep(2)
    assert [run.state for run in runs] == ["success"], airflow.api.failure(runs[0])
    (check,) = find_incident(store, stored.slowdown.id).checks
    assert (check.outcome, check.user) == ("fixed", "admin")
    with airflow.client("reader") as reader:
        shown = Page(reader.get(paths.incident_path(stored.slowdown.id)).text).text
    assert f"admin asked to check nightly:{date(8)} Run {check.run}: fixed" in shown


def test_accepting_needs_the_right_a_reason_and_a_form_of_ours(airflow, stored):
    path, form = paths.incident_path(stored.crash.id), {"reason": HOSTILE}
    with airflow.client("reader") as reader, airflow.client("admin") as editor:
        assert 'method="post"' not in reader.get(path).text
        assert reader.post(path, data=form).status_code == 403
        for elsewhere in (
            {"Sec-Fetch-Site": "same-site"},
            {"Origin": "http://127.0.0.1:1"},
            {"Origin": "null"},
        ):
            assert editor.post(path, data=form, headers=elsewhere).status_code == 403
        assert "needs a reason" in editor.post(path, data={"reason": " "}).text
        assert find_incident(airflow.workspace.store, stored.crash.id).state == "open"

        done = editor.post(path, data=form, headers={"Origin": airflow.api.address}, follow_redirects=True)

        assert f"the new baseline: {HOSTILE}" in Page(done.text).text
        assert editor.post(path, data=form).status_code == 303
        assert "no longer open" in editor.post(path, data={"reason": "again"}).text
    assert find_incident(airflow.workspace.store, stored.crash.id).acceptance.reason == HOSTILE


def test_tasks_link_to_their_pages(airflow, stored):
    def link(run, task):
        found = airflow.api.call("GET", f"{run.path}/taskInstances/{task}/links")["extra_links"]
        return found["Results in torchhound"]

    def url(path):
        return paths.framed_url(airflow.api.address, path)

    night = airflow.api.trigger(NIGHTLY, night=str(date(9)))
    for task in ("wait_for_wheel", "plan", "measure", "judge"):
        assert link(night, f"cpu.{task}") == url(paths.night_path("cpu", date(9)))
    body = {"logical_date": f"{date(3)}T23:00:00-05:00"}
    run_id = airflow.api.call("POST", f"/dags/{NIGHTLY}/dagRuns", json=body)["dag_run_id"]
    dated = next(run for run in airflow.api.runs(NIGHTLY) if run.id == run_id)
    assert link(dated, "cpu.judge") == url(paths.night_path("cpu", date(4)))
    bisection = airflow.api.trigger(BISECTION, bisection=stored.slowdown.id)
    assert link(bisection, "report") == url(paths.incident_path(stored.slowdown.id))
    comparison = airflow.api.trigger(COMPARE, control="nightly:latest")
    assert link(comparison, "report") == url(paths.comparison_path(digest(comparison.id)))


def test_loading_the_plugin_does_not_load_the_pages():
    heavy = "{'torchhound_airflow.web', 'torchhound.builds.workspace', 'torchhound.pages.site'}"
    script = f"import sys, torchhound_airflow.plugin; sys.exit(bool({heavy} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_browser_logs_in_and_walks_to_the_culprit(browser, airflow, stored):
    page = browser.new_page(color_scheme="light", locale="en-US")
    page.set_default_timeout(120_000)
    errors, requests = [], []
    page.on("request", lambda request: requests.append(request.url))

    def log_in():
        page.locator("input[name=username]").fill("admin")
        page.locator("input[name=password]").fill(airflow.passwords["admin"])
        page.locator("button[type=submit]").click()

    page.goto(airflow.api.address)
    log_in()
    entry = page.get_by_role("link", name="torchhound", exact=True)
    entry.wait_for()
    # Before this, Airflow's own pages log the refusals that lead to its login.
    page.on(
        "console", lambda message: message.type == "error" and errors.append((message.text, message.location))
    )
    page.on("pageerror", errors.append)
    page.on("dialog", errors.append)

    entry.click()
    frame = page.frame_locator("iframe")
    frame.get_by_role("link", name=f"{date(9)}: worse than its control").click()
    frame.get_by_role("row").filter(has_text="regressed").get_by_role("link", name="work").click()
    frame.get_by_role("heading", name="work · on cpu").wait_for()
    frame.get_by_role("link", name="Overview").click()
    frame.get_by_role("heading", name="open incident").wait_for()
    frame.locator(".alarm").get_by_role("link", name="work", exact=True).first.click()
    page.wait_for_url(paths.framed_url(airflow.api.address, paths.incident_path(stored.slowdown.id)))
    page.reload()
    assert f"{stored.culprit[:12]} {HOSTILE}" in frame.locator("#culprit").inner_text()

    def ink():
        return frame.locator("svg text").first.evaluate("text => getComputedStyle(text).fill")

    light = ink()
    page.evaluate("document.documentElement.className = 'dark'")
    frame.locator("html.dark").wait_for()
    assert ink() != light

    frame.get_by_label("Reason").fill("By design")
    assert errors == []
    page.context.clear_cookies()
    frame.get_by_role("button", name="Accept").click()
    log_in()
    frame.get_by_text("this was not sent").wait_for()
    errors.clear()  # the refusals that led to the login
    frame.get_by_role("button", name="Accept").click()
    frame.get_by_text("the new baseline: By design").wait_for()
    frame.get_by_label("Find a case").fill("@octocat")
    frame.get_by_label("Find a case").press("Enter")
    page.wait_for_url("**/series?q=%40octocat")
    assert frame.locator("[data-search] a").first.inner_text() == HOSTILE
    assert errors == []
    assert [url for url in requests if not url.startswith((airflow.api.address, "data:", "blob:"))] == []

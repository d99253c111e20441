"""Links, logins and the browser's history, under the FAB auth manager and behind a path prefix."""

import shutil
import subprocess
from dataclasses import dataclass

import httpx
import jwt
import pytest

from tests import programs
from tests.conftest import isolate
from tests.pages.reader import HOSTILE, Page
from torchhound.builds.workspace import Workspace
from torchhound.embedded.installation import Installation, airflow_command
from torchhound.incidents.decisions import find_incident
from torchhound.pages import paths
from torchhound.store import Store

pytestmark = pytest.mark.full

FAB = "airflow.providers.fab.auth_manager.fab_auth_manager.FabAuthManager"
PREFIX = "/team/airflow"
PASSWORD, SIGNING_KEY = "for-tests", "k" * 64


@dataclass
class Airflow:
    url: str
    store: Store

    def link(self, path):
        """As notifications, GitHub issues and tasks write it."""
        return paths.framed_url(self.url, path)


@pytest.fixture(scope="module")
def airflow(stored, tmp_path_factory):
    """Only an API server. Its users are named after FAB's own roles, and have no other permission."""
    folder, port = tmp_path_factory.mktemp("fab"), programs.free_port()
    url = f"http://127.0.0.1:{port}{PREFIX}"
    with pytest.MonkeyPatch.context() as monkeypatch:
        isolate(monkeypatch, folder)
        monkeypatch.setenv("TORCHHOUND_STORE", str(shutil.copytree(stored.folder, folder / "store")))
        workspace = Workspace()
        variables = Installation(workspace.settings).variables(port) | {
            "AIRFLOW__CORE__AUTH_MANAGER": FAB,
            "AIRFLOW__API__BASE_URL": url,
            "AIRFLOW__API_AUTH__JWT_SECRET": SIGNING_KEY,
        }
        subprocess.run(airflow_command("db", "migrate"), env=variables, check=True)
        admin = f"--role Admin --username Admin --firstname A --lastname A --email a --password {PASSWORD}"
        subprocess.run(airflow_command("users", "create", *admin.split()), env=variables, check=True)
        with (
            httpx.Client(base_url=url, timeout=120, trust_env=False) as client,
            programs.running(
                airflow_command("api-server", "--apps", "core"),
                lambda: client.get("/api/v2/version").raise_for_status(),
                env=variables,
            ),
        ):
            login = client.post("/auth/token", json={"username": "Admin", "password": PASSWORD}).json()
            client.headers["Authorization"] = f"Bearer {login['access_token']}"
            viewer = dict.fromkeys(("username", "email", "first_name", "last_name"), "Viewer")
            viewer |= {"password": PASSWORD, "roles": [{"name": "Viewer"}]}
            client.post("/auth/fab/v1/users", json=viewer).raise_for_status()
            yield Airflow(url, workspace.store)


@pytest.fixture
def page(browser):
    page = browser.new_page(locale="en-US")
    page.set_default_timeout(120_000)
    return page


def log_in(page, user):
    page.locator("input[name=username]").fill(user)
    page.locator("input[name=password]").fill(PASSWORD)
    page.locator("input[name=password]").press("Enter")


def expire_token(page):
    (cookie,) = (cookie for cookie in page.context.cookies() if cookie["name"] == "_token")
    claims = jwt.decode(cookie["value"], options={"verify_signature": False})
    page.context.add_cookies([cookie | {"value": jwt.encode(claims | {"exp": 1}, SIGNING_KEY, "HS512")}])


def test_a_viewer_follows_a_link_and_cannot_act(page, airflow, stored):
    incident = paths.incident_path(stored.slowdown.id)

    page.goto(airflow.link(incident))
    log_in(page, "Viewer")

    assert f"{stored.culprit[:12]} {HOSTILE}" in page.locator("#culprit").inner_text()
    assert page.url == airflow.url + incident
    assert page.locator("form[method=post]").count() == 0
    for action in ("accept", "mute", "bisect", "check"):
        form = {
            "do": action,
            "reason": "None",
            "case": "work",
            "until": "2999-01-01",
            "build": "nightly:latest",
        }
        assert page.request.post(airflow.url + incident, form=form).status == 403
    assert find_incident(airflow.store, stored.slowdown.id).state == "open"
    assert page.request.get(f"{airflow.url}/api/v2/plugins").status == 403

    for address, expected in {
        airflow.link(f"{paths.SEARCH}?q=a%26b"): f"{paths.SEARCH}?q=a%26b",
        airflow.url + paths.FRAME: paths.OVERVIEW,
        f"{airflow.url}{paths.FRAME}//elsewhere.invalid/": paths.OVERVIEW,
        f"{airflow.url}/torchhound": paths.OVERVIEW,
        f"{airflow.url}{paths.SEARCH}/?q=work": f"{paths.SEARCH}?q=work",
    }.items():
        assert page.request.get(address, max_redirects=0).headers["location"] == PREFIX + expected

    # FAB's own session outlasts the token, so it logs the user in again without asking.
    expire_token(page)
    page.get_by_label("Find a case").fill("noisy")
    page.get_by_label("Find a case").press("Enter")
    page.locator("[data-search]").wait_for()
    assert page.url == f"{airflow.url}{paths.SEARCH}?q=noisy"


def test_a_form_and_the_history_outlast_a_login_and_a_reload(page, airflow, stored):
    incident, frame = paths.incident_path(stored.crash.id), page.frame_locator("iframe")
    page.goto(airflow.url + incident)
    log_in(page, "Admin")
    frame.get_by_label("Reason").fill(HOSTILE)

    page.context.clear_cookies()
    frame.get_by_role("button", name="Accept").click()
    log_in(page, "Admin")

    frame.get_by_role("alert").filter(has_text="this was not sent").wait_for()
    assert frame.get_by_label("Reason").input_value() == HOSTILE
    assert (page.url, len(page.frames)) == (airflow.link(incident), 2)
    assert find_incident(airflow.store, stored.crash.id).state == "open"
    frame.get_by_role("button", name="Accept").click()
    frame.get_by_text(f"the new baseline: {HOSTILE}").first.wait_for()
    assert page.evaluate("Object.keys(sessionStorage).filter((key) => key.startsWith('torchhound'))") == []

    frame.get_by_role("link", name="Overview").click()
    frame.get_by_role("heading", name="open incident").wait_for()
    frame.get_by_label("Find a case").fill("noisy")
    frame.get_by_label("Find a case").press("Enter")
    frame.locator("[data-search]").wait_for()
    page.reload()
    frame.locator("[data-search]").wait_for()

    page.evaluate("history.back()")
    frame.get_by_role("heading", name="open incident").wait_for()
    page.evaluate("history.back()")
    frame.get_by_text(f"the new baseline: {HOSTILE}").first.wait_for()
    assert page.url == airflow.link(incident)
    page.evaluate("history.forward()")
    frame.get_by_role("heading", name="open incident").wait_for()


def test_a_form_with_an_invalid_token_leads_back_to_its_page(airflow):
    page = f"{paths.SEARCH}?q=work"
    headers = {"Cookie": "_token=from-before-a-restart", "Referer": airflow.url + page}

    answer = httpx.post(airflow.url + paths.incident_path("0"), headers=headers, timeout=120, trust_env=False)

    assert (answer.status_code, Page(answer.text).addresses) == (401, [airflow.link(page)])

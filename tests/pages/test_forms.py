"""The forms of an incident's page, with a stand-in for Airflow. test_in_airflow.py has the real one."""

import datetime as dt
import getpass
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from tests import in_process
from tests.nights.simulated import date
from tests.notify.github.made_up import announce, blame, incident, recover
from tests.pages.reader import HOSTILE, Page
from torchhound.base.names import BISECTION, CHECK_FIX
from torchhound.bisection.activity import note_progress
from torchhound.incidents.decisions import ClosedError, accept, find_incident
from torchhound.incidents.model import FailedRun, IncidentError
from torchhound.incidents.records import all_mutes, record_failed_run, record_signals
from torchhound.pages.forms import IncidentForm, Refusal, Run, submit
from torchhound.pages.overview import digest_text, read_overview
from torchhound.pages.site import Site
from torchhound.store.snapshot import Snapshot

cli = in_process.cli

NOW = dt.datetime.now(dt.UTC)
FIX = "git:https://example.org/repo@fix"


class Dags:
    def __init__(self, allowed=(BISECTION, CHECK_FIX)):
        self.allowed, self.states = allowed, {}

    def may_trigger(self, dag_id):
        return dag_id in self.allowed

    def runs(self, dag_id, prefix, others):
        own = ((run, state) for (dag, run), state in self.states.items() if dag == dag_id)
        return [Run(run, state) for run, state in own if run.startswith(prefix) or run in others]

    def trigger(self, dag_id, run_id, conf):
        is_new = (dag_id, run_id) not in self.states
        self.states.setdefault((dag_id, run_id), "queued")
        return is_new


class Browser:
    def __init__(self, workspace):
        self.workspace, self.store, self.dags = workspace, workspace.store, Dags()
        record_signals(self.store, one := incident())
        self.id = one.id

    @property
    def incident(self):
        return find_incident(self.store, self.id)

    def send(self, user="ada", **fields):
        submit(self.store, self.incident, IncidentForm(**fields), user, self.dags)

    def page(self, path=None, may_edit=True, refusal=None):
        site = Site(self.workspace, NOW.date(), may_edit, dags=self.dags, refusal=refusal)
        return Page(site.page(f"incidents/{self.id}" if path is None else path))

    def offered(self, **how):
        return {each["value"] for each in self.page(**how).all("input") if each["name"] == "do"}


@pytest.fixture
def browser(workspace):
    return Browser(workspace)


def test_only_what_the_user_may_do_is_offered(browser):
    assert browser.offered() == {"accept", "mute", "bisect", "check"}
    browser.dags.allowed = [BISECTION]
    assert browser.offered(may_edit=False) == {"bisect"}
    browser.dags.allowed = []
    assert "you need the right" in browser.page(may_edit=False).text


def test_accepting_twice_keeps_the_first_and_tells_somebody_else_who_did_it(browser):
    stale = browser.incident
    browser.send(reason=HOSTILE)
    first = browser.incident.acceptance

    assert accept(browser.store, stale, f" {HOSTILE}", "ada") == first
    with pytest.raises(ClosedError, match="accepted by ada on") as refused:
        accept(browser.store, stale, "Mine", "bob")

    assert browser.incident.acceptance == first
    page = browser.page(refusal=Refusal(IncidentForm(reason="Mine"), str(refused.value)))
    assert f"UTC ada accepted it: {HOSTILE}" in page.text
    assert ("This was not recorded: Mine" in page.text, browser.offered()) == (True, set())


def test_of_people_who_accept_at_once_one_succeeds(browser):
    stale = browser.incident
    with ThreadPoolExecutor(4) as pool:
        tries = [pool.submit(accept, browser.store, stale, name, name) for name in "abcd"]
    (won,) = (each.result() for each in tries if not isinstance(each.exception(), ClosedError))
    assert browser.incident.acceptance == won


def test_a_mute_and_its_undoing_are_each_recorded_once(browser):
    for _ in range(2):
        browser.send(do="mute", case="h*", until="2999-01-01", note="Noisy")
    assert ("h* is muted until 2999-01-01: Noisy" in browser.page().text, "unmute" in browser.offered()) == (
        True,
        True,
    )
    assert "Noisy by ada on" in browser.page("").text
    for _ in range(2):
        browser.send("bob", do="unmute", case="h*")

    assert [each.user for each in all_mutes(browser.store)] == ["ada", "bob"]
    assert ("bob unmuted h*" in browser.page().text, "unmute" in browser.offered()) == (True, False)


def test_the_command_line_records_who_acted(browser, cli):
    cli("incidents", "mute", "hit", "--until", "2999-01-01")
    assert cli("incidents", "unmute", "hit").stdout == "hit is not muted.\n"
    assert [cli("incidents", "accept", browser.id, "--reason", "Meant").returncode for _ in range(2)] == [
        0,
        0,
    ]

    shown = " ".join(cli("incidents", "show", browser.id).stdout.split())

    for action in ("muted hit until 2999-01-01", "unmuted hit", "accepted it: Meant"):
        assert f"UTC {getpass.getuser()} {action}" in shown


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"do": "accept", "reason": " "}, "needs a reason"),
        ({"do": "mute", "case": HOSTILE, "until": "2999-01-01", "note": "Why"}, "No case of this incident"),
        ({"do": "mute", "case": "hit", "until": "soon"}, "not a date"),
        ({"do": "mute", "case": "hit", "until": "2020-01-01"}, "in the past"),
        ({"do": "check", "build": "my branch"}, "Unknown build"),
        ({"do": "check", "build": "git:repo"}, "names no revision"),
        ({"do": "check", "build": FIX, "base": "nightly:monday"}, "not a date"),
        ({"do": "check", "build": "nightly:latest", "base": "nightly:latest"}, "only for a fix"),
    ],
)
def test_a_mistake_changes_nothing_and_the_form_keeps_what_was_typed(browser, fields, cause):
    stored = browser.store.keys("")
    with pytest.raises(IncidentError, match=cause) as refused:
        browser.send(**fields)

    page = browser.page(refusal=Refusal(IncidentForm(**fields), str(refused.value)))

    assert (browser.store.keys(""), browser.dags.states, cause in page.text) == (stored, {}, True)
    assert set(fields.items()) <= {(each["name"], each["value"]) for each in page.all("input")}


def test_a_build_with_a_password_goes_into_no_run(browser):
    with pytest.raises(IncidentError, match="password or token"):
        browser.send(do="check", build="git:https://ada:hunter2secret@example.org/repo@fix")
    assert browser.dags.states == {}


def test_a_bisection_is_asked_for_once_and_again_after_it_fails(browser):
    browser.send(do="bisect")
    browser.send("bob", do="bisect")

    (run,) = browser.dags.states
    assert (
        f"ada asked for a bisection Run {run[1]}: queued" in browser.page().text,
        "bisect" in browser.offered(),
    ) == (
        True,
        False,
    )

    browser.dags.states[run] = "failed"
    record_failed_run(browser.store, browser.incident, FailedRun(*run, NOW, "No space left."))
    assert "latest run: failed: No space left." in browser.page().text
    browser.send("bob", do="bisect")
    assert ([each.user for each in browser.incident.requests], len(browser.dags.states)) == (
        ["ada", "bob"],
        2,
    )


def test_a_nights_own_run_or_an_answer_needs_no_other_run(browser):
    announce(browser.store)
    browser.dags.states[BISECTION, f"{browser.id}-attempt-1-round-1"] = "running"
    browser.send(do="bisect")
    assert len(browser.dags.states) == 1

    browser.dags.states.clear()
    blame(browser.store, browser.incident)
    browser.send(do="bisect")
    assert (browser.dags.states, "bisect" in browser.offered()) == ({}, False)


def test_two_people_who_ask_for_one_check_at_once_get_one_run(browser, monkeypatch):
    stale = browser.incident
    browser.send(do="check", build=FIX)
    browser.send(do="check", build=FIX)
    with monkeypatch.context() as patch:
        patch.setattr(browser.dags, "runs", lambda *_: [])
        submit(browser.store, stale, IncidentForm(do="check", build=FIX), "bob", browser.dags)
    browser.send("eve", do="check", build="nightly:latest")

    assert ([each.user for each in browser.incident.requests], len(browser.dags.states)) == (
        ["ada", "eve"],
        2,
    )
    page = browser.page()
    assert f"ada asked to check {FIX} Run {browser.incident.requests[0].run}: queued" in page.text
    assert any("data-live" in section for section in page.all("section"))


def test_an_old_incident_that_is_accepted_now_is_the_last_closed(browser):
    for night in range(3, 9):
        record_signals(browser.store, newer := incident(control=night - 1, night=night))
        recover(browser.store, newer)
    browser.send(reason="Meant")
    closed = read_overview(browser.workspace, Snapshot(browser.store), NOW.date()).closed
    assert [each.incident.night for each in closed] == [date(night) for night in (2, 8, 7, 6, 5)]


@pytest.mark.parametrize("since", [date(4), None], ids=["recorded", "older release"])
def test_a_stuck_bisection_says_since_when_and_what_to_do(browser, cli, since):
    store = browser.store
    announce(store)
    assert "Bisecting" in browser.page().text
    store.delete(*store.keys("bisections/_progress/"))
    if since:
        store.create(f"bisections/_progress/{browser.id}/{since:%Y%m%d}T0930Z", b"")
    failed = FailedRun(BISECTION, "round-1", NOW, "No GPU.")
    record_failed_run(store, browser.incident, failed)
    record_failed_run(store, browser.incident, replace(failed, dag=CHECK_FIX, reason="Unrelated."))

    texts = [browser.page(path).text for path in (None, "", "incidents")]
    texts += [digest_text(browser.workspace, NOW.date()), cli("incidents").stdout]
    texts.append(cli("incidents", "show", browser.id).stdout)

    for text in (" ".join(each.split()) for each in texts):
        assert f"no progress since {since or date(2)}. Its run round-1 failed: No GPU." in text
        assert (f"torchhound incidents bisect {browser.id}" in text, "Bisecting" in text) == (True, False)
    assert ("1 stuck bisection." in texts[1], "Resume bisection" in texts[0]) == (True, True)
    for path in ("bisections", f"bisections/{browser.id}"):
        assert f"Stuck since {since or date(2)}" in browser.page(path).text

    note_progress(store, browser.id)
    assert json.loads(cli("incidents", "--format", "json").stdout)["incidents"][0]["stuck_since"] is None


def test_the_start_of_an_id_opens_its_incident_or_lists_those_that_fit(browser, cli):
    others = (incident(control=night - 1, night=night) for night in range(3, 200))
    record_signals(browser.store, twin := next(each for each in others if each.id[0] == browser.id[0]))

    assert f"incident {browser.id}" in browser.page(f"incidents/{browser.id[:8].upper()}").text
    links = browser.page(f"incidents/{twin.id[0]}").addresses
    message = cli("incidents", "show", twin.id[0]).stderr
    assert all(f"../incidents/{each}" in links and each in message for each in (browser.id, twin.id))

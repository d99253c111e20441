import json

import pytest
from typer.testing import CliRunner

from tests.nights.simulated import date
from tests.notify.github.made_up import announce, recover, row
from tests.store.made_up import write_verdicts
from torchhound.base.errors import TorchhoundError
from torchhound.bisection.state import cancel
from torchhound.cli.incidents import incidents
from torchhound.incidents.records import read_incidents


def run(*arguments):
    return CliRunner().invoke(incidents, arguments, catch_exceptions=False)


@pytest.fixture
def incident(workspace):
    write_verdicts(workspace.store, "cpu", date(2), "r", [row("hit")])
    return announce(workspace.store)


def test_a_format_may_stand_before_the_subcommand(incident):
    assert json.loads(run("--format", "json", "list").stdout)["incidents"][0]["id"] == incident.id
    assert json.loads(run("--format", "json", "show", incident.id.upper()).stdout)["id"] == incident.id


def test_an_empty_id_accepts_nothing(incident, workspace):
    with pytest.raises(TorchhoundError, match="id is empty"):
        run("accept", "", "--reason", "Intended.")
    assert [each.state for each in read_incidents(workspace.store)] == ["open"]


def test_a_mistyped_store_does_not_pass_for_a_healthy_one(incident):
    with pytest.raises(TorchhoundError, match="There is no store at"):
        run("--store", "mistyped")
    assert run().stderr == ""


def test_a_cancelled_bisection_is_not_listed_as_inconclusive(incident, workspace):
    cancel(workspace.store, incident.id, "It recovered.")
    recover(workspace.store, incident)
    assert "inconclusive" not in run().stdout


def test_a_mute_says_what_holds_after_it(incident):
    muted = run("mute", "h*", "--until", "2999-01-01", "--reason", "Noisy")
    assert (muted.stdout, muted.stderr) == ("h* is muted until 2999-01-01.\n", "")
    assert "`Noisy`" in run("--format", "markdown").stdout
    assert "by the mute of h*" in run("mute", "hit", "--until", "2020-01-01").stdout
    assert "is not muted" in run("mute", "h*", "--until", "2020-01-01").stdout
    assert "No case" in run("mute", "hti", "--until", "2999-01-01").stderr

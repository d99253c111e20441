"""`incidents check` on simulated samples. Night 2 is bad, and the wheel of night 3 stands for the fix."""

import itertools
import json

import pytest

from tests import in_process
from tests.nights.simulated import date
from tests.pages.reader import Page
from torchhound.incidents import checks
from torchhound.incidents.recovery import clean_pairs_needed
from torchhound.pages.site import Site
from torchhound.store.verdicts import read_verdicts

cli = in_process.cli


def levels(good, bad, fix):
    """Each is a value, or a function that gives the next one."""
    by_night = {0: good, 1: good, 2: bad, 3: fix}
    return lambda night: by_night[night]() if callable(by_night[night]) else by_night[night]


def fails_once_in(runs):
    return itertools.cycle([*[1] * (runs - 1), None]).__next__


@pytest.fixture
def check(cli, monkeypatch):
    def run(world):
        if not world.incidents():
            world.run(2)
        world.publish(3)
        monkeypatch.setattr(checks, "run_experiment", world.measure)
        done = cli(
            "incidents", "check", world.incidents()[0].id[:6], f"nightly:{date(3)}", "--format", "json"
        )
        done.result = json.loads(done.stdout)
        return done

    return run


@pytest.mark.parametrize(
    ("bad", "fix", "status", "outcome", "share"),
    [
        (3, 1, 0, "fixed", 1),
        (3, 0.8, 0, "fixed", 1.1),
        (3, 2, 1, "partial", 0.5),
        (1.036, 1.018, 1, "partial", 0.5),
        (3, 3, 1, "not_fixed", 0),
        (3, 4, 1, "not_fixed", -0.5),
        (3, None, 1, "broken", None),
        (3, NotImplemented, 1, "broken", None),
    ],
)
def test_a_slowdown(nights, check, bad, fix, status, outcome, share):
    done = check(nights({"hit": 0.002}, hit=levels(1, bad, fix)))
    (signal,) = done.result["signals"]
    assert (done.returncode, done.result["outcome"], done.result["warning"]) == (status, outcome, "")
    assert signal["share"] == pytest.approx(share, abs=0.05)


def test_a_fix_of_one_case_in_two_is_partial(nights, check):
    done = check(nights(one=levels(1, 3, 1), two=levels(1, 2, 2)))
    assert [each["outcome"] for each in done.result["signals"]] == ["fixed", "not_fixed"]
    assert (done.returncode, done.result["outcome"]) == (1, "partial")


@pytest.mark.parametrize("bad", [3, None])
def test_a_machine_that_does_not_show_the_incident_proves_no_fix(nights, check, bad):
    world = nights({"hit": 0.002}, hit=levels(1, bad, 1))
    world.run(2)
    world.cases["hit"] = levels(1, 1, 1)
    done = check(world)
    assert (done.returncode, done.result["outcome"]) == (2, "inconclusive")
    assert "torchhound: Cannot tell whether this build fixes hit" in done.stderr


@pytest.mark.parametrize(("outputs", "outcome"), [("aab", "broken"), ("abb", "fixed")])
def test_a_fast_fix_must_not_change_the_output(nights, check, outputs, outcome):
    world = nights(hit=levels(1, 3, 1))
    world.run(2)
    world.outputs["hit"] = levels(*outputs)
    assert check(world).result["outcome"] == outcome


@pytest.mark.parametrize(
    ("bad", "fix", "outcome"),
    [(1, None, "fixed"), (3, None, "fixed"), (1, 1, "not_fixed"), (1, 8, "partial"), (3, 3, "not_fixed")],
)
def test_a_crash_in_one_of_so_many_runs(nights, check, bad, fix, outcome):
    world = nights(hit=levels(1, fails_once_in(bad), fails_once_in(fix) if fix else 1))
    done = check(world)
    seen, (signal,) = world.incidents()[0].signals[0].verdict, done.result["signals"]
    assert done.returncode == (outcome != "fixed")
    assert signal["outcome"] == outcome
    if outcome == "fixed":
        assert signal["against_good"]["pairs"] >= clean_pairs_needed(seen.failures, seen.pairs)


def test_a_crash_that_is_fixed_at_a_cost_says_so(nights, check):
    done = check(nights(hit=levels(1, None, 2)))
    assert (done.returncode, [row["verdict"] for row in done.result["other_signals"]]) == (0, ["regressed"])


@pytest.mark.parametrize(("fix", "status"), [("right", 0), ("wrong", 1), ("another", 1), (None, 2)])
def test_a_wrong_output(nights, check, fix, status):
    world = nights(hit=lambda night: 1)
    world.outputs["hit"] = levels("right", "wrong", fix)
    assert check(world).returncode == status


def test_checks_are_kept_on_the_incident_which_stays_open(nights, check, cli):
    world = nights(hit=levels(1, 3, 2))
    check(world)
    store, series = world.workspace.store, read_verdicts(world.workspace.store, "cpu", date(0), date(9))
    world.cases["hit"] = levels(1, 3, 1)
    check(world)
    (incident,) = world.incidents()
    (first, _) = store.keys(f"incidents/cpu/{incident.id}/check-")
    store.replace(first, b"{")

    shown = json.loads(cli("incidents", "show", incident.id, "--format", "json").stdout)
    assert (shown["state"], [each["outcome"] for each in shown["checks"]]) == ("open", ["partial", "fixed"])
    for text in (
        cli("incidents", "show", incident.id).stdout,
        cli("incidents", "show", incident.id, "--format", "markdown").stdout,
        Page(Site(world.workspace, date(3)).page(f"incidents/{incident.id}")).text,
    ):
        assert ("fixes only part of the incident" in text, "fixes the incident" in text) == (True, True)
    assert read_verdicts(store, "cpu", date(0), date(9)) == series
    assert store.folders("samples/target=cpu/") == [f"date={date(2)}"]
    assert f"Repaired {first}" in cli("rebuild").stdout

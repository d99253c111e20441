"""The tasks and jobs of `check_fix`, without a scheduler. Night 2 is bad, and night 3's wheel is the fix."""

import datetime as dt
from dataclasses import replace
from types import SimpleNamespace

import pytest

from tests import in_process
from tests.nights import conftest, simulated
from tests.nights.simulated import date
from torchhound.base.errors import TorchhoundError
from torchhound.base.names import CHECK_FIX
from torchhound.builds.workspace import Workspace
from torchhound.cluster.orders import is_trusted, store_of
from torchhound.comparisons.listing import newest_comparisons
from torchhound.incidents import checks
from torchhound.incidents.check_requests import as_untrusted
from torchhound.records.build import Build
from torchhound.settings.model import Settings
from torchhound.store.snapshot import Snapshot

nights, cli = conftest.nights, in_process.cli


@pytest.fixture
def world(nights):
    world = nights(hit=lambda night: 3 if night == 2 else 1)
    world.run(2)
    world.publish(3)
    return world


@pytest.fixture
def tasks(world, monkeypatch):
    from torchhound_airflow import check_fix

    def measure(job, workspace):
        with monkeypatch.context() as patch:
            patch.setattr(world, "workspace", workspace)
            world.measure(job)

    monkeypatch.setattr(checks, "run_experiment", measure)

    def in_run(build):
        context = {
            "params": {"incident": world.incidents()[0].id[:5], "build": build, "base": None},
            "run_id": "manual__1",
            "dag_run": SimpleNamespace(triggering_user_name="ada", run_after=dt.datetime.now(dt.UTC)),
            "ti": SimpleNamespace(dag_id=CHECK_FIX, run_id="manual__1", task_id="prepare"),
        }
        monkeypatch.setattr(check_fix, "get_current_context", lambda: context)
        return check_fix, context

    return in_run


def run_all(dag, cli):
    prepared = dag.plan.function()
    for order in (*prepared, *dag.plan_measuring.function(prepared)):
        done = cli("run-job", order["job"], "--store", store_of(order, Workspace().settings))
        assert done.returncode == 0, done.stderr
    dag.report.function(prepared)
    return prepared[0]


def test_a_run_records_one_request_and_one_check_however_often_it_is_cleared(world, tasks, cli):
    dag, _ = tasks(f"nightly:{date(3)}")
    assert all(is_trusted(run_all(dag, cli)) for _ in range(2))

    (request,), (check,) = world.incidents()[0].requests, world.incidents()[0].checks
    assert (request.user, request.build, request.run) == ("ada", f"nightly:{date(3)}", "manual__1")
    assert (check.outcome, check.user, check.run) == ("fixed", "ada", "manual__1")


def test_in_a_cluster_an_unknown_wheel_stays_out_of_our_store(world, tasks, cli, monkeypatch, tmp_path):
    monkeypatch.setenv("TORCHHOUND_RUNNER", "kubernetes")
    wheel = str(next((tmp_path / "index").rglob(f"*dev{date(3):%Y%m%d}*.whl")))
    dag, _ = tasks(wheel)
    with pytest.raises(TorchhoundError, match="must run isolated"):
        dag.plan.function()
    monkeypatch.setenv("TORCHHOUND_KUBERNETES__PULL_REQUESTS__STORE", "s3://pulls")
    monkeypatch.setattr(Settings, "isolated_store", lambda _, name: str(tmp_path / name))
    night_of = simulated.night_of
    monkeypatch.setattr(simulated, "night_of", lambda build: night_of(build) if build.variant else 3)
    before = set(world.workspace.store.keys(""))

    assert not is_trusted(run_all(dag, cli))

    (check,) = world.incidents()[0].checks
    assert (check.outcome, check.build, "untrusted code" in check.warning) == (
        "fixed",
        Build(name=wheel),
        True,
    )
    with pytest.raises(TorchhoundError, match="too large"):
        as_untrusted(replace(check, machine_class="long " * 30_000), wheel)
    assert {key.partition("/")[0] for key in set(world.workspace.store.keys("")) - before} == {
        "incidents",
        "copies",
        "comparisons",
        "catalog",
    }
    summaries, _ = newest_comparisons(Snapshot(world.workspace.store), 0, 10)
    assert [(each.incident, each.is_isolated, each.state) for each in summaries.values()] == [
        (world.incidents()[0].id, True, "judged")
    ] * 2


def test_a_failed_run_says_why_on_its_incident(world, tasks, cli):
    from torchhound_airflow.incident_records import record_failure

    dag, context = tasks("nightly:2020-01-01")
    failed = cli("run-job", dag.plan.function()[0]["job"])
    record_failure(context | {"exception": TorchhoundError(failed.stderr.splitlines()[-1])})

    shown = cli("incidents", "show", world.incidents()[0].id, "--format", "markdown").stdout
    assert ("asked to check `nightly:2020-01-01`" in shown, "has no wheel" in shown) == (True, True)

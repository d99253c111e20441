"""Nights that follow a git branch, with a real repository and made-up samples."""

import datetime as dt
import json
import os
from unittest import mock

import pytest

from tests import in_process, toy
from tests.nights import simulated
from tests.nights.simulated import Nights, date, number, spans
from torchhound.base.errors import TorchhoundError
from torchhound.bisection.state import read_request
from torchhound.builds.failures import BuildFailedError
from torchhound.builds.recipes import Compiler
from torchhound.builds.workspace import Workspace
from torchhound.cli.opening import workspace_for
from torchhound.cluster.manifest import pod_manifest
from torchhound.comparisons.comparison import plan_comparison
from torchhound.comparisons.reproduce import reproduce_command
from torchhound.doctor.repair import repair_store
from torchhound.doctor.services import check_services
from torchhound.incidents.announcements import announced_groups
from torchhound.nights.compiling import night_builds
from torchhound.nights.plan import NoCommitError, plan_night
from torchhound.nights.retention import prune_mirror
from torchhound.nights.runs import NightRun
from torchhound.pages.overview import read_overview
from torchhound.settings.loading import load_settings
from torchhound.store.copies import copied_keys, copy_key
from torchhound.store.snapshot import Snapshot

cli = in_process.cli


class Branch(Nights):
    """The case `work` takes the seconds that each commit was given. A commit with none does not build."""

    def __init__(self, history):
        self.history, self.seconds, self.compiled = history, {}, []
        self.head = self.commit(0, amend=True)
        super().__init__(Workspace(), None, {"calm": lambda night: 1, "work": self._seconds})
        self.keeps_summaries = False

    def commit(self, day, seconds=1, amend=False):
        with mock.patch.dict(os.environ, GIT_COMMITTER_DATE=f"{date(day)}T12:00:00Z"):
            message = f"Change {len(self.seconds)}"
            self.history.git("commit", "-q", "--allow-empty", "-m", message, *["--amend"] * amend)
        self.seconds[commit := self.history.git("rev-parse", "HEAD")] = seconds
        return commit

    def branch(self):
        return self.workspace.for_target("cpu").nightlies("cpu")

    def publish(self, night):
        pass

    def quiet(self, night, **how):
        with pytest.raises(NoCommitError):
            self.run(night, **how)

    def compile(self, compiler, inputs, scratch):
        self.compiled.append(inputs.commit)
        if self.seconds[inputs.commit] is None:
            raise BuildFailedError(f"Commit {inputs.commit[:12]} does not build: a syntax error")
        return toy.make_wheel(scratch, code=f"# {inputs.commit}")

    def _seconds(self, night):
        return self.seconds[self._days.commit(date(night))]

    def measure(self, job, workspace=None):
        self._days = self.branch().days
        super().measure(job, workspace)


@pytest.fixture
def world(history, monkeypatch):
    targets = {name: {"branch": "main", "repo": str(history.path)} for name in ("cpu", "other")}
    monkeypatch.setenv("TORCHHOUND_TARGETS", json.dumps(targets))
    monkeypatch.setenv("TORCHHOUND_NIGHTLY__SELF_CHECK_CASES", "0")
    monkeypatch.setenv("TORCHHOUND_NIGHTLY__ANCHOR_WEEKDAY", "1")
    made = Branch(history)
    monkeypatch.setattr(Compiler, "_compile", lambda *arguments: made.compile(*arguments))
    return made


def compared(night):
    return [(each.role, number(each.control)) for each in night.plan.comparisons]


@pytest.mark.parametrize("order", [range(6), reversed(range(6)), (3, 0, 5, 1, 4, 2)])
def test_dates_get_the_same_first_parents_in_any_order(world, history, order):
    world.commit(1)
    second = world.commit(1)
    history.git("switch", "-q", "-c", "side")
    world.commit(2)
    history.git("switch", "-q", "main")
    with mock.patch.dict(os.environ, GIT_COMMITTER_DATE=f"{date(3)}T23:59:59Z"):
        history.git("merge", "-q", "--no-ff", "side", "-m", "Merge")
    merge = history.git("rev-parse", "HEAD")
    world.commit(9)  # from a machine whose clock is ahead
    last = world.commit(5)

    commits = {day: world.branch().days.record(date(day)) for day in order}

    assert commits == {0: world.head, 1: second, 2: second, 3: merge, 4: merge, 5: last}


def test_today_has_the_head_and_keeps_it(world):
    today = dt.datetime.now(dt.UTC).date()
    ahead = world.commit(number(today) + 3)
    assert world.branch().days.record(today) == ahead
    world.commit(1)
    assert world.branch().days.record(today) == ahead


def test_a_commit_that_is_pushed_days_late_is_measured_by_the_next_night(world):
    first = world.commit(1)
    world.run(1)
    world.quiet(2)
    late = world.commit(1, seconds=3)

    night = world.run(3)

    assert (compared(night), spans(world.announced)) == ([("night", 2)], [(["work"], 2, 3, "open")])
    job = night.plan.jobs[0]
    builds = f"git:{world.history.path}@{first} git:{world.history.path}@{late}"
    assert reproduce_command(job, job.control, job.treatment, "").startswith(
        f"torchhound ab {builds} --suite"
    )


def test_a_day_with_no_commit_is_a_success_that_still_follows_up(world):
    world.commit(1)
    world.run(1)
    world.quiet(2)
    overview = read_overview(world.workspace, Snapshot(world.workspace.store), date(2))
    assert (overview.targets[0].warnings, overview.targets[0].status) == ([], f"{date(2)}: no new commit.")
    world.commit(3, seconds=3)
    assert compared(world.run(3)) == [("night", 2)]

    night = world.run(4)

    assert (compared(night), night.status.state, night.status.notes) == ([("follow_up", 2)], "worse", ())
    world.failing_jobs = {("follow_up", 0)}
    world.run(5)
    assert spans(world.incidents()) == [(["work"], 2, 3, "open")]
    world.failing_jobs = set()
    world.commit(6)
    world.run(6)
    assert spans(world.incidents()) == [(["work"], 2, 3, "recovered")]
    assert len(world.announced) == 1


def test_commits_of_a_missed_night_are_measured_although_the_branch_has_not_moved_since(world):
    world.quiet(1)
    world.commit(2, seconds=3)
    assert compared(world.run(4)) == [("follow_up", 0)]
    assert spans(world.announced) == [(["work"], 0, 4, "open")]
    (again,) = world.run(5).plan.jobs
    assert again.selection.names == ("work",)


def test_a_head_that_does_not_build_fails_each_night_and_hides_nothing(world):
    world.commit(1)
    world.run(1)
    world.commit(2, seconds=3)
    broken = world.commit(2, seconds=None)
    for night in (2, 3):
        with pytest.raises(TorchhoundError, match=f"{broken[:12]} does not build"):
            world.run(night)
    world.commit(20, seconds=3)
    world.compiled.clear()

    night = world.run(20)

    assert (compared(night)[0], world.compiled.count(broken)) == (("night", 1), 1)
    assert spans(world.announced) == [(["work"], 1, 20, "open")]


def test_a_bisection_starts_among_the_nights_that_are_compiled_already(world):
    commits = [world.commit(1), world.commit(2), world.commit(3), world.commit(4, seconds=3)]
    world.run(1)
    world.branch().prepare(date(3))
    world.failing_jobs = {("night", 0)}
    world.run(4)

    request = read_request(world.workspace.store, world.announced[0].id)

    assert [each.commit for each in request.wheels] == [commits[0], *commits[2:]]
    assert request.repo == str(world.history.path)


def test_after_a_force_push_the_new_commits_are_searched(world, history):
    kept = world.commit(1)
    world.run(1)
    world.commit(2)
    world.run(2)
    new = [world.commit(3, seconds=3, amend=True), world.commit(3, seconds=3)]
    history.git("reflog", "expire", "--expire=now", "--all")
    history.git("prune")

    world.run(3)

    assert read_request(world.workspace.store, world.announced[0].id).commits == (kept, *new)


def test_build_jobs_compile_all_that_the_plan_needs(world, cli):
    world.commit(1)
    broken, head = world.commit(2, seconds=None), world.commit(3)
    run = world.night_run(3, backfill=True)

    jobs = night_builds(world.workspace, run)

    assert (set(jobs), world.compiled) == ({broken, head}, [])
    with pytest.raises(TorchhoundError, match="not compiled yet"):
        plan_night(Workspace(compiles_nights=False), run)
    for job in jobs.values():
        (container,) = pod_manifest(load_settings(), {"job": job, "label": "", "target": None})["spec"][
            "containers"
        ]
        with mock.patch.dict(os.environ, TORCHHOUND_TARGETS=""):
            assert cli(*container["args"]).returncode == 0
    world.compiled.clear()
    assert (plan_night(Workspace(compiles_nights=False), run).control, world.compiled) == (date(1), [])


def test_old_wheels_are_deleted_and_compiled_again_when_needed(world):
    old, shared = world.commit(1), world.commit(2)
    builds = {day: world.branch().prepare(date(day)) for day in (0, 1, 2, 150)}

    gone = prune_mirror(world.workspace.for_target("cpu"), "cpu", date(180))

    assert gone == [date(1), date(2)]
    assert [day for day, build in builds.items() if not world.workspace.store.exists(build.wheel.key)] == [1]
    assert world.workspace.store.exists(world.branch().prepare(date(1)).wheel.key)
    assert (world.compiled.count(old), world.compiled.count(shared)) == (2, 1)


def test_a_rebuilt_incident_still_knows_its_repository(world):
    world.commit(1, seconds=3)
    world.run(1)
    store = world.workspace.store
    for key in copied_keys(store, "incidents/"):
        store.delete(key)
        store.delete(copy_key(key))

    repair_store(world.workspace, date(0), date(1), everything=False)

    assert [each.source.repo for each in world.incidents()] == [str(world.history.path)]


def test_only_targets_with_the_same_source_share_an_announcement(world, index, monkeypatch):
    monkeypatch.setenv("TORCHHOUND_TARGETS__INDEXED__PACKAGE", "toy")
    world.workspace = Workspace()
    world.commit(1, seconds=3)
    for day in (0, 1):
        index.publish(date(day), code=f"NIGHT = {day}")
    for target in ("cpu", "indexed", "other"):
        simulated.sequence.run_night(world.workspace, NightRun(target, date(1), "run"), world.measure)

    groups = announced_groups(world.workspace.store)

    assert sorted(sorted(each.target for each in group) for group in groups) == [
        ["cpu", "other"],
        ["indexed"],
    ]


@pytest.mark.parametrize(
    ("variable", "value", "arguments", "cause"),
    [
        ("BRANCH", "mian", [], "has no branch mian. The nearest names are main."),
        ("BRANCH", "main~1", [], "has no branch main~1"),
        ("PACKAGE", "torch", [], 'Give its target package = "toy"'),
        ("VARIANT", "cu130", [], "follows a branch, so it can have no index_url or variant"),
        ("DEVICE", "cpu", ["2020-01-01"], f"The branch main starts on {date(0)}."),
        ("DEVICE", "cpu", ["2999-01-01"], "has not begun"),
    ],
)
def test_a_mistake_is_named(world, cli, monkeypatch, variable, value, arguments, cause):
    monkeypatch.setenv(f"TORCHHOUND_TARGETS__CPU__{variable}", value)
    night = cli("night", *arguments, "--target", "cpu")
    assert (night.returncode, night.stdout) == (2, "")
    assert cause in " ".join(night.stderr.split())


def test_the_command_succeeds_on_a_day_with_no_commit(world, cli):
    night = cli("night", date(2), "--target", "cpu", "--format", "json")
    report = json.loads(night.stdout)
    assert (night.returncode, report["rows"], report["nights"][0]["status"]) == (0, [], "no_commit")


def test_ab_takes_a_targets_own_builds_and_says_so_where_they_need_its_recipe(world, suite, monkeypatch):
    monkeypatch.setenv("TORCHHOUND_TARGETS__OTHER__RECIPE__COMMAND", "make")
    head = world.commit(1)

    job = plan_comparison(
        workspace_for(target="other"), "run", f"nightly:{date(0)}", "nightly:latest", suite=str(suite)
    )

    assert (job.control.commit, job.treatment.commit) == (world.head, head)
    command = reproduce_command(job, job.control, job.treatment, "")
    assert (f"@{head} " in command, command.endswith("--set recipe.command=make")) == (True, True)


def test_doctor_checks_the_branch_and_asks_no_index(world, monkeypatch):
    monkeypatch.setenv("TORCHHOUND_TARGETS__OTHER__BRANCH", "mian")
    found = [str(each) for each in check_services(load_settings())]
    assert [each for each in found if "'index'" in each] == []
    assert any("branch main" in each and "'ok'" in each for each in found)
    assert any("has no branch mian" in each and "'problem'" in each for each in found)

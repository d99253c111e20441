import hashlib
import json
import math
import shlex
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests import in_process, projects, toy

INIT = "toy/__init__.py"
RUN = ("--command", "sh run.sh")

cli = in_process.cli


@pytest.fixture
def bisect(history, cli, monkeypatch):
    monkeypatch.setenv("TORCHHOUND_JUDGING__LIMITS", json.dumps([{"floor": 0.25, "tolerance": 1.0}]))

    def run(*options, repo=None, good=1, bad=-1):
        good, bad = (history.commits[end] if isinstance(end, int) else end for end in (good, bad))
        ends = ("--repo", repo or history.path, "--good", good, "--bad", bad)
        done = cli("bisect", *ends, "--format", "json", *options)
        assert "Internal error" not in done.stderr
        done.result = json.loads(done.stdout) if done.returncode < 2 else None
        done.blamed = done.result and [culprit["commits"] for culprit in done.result["culprits"]]
        return done

    return run


def scripts(history, changes, length=8, name="run.sh"):
    """Commits 1 to `length`, of which those in `changes` give the script a new text."""
    for number in range(1, length + 1):
        history.commit({name: changes[number]} if number in changes else None)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: (hashlib.sha256(path.read_bytes()).digest(), path.stat().st_mtime_ns) for path in files}


def test_a_command_names_the_commit_and_leaves_a_dirty_checkout_alone(history, bisect, cli, tmp_path):
    scripts(history, {1: "echo warming up; echo 10", 21: "echo 30; echo"}, length=32)
    (history.path / "run.sh").write_text("echo 1000")
    (history.path / "untracked").write_text("")
    before = contents(history.path)

    done = bisect(*RUN)

    assert (done.returncode, done.result["outcome"], done.blamed) == (1, "found", [[history.commits[21]]])
    (culprit,) = done.result["culprits"]
    assert (culprit["ratio"], "inside" in culprit) == (pytest.approx(3), False)
    assert done.result["builds"] <= 9
    assert f"[{'#' * 31}] 31 commits" in done.stderr
    assert f"[{'.' * 19}#{'.' * 11}] 1 commit" in done.stderr
    assert contents(history.path) == before
    assert not list(tmp_path.glob("home/cache/checkouts/*"))
    again = cli(*shlex.split(culprit["reproduce"])[1:])
    assert (again.returncode, "Change 21" in again.stdout) == (1, True)


@pytest.mark.parametrize(
    ("good", "bad", "options", "ratio"),
    [(30, 10, ["--higher-is-better"], pytest.approx(1 / 3)), (0, 5, [], None), (-9, -3, [], None)],
)
def test_values_of_any_sign(history, bisect, good, bad, options, ratio):
    scripts(history, {1: f"echo {good}", 5: f"echo {bad}"})
    done = bisect(*RUN, *options)
    assert (done.blamed, done.result["culprits"][0]["ratio"]) == ([[history.commits[5]]], ratio)


def test_an_improvement_has_no_culprit_and_is_measured_anew_each_time(history, bisect, tmp_path):
    scripts(history, {1: "echo 30", 5: "echo 10"})
    command = ("--command", f"echo >> {tmp_path}/runs; sh run.sh")
    first, second = bisect(*command), bisect(*command)
    assert (first.returncode, first.result["outcome"], first.result["builds"]) == (0, "not_reproduced", 2)
    assert (
        len((tmp_path / "runs").read_text()) == first.result["measurements"] + second.result["measurements"]
    )


def test_commits_that_cannot_be_tested_widen_the_range(history, bisect):
    steps = {1: "echo echo 1", 3: "false", 4: "echo exit 125", 5: "echo exit 1", 6: "echo echo 3"}
    scripts(history, steps, name="make.sh")
    assert bisect(*RUN, "--build-command", "sh make.sh > run.sh").blamed == [history.commits[3:7]]


@pytest.mark.parametrize(
    ("fault", "error"),
    [
        ("echo oops >&2; exit 3", "status 3: oops"),
        ("sleep 60", "did not end"),
        ("echo >> runs; [ $(($(wc -l < runs) % 3)) != 0 ]", "status 1"),
    ],
    ids=["crash", "hang", "flaky"],
)
def test_a_failure_is_bisected_for(history, bisect, monkeypatch, fault, error):
    hangs = "sleep" in fault
    monkeypatch.setenv("TORCHHOUND_BISECTING__COMMAND_TIMEOUT", "0.5" if hangs else "60")
    scripts(history, {1: "true", 2 if hangs else 5: fault}, length=2 if hangs else 8)
    done = bisect(*RUN)
    assert done.blamed == [[history.commits[2 if hangs else 5]]]
    assert error in done.result["culprits"][0]["error"]


def test_the_budget_of_builds_ends_with_a_range_that_holds_the_culprit(history, bisect):
    scripts(history, {1: "echo 1", 6: "echo 30"}, length=17)
    done = bisect(*RUN, "--max-builds", 3)
    assert (done.blamed, done.result["builds"]) == ([history.commits[2:10]], 3)
    assert "budget" in done.result["reason"]


def test_the_budget_of_time_blames_nobody_unconfirmed(history, bisect):
    scripts(history, {1: "echo 1", 6: "echo 3"})
    done = bisect(*RUN, "--max-hours", 1e-9)
    assert (done.returncode, done.result["outcome"], done.blamed) == (0, "inconclusive", [])


def test_a_killed_bisection_resumes(history, bisect, tmp_path):
    scripts(history, {1: "echo 1", 11: "echo 3"}, length=16)
    builds, pause = tmp_path / "builds", tmp_path / "pause"
    wait = f"while [ -e {pause} ] && [ $(wc -l < {builds}) = 4 ]; do sleep 0.05; done"
    options = (*RUN, "--build-command", f"git rev-parse HEAD >> {builds}; {wait}")
    ends = ("--repo", history.path, "--good", history.commits[1], "--bad", "HEAD")
    pause.touch()
    builds.touch()
    with subprocess.Popen([sys.executable, "-m", "torchhound", "bisect", *ends, *options]) as process:
        while len(builds.read_text().split()) < 4 and process.poll() is None:
            time.sleep(0.05)
        process.kill()
    pause.unlink()

    done = bisect(*options)

    assert (done.blamed, "Resuming" in done.stderr) == ([[history.commits[11]]], True)
    assert len(builds.read_text().split()) == done.result["builds"] + 1  # only the one that was cut short


def test_a_shallow_clone_works_if_it_holds_the_range(history, bisect, tmp_path):
    scripts(history, {1: "echo 1", 7: "echo 3"})
    history.git("clone", "--quiet", "--depth=4", history.path.as_uri(), tmp_path / "shallow")
    assert bisect(*RUN, repo=tmp_path / "shallow", good=5).blamed == [[history.commits[7]]]
    refused = bisect(*RUN, repo=tmp_path / "shallow")
    assert (refused.returncode, "--unshallow" in refused.stderr) == (2, True)


@pytest.mark.parametrize(
    ("options", "ends", "message"),
    [
        (RUN, {"good": 3, "bad": 1}, "Swap them"),
        (RUN, {"good": "orphan"}, "not an ancestor"),
        (RUN, {"good": 3}, "same commit"),
        (RUN, {}, "bad end cannot be tested: the command prints no number: its last line is 'done'"),
        (RUN, {"good": 0}, "good end cannot be tested: the command exited"),
        ((*RUN, "--build-command", "grep -q 1 run.sh"), {}, "bad end cannot be tested: Commit"),
        (("--command", "echo 1 | cat > /dev/full"), {}, "The disk is full"),
        ((*RUN, "-k", "work"), {}, "does not go with --command"),
        ((), {}, "good end cannot be tested: Commit"),
    ],
)
def test_a_job_that_cannot_be_done_names_the_cause(history, bisect, options, ends, message):
    scripts(history, {1: "echo 1", 3: "echo done"}, length=3)
    history.git("tag", "orphan", history.git("commit-tree", "HEAD^{tree}", "-m", "Start again"))
    done = bisect(*options, **ends)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr


@pytest.mark.full  # it needs a C compiler
def test_a_native_and_a_python_culprit(history, bisect, suite, tmp_path, monkeypatch):
    monkeypatch.setenv("COMPILATIONS", str(tmp_path / "compilations"))
    suite.write_text(
        "import toy.kernel\ndef bench_work(): return toy.work\ndef bench_run(): return toy.kernel.run"
    )
    history.commit(projects.buildable() | projects.kernel())
    native = range(3, 34, 2)
    for number in range(2, 35):
        if number in native:
            history.commit(projects.kernel(work=10 if number >= 19 else 1, note=number))
        else:
            history.commit({INIT: toy.source(work=8)} if number == 24 else None)

    done = bisect("--suite", suite)

    assert sorted(done.blamed) == sorted([[history.commits[19]], [history.commits[24]]])
    compilations = len((tmp_path / "compilations").read_text().split())
    assert compilations == done.result["compilations"] <= 2 + 2 * math.ceil(math.log2(len(native)))


def test_a_base_spares_compiling_and_a_slowdown_beside_a_crash_is_found(history, bisect, suite, tmp_path):
    slow = toy.source().replace("spin(0.0005)", "spin(0.005)")
    for code in (toy.source() + "\n", slow, slow.replace("def work():", "def work(missing):")):
        history.commit({INIT: code})
    wheel = toy.make_wheel(tmp_path, commit=history.commits[0])
    done = bisect("--suite", suite, "--base", wheel)
    assert (done.blamed, done.result["compilations"]) == ([[history.commits[3]], [history.commits[2]]], 0)
    assert all(f"--base {wheel}" in culprit["reproduce"] for culprit in done.result["culprits"])
    crash, slowdown = (culprit["explanation"] for culprit in done.result["culprits"])
    first = slowdown["changes"][0]
    assert (crash, first["name"]) == (None, "spin (toy/__init__.py:3)")
    assert (first["edit"], first["caller"]["name"], first["caller"]["edit"]) == ("", "rest", "edited")


def test_a_commands_value_is_searched_up_to_its_failure(history, bisect):
    scripts(history, {1: "echo 10", 3: "echo 30", 7: "exit 1"})
    assert bisect(*RUN).blamed == [[history.commits[7]], [history.commits[3]]]


@pytest.mark.parametrize("is_in_branch", [True, False], ids=["a merged commit", "the merge itself"])
def test_a_merge_is_searched_inside(history, bisect, is_in_branch):
    def merge(branch, *options):
        history.git("merge", "--quiet", "--no-ff", "--no-edit", *options, branch)

    scripts(history, {1: "echo 10"}, length=2)
    history.git("switch", "--quiet", "--create", "inner")
    history.commit({"a": ""})
    guilty = history.commit({"run.sh": "echo 30"} if is_in_branch else {"b": ""})
    history.commit({"c": ""})
    history.git("switch", "--quiet", "--create", "outer", "main")
    history.commit({"d": ""})
    merge("inner")
    history.git("switch", "--quiet", "main")
    history.commit({"e": ""})
    merge("outer", "--no-commit")
    merged = history.commit({"f": ""} if is_in_branch else {"run.sh": "echo 30"})
    history.commit()

    (culprit,) = bisect(*RUN).result["culprits"]

    assert (culprit["commits"], culprit["inside"]) == ([merged], [guilty] if is_in_branch else [])


def test_progress_counts_ranges_that_are_too_many_to_name(history, bisect):
    scripts(history, {1: "echo 10", 5: "echo 30", 10: "echo 90", 15: "echo 270"}, length=18)
    done = bisect(*RUN)
    assert len(done.blamed) == 3
    assert "3 commits: 3 ranges" in done.stderr


def regression_yaml(good, bad, test="test_eval[work-cuda-eager]_latency"):
    text = (
        f"control_env:\n  pytorch_git_version: {good}\n  pytorch_version: 2.0.dev1\n"
        f"treatment_env:\n  pytorch_git_version: {bad}\n"
        f"bisection: null\ndetails:\n  {test}:\n    control: 1.0\n    treatment: 3.0\n    delta: 2.0\n"
    )
    Path("regression.yaml").write_text(text)
    return "regression.yaml"


def test_torchbenchs_flags_bisect_between_the_main_commits_of_two_nightlies(cli, tmp_path):
    history = toy.History(tmp_path / "repos" / "pytorch")
    scripts(history, {1: "echo 10", 5: "echo 30"})
    ends = [
        history.git("commit-tree", f"{commit}^{{tree}}", "-m", f"2026-12-24 nightly release ({commit})")
        for commit in (history.commits[1], history.commits[8])
    ]
    flags = ("--torch-repos-path", "repos", "--work-dir", "work", "--skip-update", "torchbench")
    files = ("--output", "out/result.json", "--gh-issue-path", "issue.md")

    done = cli("bisect", "--config", regression_yaml(*ends), *flags, *files, *RUN)

    assert done.returncode == 1
    written = json.loads(Path("out/result.json").read_text())
    (step,) = written["result"]
    assert (written["start"], written["start_version"]) == (history.commits[1], "2.0.dev1")
    assert [step["commit1"], step["commit2"]] == history.commits[4:6]
    assert Path("issue.md").read_text().startswith("**Found 1 culprit**")
    assert (Path("work/store").is_dir(), Path("home/store").exists()) == (True, False)
    (row,) = json.loads(cli("compare", "out/result.json", "--format", "json").stdout)["rows"]
    assert (row["control"], row["treatment"]) == (10, 30)
    assert json.loads(cli("export", "--format", "bisection", "--store", "work/store").stdout)["result"] == [
        step
    ]


def test_ends_on_the_nightly_branch_stand_for_their_commits_on_main(history, bisect):
    scripts(history, {1: "echo 10", 5: "echo 30"})
    ends = []
    for day, commit in ((23, history.commits[1]), (24, history.commits[8])):
        parents = ("-p", ends[-1]) if ends else ()
        subject = f"2026-12-{day} nightly release ({commit})"
        ends.append(history.git("commit-tree", f"{commit}^{{tree}}", *parents, "-m", subject))
    history.git("branch", "nightly", ends[1])

    assert bisect(*RUN, good=ends[0][:12], bad="nightly").blamed == [[history.commits[5]]]


EDITED_SUITE = """
import pathlib, toy
from helpers import chosen

def bench_work():
    here = pathlib.Path(__file__).parent
    if hasattr(toy, "MIDDLE"):  # only a commit in the middle has this
        (here / "helpers.py").write_text("import toy\\ndef chosen(): return toy.rest")
        pathlib.Path(__file__).write_text("This is no longer Python.")
    return chosen()
"""


def test_editing_the_suite_and_its_helper_changes_no_running_bisection(history, bisect, suite):
    suite.write_text(EDITED_SUITE)
    suite.with_name("helpers.py").write_text("import toy\ndef chosen(): return toy.work")
    for work, middle in ((1, True), (1, True), (10, True), (10, False)):
        history.commit({INIT: f"{toy.source(work)}# {len(history.commits)}\n" + "MIDDLE = 1" * middle})
    wheel = toy.make_wheel(suite.parent, commit=history.commits[0])

    done = bisect("--suite", suite, "-k", "work", "--base", wheel, good=0)

    assert suite.read_text() == "This is no longer Python."
    assert done.blamed == [[history.commits[3]]]


def test_a_config_chooses_the_cases(history, cli, suite, tmp_path):
    suite.write_text(
        "import toy\nglobals()['bench_test_eval[work-eager]'] = lambda: toy.work\n"
        "def bench_other():\n    assert not hasattr(toy, 'BUG')\n    return toy.rest"
    )
    history.commit({INIT: toy.source(work=10) + "BUG = True"})
    base = toy.make_wheel(tmp_path, commit=history.commits[0])
    options = ("--repo", history.path, "--suite", suite, "--base", base, "--device", "cpu")

    done = cli("bisect", "--config", regression_yaml(*history.commits), *options, "--output", "result.json")

    assert done.returncode == 1
    (step,) = json.loads(Path("result.json").read_text())["result"]
    before, after = (step[side]["metrics"] for side in ("commit1_digest", "commit2_digest"))
    assert list(before) == ["test_eval[work-eager]_latency"]
    assert 0.3 < sum(before.values()) < sum(after.values()) / 1.5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("start: 0123456\nend: 1e10000\n", "has no commit 0123456"),
        ("control_env: {}\ntreatment_env: {}\ndetails: {}", "each need a pytorch_git_version"),
        ("control_env: {git_version: a}\ntreatment_env: {git_version: b}\ndetails: {}", "nothing to bisect"),
        ("control_env:\n  git_version: a\n", "'treatment_env' is wrong"),
        ("suite: quick", "not TorchBench's regression YAML"),
    ],
)
def test_a_bad_config_names_the_cause(history, cli, text, message):
    Path("config.yaml").write_text(text)
    done = cli("bisect", "--repo", history.path, "--config", "config.yaml")
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr

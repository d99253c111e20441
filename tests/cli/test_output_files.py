from pathlib import Path

import pytest

from tests import in_process
from tests.formats.made_up_files import metrics
from torchhound.base import files

cli = in_process.cli

AB = ("ab", "absent-1.whl", "absent-2.whl")
BISECT = ("bisect", "--repo", "absent", "--good", "a", "--bad", "b", "--command", "true")
COMPARE = ("compare", "absent-1.json", "absent-2.json")


@pytest.mark.parametrize("path", ["folder", "file/inside", "file/deep/inside", "x" * 300])
@pytest.mark.parametrize(
    "command",
    [
        *((*command, "--gh-issue-path") for command in (AB, BISECT, COMPARE)),
        *((*command, "--output") for command in (BISECT, COMPARE, ("export",))),
    ],
)
def test_a_path_that_cannot_be_written_is_found_before_the_work(cli, command, path):
    Path("folder").mkdir()
    Path("file").touch()
    done = cli(*command, path)
    assert (done.returncode, f"Cannot write {path}" in done.stderr) == (2, True)


@pytest.mark.parametrize("command", [AB, BISECT, COMPARE])
def test_a_run_that_fails_leaves_no_earlier_issue(cli, command):
    Path("issue.md").write_text("Yesterday's signal")
    assert cli(*command, "--gh-issue-path", "issue.md").returncode == 2
    assert not Path("issue.md").exists()


def test_a_clean_run_removes_the_last_issue_and_its_yaml_can_be_read(cli):
    run = metrics("run.json", {"a_latency": 1})
    Path("issue.md").write_text("Yesterday's signal")
    assert cli("compare", run, run, "--gh-issue-path", "issue.md", "--output", "found.yaml").returncode == 0
    assert not Path("issue.md").exists()
    again = cli("compare", "found.yaml")
    assert (again.returncode, again.stdout.startswith("No signal (single")) == (0, True)


def test_the_check_harms_no_file(cli):
    run = metrics("run.json", {"a_latency": 1})
    before = run.read_text()
    assert "already reads" in cli("compare", run, run, "--gh-issue-path", run).stderr
    cli(*COMPARE, "--output", run)
    cli(*COMPARE, "--output", "new.yaml")
    assert (run.read_text(), Path("new.yaml").exists()) == (before, False)


def test_a_large_regression_yaml_is_read_back_or_not_written(cli, monkeypatch):
    old, new = (metrics(f"{n}.json", {f"{case:0600}_latency": n for case in range(2000)}) for n in (1, 2))
    cli("compare", old, new, "--output", "large.yaml", "--format", "json")
    assert Path("large.yaml").stat().st_size > 1 << 20
    assert cli("compare", "large.yaml", "--format", "json").stdout.count('"verdict": "regressed"') == 2000
    monkeypatch.setattr(files, "MOST_YAML_BYTES", 1 << 20)
    done = cli("compare", old, new, "--output", "larger.yaml")
    assert (done.returncode, "was not written" in done.stderr, Path("larger.yaml").exists()) == (
        2,
        True,
        False,
    )

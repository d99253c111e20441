import shlex
from pathlib import Path

import pytest
import yaml

from tests.formats.made_up_files import benchmark, metrics, pytest_run
from torchhound.base.files import MOST_BYTES

HOSTILE = "<script>a|b</script> **@all** #123 [bold]`x`"


@pytest.fixture
def nightlies():
    old = {
        "slow": 10,
        "worse": 10,
        "quick": 10,
        "same": 10,
        "crash": 10,
        "repaired": "err",
        "dead": "err",
        "gone": 1,
    }
    new = {
        "slow": 10.5,
        "worse": 50,
        "quick": 5,
        "same": 10.1,
        "crash": "OOM",
        "repaired": 1,
        "dead": "err",
        "new": 1,
    }
    return [
        metrics(
            file,
            {f"{case}_latency": value for case, value in values.items()},
            pytorch_version=file[:3],
            **more,
        )
        for file, values, more in (("old.json", old, {"device": "T4"}), ("new.json", new, {"device": "A100"}))
    ]


@pytest.fixture
def bot_runs():
    """A change under the floor but far over the noise, one the other way round, and a real one."""
    stats = {"tiny": (1.005, 0.001), "noisy": (1.2, 0.1), "real": (5, 0.01)}
    old = [benchmark(name, 1, stddev=stddev) for name, (_, stddev) in stats.items()]
    new = [benchmark(name, mean, stddev=stddev) for name, (mean, stddev) in stats.items()]
    return pytest_run("old.json", *old, node="a"), pytest_run("new.json", *new, node="b")


def test_json_follows_the_contract(compare, cli, nightlies):
    done = compare(*nightlies)
    assert done.returncode == 1
    assert done.verdicts == [
        *(("crash", "broken"), ("worse", "regressed"), ("slow", "regressed"), ("same", "unchanged")),
        *(("dead", "failing"), ("gone", "removed"), ("new", "added"), ("repaired", "fixed")),
        ("quick", "improved"),
    ]
    expected = {"metric": "latency", "unit": "s", "control": 0.01, "treatment": 0.05, "ratio": 5, "low": None}
    assert done.rows[1].items() >= expected.items()
    assert {row["confirmed"] for row in done.rows} == {False}
    assert (done.report["added"], done.report["dropped"]) == (["new"], ["gone"])
    assert done.report["differences"] == ["device T4 → A100"]
    assert cli(*shlex.split(done.report["reproduce"])[1:], "--format", "json").stdout == done.stdout
    assert not Path("home").exists()


def test_people_get_the_verdict_first_and_no_unchanged_row(cli, nightlies):
    headline, warning, *rest = cli("compare", *nightlies).stdout.splitlines()
    assert headline.startswith("3 signals: 1 broken, 2 regressed")
    assert "T4 → A100" in warning
    rows = [line.split()[:2] for line in rest if line.split()[2:3] == ["latency"]]
    assert rows[:2] == [["broken", "crash"], ["regressed", "worse"]]
    assert ["unchanged", "same"] not in rows


def test_many_rows_that_fail_with_both_builds_fold(cli):
    dead = metrics("run.json", {f"case{number}_latency": "err" for number in range(30)})
    done = cli("compare", dead, dead)
    assert (done.returncode, "30 rows with both builds" in done.stdout, "case1" in done.stdout) == (
        0,
        True,
        False,
    )


@pytest.mark.parametrize(
    ("name", "old", "new", "verdict"),
    [
        ("a-speedup", 2, 1, "regressed"),
        ("a-speedup", 1, 2, "improved"),
        ("a-speedup", 1, 0, "regressed"),
        ("a-speedup", 1, "-1.0", "broken"),
        ("a_gmem", 10, 10.4, "unchanged"),
        ("a_gmem", 0.001, 0.002, "unchanged"),
        ("a_gmem", 0, 1, "regressed"),
        ("a_latency", 1e-200, 1e200, "regressed"),
        ("a_accuracy", "pass", "fail_accuracy", "broken"),
        ("a_accuracy", "pass", "pass", "unchanged"),
        ("a_accuracy", 0.9, "OOM", "broken"),
    ],
)
def test_directions_floors_and_odd_values(compare, name, old, new, verdict):
    done = compare(metrics("old.json", {name: old}), metrics("new.json", {name: new}))
    assert (done.verdicts, done.returncode) == ([("a", verdict)], verdict in ("regressed", "broken"))


def test_an_unknown_direction_is_said_and_can_be_given(compare):
    files = metrics("old.json", {"widgets": 1}), metrics("new.json", {"widgets": 2})
    assert "which way is better for widgets" in compare(*files).report["warnings"][0]
    told = compare(*files, "--higher-is-better", "wid*")
    assert (told.verdicts, told.report["warnings"]) == ([("widgets", "improved")], [])


def test_the_floor_is_a_setting(compare, nightlies):
    Path("torchhound.toml").write_text('[[judging.limits]]\ncase = "slow"\nfloor = 0.1')
    assert ("slow", "unchanged") in compare(*nightlies).verdicts


def test_by_default_a_change_must_pass_the_floor_and_the_spread(compare, bot_runs):
    done = compare(*bot_runs)
    assert done.verdicts == [("real", "regressed"), ("noisy", "inconclusive"), ("tiny", "unchanged")]
    assert done.rows[1]["low"] < 1 < done.rows[1]["ratio"] < done.rows[1]["high"]


def test_a_few_slow_rounds_neither_hide_a_change_nor_make_one(compare):
    def run(file, mean, median):
        return pytest_run(file, benchmark("a", mean, median=median, iqr=0.01, stddev=5))

    assert compare(run("old.json", 1.1, 1), run("new.json", 2.2, 2)).verdicts == [("a", "regressed")]
    assert compare(run("old.json", 1.1, 1), run("new.json", 1.25, 1)).verdicts == [("a", "inconclusive")]


def test_the_bots_flags_and_rule(compare, cli, bot_runs):
    old, new = bot_runs
    flags = ("--old", old, "--new", new, "--rule", "performance-bot", "--assert_on_regression")
    done = compare(*flags)
    assert done.verdicts == [("real", "regressed"), ("noisy", "unchanged"), ("tiny", "regressed")]
    assert done.rows[2]["detail"] == "unchanged by the default rule"
    assert "node a → b" in done.report["warnings"][0]
    assert ("noisy", "regressed") in compare(*flags, "--compare_tolerance", 1.5).verdicts
    pytest_run(new, benchmark("real", 1), processor="arm")
    refused = cli("compare", *flags)
    assert (refused.returncode, "differ in processor" in refused.stderr) == (2, True)
    assert compare(*flags, "--ignore_machine_mismatch").returncode == 0


def test_the_detectors_flags_and_rule(compare, nightlies):
    old, new = nightlies
    files = ("--output", "out/found.yaml", "--gh-issue-path", "issue.md")
    done = compare("--control", old, "--treatment", new, "--rule", "torchbench", *files)
    assert ("slow", "unchanged") in done.verdicts
    found = yaml.safe_load(Path("out/found.yaml").read_text())
    assert found["details"] == {
        "worse_latency": {"control": 10, "treatment": 50, "delta": 4},
        "quick_latency": {"control": 10, "treatment": 5, "delta": -0.5},
        "crash_latency": {"control": 10, "treatment": "OOM", "delta": "10.0 -> OOM"},
        "repaired_latency": {"control": "err", "treatment": 1, "delta": "err -> 1.0"},
    }
    assert (found["name"], found["control_only_metrics"]) == ("torch-nightly", {"gone_latency": 1})
    assert Path("issue.md").read_text().startswith("**2 signals")
    compare(old, old, "--gh-issue-path", "quiet.md")
    assert not Path("quiet.md").exists()


def test_users_text_stays_text(cli):
    name = f"{HOSTILE}, metric={HOSTILE}"
    files = [
        metrics(f"{value} @you.json", {name: value, "a_latency": failure}, device=f"{HOSTILE}{value}")
        for value, failure in ((1, 1), (2, f"{HOSTILE}\n\x1b[2J\ud800"))
    ]
    text, markdown, html = (
        cli("compare", *files, "--format", to).stdout for to in ("text", "markdown", "html")
    )
    assert (HOSTILE in text, "\x1b" in text) == (True, False)
    outside = "".join(part for line in markdown.splitlines() for part in line.split("``")[::2])
    outside = "".join(outside.split("`")[::2])
    assert not set(outside) & set("<@#[")
    table = [line.replace(r"\|", "") for line in markdown.splitlines() if line.startswith("|")]
    assert {line.count("|") for line in table} == {8}
    assert ("&lt;script&gt;a|b" in html, "<script>a|b" in html) == (True, False)


def test_a_command_with_no_page_refuses_html(cli):
    done = cli("bisect", "--repo", "none", "--good", "a", "--bad", "b", "--format", "html")
    assert (done.returncode, "'html' is not one of" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b" \r\n", "is empty"),
        (b'{"name": "a", "metrics": {"a_lat', "cut off"),
        (b"\x1f\x8b\x08\x00\xff\xfe", "not UTF-8"),
        ('{"name": "a"}'.encode("utf-16"), "save it as UTF-8"),
        (b"GPU Name: A\nGPU Name: B\nOneFlow a time: 1s (= 1s / 1, b)\nRelative speed", "both 'A' and 'B'"),
        (b"<html>", "no result of a known kind"),
        (b'[{"repo": "a"}]', "no result of a known kind"),
        (b'{"name": "a", "metrics": {}}', "no measurement"),
        (b'{"name": "a", "metrics": []}', "field 'metrics' is wrong"),
        (b'{"name": "a", "metrics": {"a": {"b": 1}}}', "'a' holds a table"),
        (b'{"name": "a", "metrics": {"a": 1, "a": 2}}', "'a' is there twice"),
        (b'{"name": "a", "metrics": {"a": 1}}\n' * 2, "holds two runs"),
        (b'{"name": "a", "metrics": {"other_cmem": 1}}', "share no metric"),
        (b'{"benchmarks": [{"name": "a"}]}', "'benchmarks.0.stats' is wrong"),
        (b'{"benchmarks": [], "datetime": "noon"}', "'noon' is not a time"),
        (b"[" * 100_000, "more than 50 levels"),
        (b"[" * 60 + b"]" * 60, "more than 50 levels"),
        (b"[" + b"[]," * 1_000_000, "1,000,000 objects"),
        (b"control_env: " + b"[" * 100, "more than 50 levels"),
        (b"control_env: &a [1]\ndetails: *a", "alias"),
        (b"control_env: {a: 'b", "cut off"),
        (b"control_env:" + b" " * (16 << 20), "16 MiB"),
        (MOST_BYTES + 1, "64 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_gives_one_message(cli, content, cause):
    if content is not None:
        with Path("bad").open("wb") as file:
            file.truncate(content) if isinstance(content, int) else file.write(content)
    done = cli("compare", metrics("good.json", {"a_latency": 1}), "bad")
    (message,) = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in message

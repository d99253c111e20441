import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests import in_process, servers, toy

cli = in_process.cli

COMMAND = [sys.executable, "-m", "torchhound"]
MARKUP = "[bold]a|b[/] <i> @all"
BOM = b"\xef\xbb\xbf"


@pytest.fixture
def good(tmp_path):
    return toy.make_wheel(tmp_path, "1.0")


@pytest.fixture
def slow(tmp_path):
    return toy.make_wheel(tmp_path, "2.0", toy.source(work=3))


def test_json_follows_the_contract(cli, good, tmp_path, suite):
    suite.write_text(
        f"{toy.SUITE}\ndef bench_new_bug():\n    assert not hasattr(toy, 'BUG')\n    return toy.rest"
    )
    worse = toy.make_wheel(tmp_path, "2.0", f"{toy.source(work=3)}BUG = True")
    done = cli("ab", good, worse, "--suite", suite, "--format", "json", "--store", "elsewhere")
    assert done.returncode == 1
    assert "Installing" in done.stderr
    broken, slower, *others = json.loads(done.stdout)["rows"]
    undefined = dict.fromkeys(("control", "treatment", "ratio", "low", "high"))
    assert broken.items() >= {"case": "new_bug", "verdict": "broken", "pairs": 4, **undefined}.items()
    assert (
        slower.items() >= {"case": "work", "metric": "latency", "verdict": "regressed", "unit": "s"}.items()
    )
    assert slower["low"] <= slower["ratio"] <= slower["high"]
    assert slower["ratio"] == pytest.approx(slower["treatment"] / slower["control"])
    assert slower["control"] > 0.0003
    assert slower["ratio"] > 1.5
    assert [row["verdict"] for row in others] == ["unchanged"] * 3
    assert len(list(Path("elsewhere/samples").rglob("*.parquet"))) == 3


@pytest.mark.parametrize(
    ("format", "headline", "name"),
    [
        ("text", "1 signal: 1 regressed, 1 unchanged", MARKUP),
        ("markdown", "**1 signal: 1 regressed, 1 unchanged**", r"| `[bold]a\|b[/] <i> @all` |"),
    ],
)
def test_the_verdict_comes_first_and_a_name_stays_text(cli, good, slow, suite, format, headline, name):
    suite.write_text(f"import toy\nglobals()['bench_{MARKUP}'] = lambda: toy.work")
    done = cli("ab", good, slow, "--suite", suite, "--format", format)
    assert (done.returncode, done.stdout.splitlines()[0]) == (1, headline)
    (row,) = [line for line in done.stdout.splitlines() if name in line]
    assert "× slower" in row
    assert "toy 1.0 → 2.0" in done.stdout


def test_the_report_is_also_a_page_in_which_a_name_stays_text(cli, good, slow, suite):
    suite.write_text(f"import toy\nglobals()['bench_{MARKUP}'] = lambda: toy.work")
    done = cli("ab", good, slow, "--suite", suite, "--format", "html")
    assert done.returncode == 1
    assert done.stdout.lower().startswith("<!doctype html>")
    assert "1 signal: 1 regressed" in done.stdout
    assert "[bold]a|b[/] &lt;i&gt; @all" in done.stdout
    assert MARKUP not in done.stdout


def test_files_from_windows_work_and_an_improvement_is_no_signal(cli, good, slow, suite):
    suite.write_bytes(BOM + toy.SUITE.replace("\n", "\r\n").encode())
    Path("torchhound.toml").write_bytes(BOM + b'suite = "suite.py"\r\n[measuring]\r\nthreads = 1\r\n')
    done = cli("ab", slow, good, "-k", "work")
    assert (done.returncode, done.stdout.splitlines()[0]) == (0, "No signal: 1 improved, 1 unchanged")


def test_a_reader_that_leaves_changes_no_exit_status(good, suite):
    reading, writing = os.pipe()
    os.close(reading)
    command = [*COMMAND, "ab", good, good, "--suite", suite, "-k", "rest"]
    with os.fdopen(writing) as closed:
        assert subprocess.run(command, stdout=closed, stderr=closed).returncode == 0


def test_strict_needs_evidence_or_a_waiver(cli, good, tmp_path, suite):
    suite.write_text("import toy\nif hasattr(toy, 'work'):\n    bench_gone = lambda: toy.work")
    arguments = ("ab", good, toy.make_wheel(tmp_path, "2.0", "pass"), "--suite", suite, "--format", "json")
    assert cli(*arguments).returncode == 0
    strict = cli(*arguments, "--strict")
    assert strict.returncode == 1
    assert json.loads(strict.stdout)["gate"]["blocking"] == [{"case": "gone", "metric": "latency"}]
    waived = cli(*arguments, "--strict", "--waive", "go*=dropped in 2.0")
    assert waived.returncode == 0
    assert json.loads(waived.stdout)["gate"]["waived"][0]["reason"] == "dropped in 2.0"
    assert cli(*arguments, "--strict", "--waive", "gone").returncode == 2


def test_no_waiver_covers_a_signal(cli, good, slow, suite):
    Path("torchhound.toml").write_text('[[waivers]]\ncase = "*"\nreason = "hurry"')
    done = cli("ab", good, slow, "--suite", suite, "-k", "work", "--strict")
    assert done.returncode == 1
    assert done.stdout.startswith("The gate fails on 1 row.")
    assert "the waiver for *" in done.stdout


def test_each_bad_input_gives_one_message_and_spoils_nothing(cli, index, good, suite, monkeypatch):
    def refused(cause, build=good, *options):
        done = cli("ab", good, build, "--suite", suite, *options)
        assert (done.returncode, done.stdout) == (2, "")
        (message,) = [line for line in done.stderr.splitlines() if not line.startswith("[")]
        assert message.startswith("torchhound: ")
        assert cause in message

    refused("Unknown build 'toy'", "toy")
    refused("Unknown device 'tpu'", good, "--device", "tpu")
    refused("no case that matches 'nothing'", good, "-k", "nothing")
    nightly = index.publish("2026-12-24")
    Path(nightly.name).write_bytes(nightly.read_bytes()[:-40])
    refused("is torn or damaged", nightly.name)
    with monkeypatch.context() as changed, servers.serve(index.root, cut=lambda: True) as url:
        changed.setenv("TORCHHOUND_INDEX_URL", url)
        refused("Cannot download the wheel", "nightly:2026-12-24")
        changed.setenv("TORCHHOUND_INDEX_URL", "http://127.0.0.1:1")
        refused("Cannot reach the index http://127.0.0.1:1/cpu/toy/", "nightly:2026-12-24")
        changed.setenv("TORCHHOUND_CACHE_GIB", "1")
        refused("Did you mean cache_gb?")
    for text, cause in (("\ndef bench_(:", "syntax error, line 2"), ("import toy", "no bench_NAME function")):
        Path("bad.py").write_text(text)
        refused(cause, good, "--suite", "bad.py")
    assert not list(Path("home/store").glob("[nsw]*"))
    assert cli("ab", good, "nightly:2026-12-24", "--suite", suite, "-k", "rest").returncode == 0


def test_help_imports_nothing_slow():
    done = subprocess.run([sys.executable, "-X", "importtime", *COMMAND[1:], "--help"], capture_output=True)
    imported = {line.rpartition(b"|")[2].strip() for line in done.stderr.splitlines()}
    assert done.stdout.startswith(b"Usage: torchhound")
    assert not imported & {b"airflow", b"boto3", b"numpy", b"pyarrow", b"pydantic", b"httpx"}

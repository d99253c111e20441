"""`--instructions` and a target that counts instructions, under the real Valgrind."""

import json

import pytest

from tests import in_process, programs, toy
from torchhound.measure import instructions

pytestmark = pytest.mark.full

cli = in_process.cli

SUITE = "import toy\n\ndef bench_work():\n    return toy.work\n"
CASES = """
import os, subprocess, threading, time, toy

ZEROS = [0] * 1000

def bench_in_a_thread():
    def call():
        thread = threading.Thread(target=toy.work)
        thread.start()
        thread.join()
        return toy.PASSES
    return call

def bench_prepared():
    return toy.work, lambda _: max(ZEROS)

def bench_cold():
    return lambda: subprocess.call(["true"]) + max(ZEROS * 20)
bench_cold.cold = True

def bench_one_at_a_time():
    import socket
    held = socket.socket(socket.AF_UNIX)
    held.bind("\\0" + os.getcwd()[-90:])
    return lambda: held and max(ZEROS)

def bench_crash():
    return os.abort if toy.PASSES > 20000 else int
"""


def source(passes):
    """The loop allocates nothing, so its count is the same in every process."""
    loop = "for _ in itertools.repeat(0, PASSES): pass"
    return f"import itertools\nPASSES = {passes}\n\ndef work():\n    {loop}\n"


@pytest.fixture(autouse=True)
def _with_valgrind(monkeypatch):
    programs.find("valgrind")
    monkeypatch.setenv("TORCHHOUND_MEASURING__COUNTER", "valgrind")
    monkeypatch.delenv("TORCHHOUND_JUDGING__LIMITS")


def ab(cli, folder, suite, *codes):
    (folder / "cases.py").write_text(suite)
    wheels = [toy.make_wheel(folder, str(number), code) for number, code in enumerate(codes)]
    done = cli("ab", *wheels, "--suite", "cases.py", "--instructions", "--format", "json")
    return done.returncode, json.loads(done.stdout)


def test_ab_sees_two_percent_and_still_reports_failures(cli, tmp_path):
    status, report = ab(cli, tmp_path, CASES, source(20000), source(20400))

    rows = {(row["case"], row["metric"]): row for row in report["rows"]}
    assert status == 1
    assert {name: row["verdict"] for name, row in rows.items()} == {
        ("in_a_thread", "instructions"): "regressed",
        ("cold", "instructions"): "unchanged",
        ("prepared", "instructions"): "unchanged",
        ("one_at_a_time", "instructions"): "unchanged",
        ("in_a_thread", "output"): "broken",
        ("crash", "instructions"): "broken",
    }
    assert rows["in_a_thread", "instructions"]["ratio"] == pytest.approx(1.02, abs=0.005)
    assert rows["cold", "instructions"]["control"] > 10 * rows["prepared", "instructions"]["control"]
    assert "SIGABRT" in rows["crash", "instructions"]["detail"]
    assert "Valgrind does not count" in rows["cold", "instructions"]["detail"]
    assert report["machine"]["counter"].startswith("Valgrind 3.")
    assert report["reproduce"].endswith("--instructions")


def test_a_hang_is_a_result_and_an_instruction_that_valgrind_lacks_is_no_crash(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(instructions, "HUNG_FACTOR", 1)
    monkeypatch.setattr(instructions, "HUNG_SECONDS", 3)
    monkeypatch.setenv("TORCHHOUND_JUDGING__MIN_PAIRS", "2")
    monkeypatch.setenv("TORCHHOUND_JUDGING__MAX_PAIRS", "2")
    suite = """
import ctypes, mmap, platform, time, toy

def bench_hang():
    return lambda: time.sleep(1000 * toy.PASSES)

def bench_wide():
    code = mmap.mmap(-1, 4096, mmap.MAP_PRIVATE, 7)
    code.write(bytes.fromhex("62f17c4858c0c3" if platform.machine() == "x86_64" else "e0e32004"))
    call = ctypes.CFUNCTYPE(None)(ctypes.addressof(ctypes.c_char.from_buffer(code)))
    return (lambda: code and call()) if toy.PASSES else int
"""
    _, report = ab(cli, tmp_path, suite, source(0), source(1))

    rows = {row["case"]: row for row in report["rows"]}
    assert "timeout" in rows["hang"]["detail"]
    assert (rows["wide"]["verdict"], "cannot run it" in rows["wide"]["detail"]) == ("removed", True)


def test_a_night_names_the_commit_and_a_fix_is_checked(cli, index, history, tmp_path, workspace):
    (tmp_path / "cases.py").write_text(SUITE)
    (tmp_path / "torchhound.toml").write_text(
        f'suite = "cases.py"\nrepo = "{history.path}"\n'
        "targets.cpu.instructions = true\nnightly.self_check_cases = 0"
    )
    for passes in (20000, None, 20200, None):
        history.commit(passes and {"toy/__init__.py": source(passes)})
    history.publish(index, "2026-03-02", history.commits[1])
    history.publish(index, "2026-03-03", history.commits[4])

    report = json.loads(cli("night", "2026-03-03", "--format", "json").stdout)

    assert [(row["metric"], row["verdict"]) for row in report["rows"]] == [("instructions", "regressed")]
    (incident,) = report["incidents"]
    (culprit,) = incident["bisection"]["culprits"]
    assert (culprit["commits"], culprit["ratio"]) == ([history.commits[3]], pytest.approx(1.01, abs=0.002))
    assert "--instructions" in culprit["reproduce"]
    counted = workspace.store.keys(f"bisections/{incident['id']}/instructions/")
    assert 0 < len(counted) <= 2 * 6  # the two wheels and four overlays
    fix = toy.make_wheel(tmp_path, "2", source(20000))
    assert cli("incidents", "check", incident["id"], fix).returncode == 0

import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from torchhound.builds.workspace import Workspace
from torchhound.measure import arm, case_process
from torchhound.measure.experiment import open_runner

THREAD = "import threading; threading.Thread(target=time.sleep, args=(600,)).start()"
FAILURES = {
    "raises": ("raise ValueError('bad \\udcff')", "error", "ValueError: bad ?"),
    "exits": ("sys.exit(0)", "error", "SystemExit: 0"),
    "leaves": ("print('bye'); os._exit(3)", "crash", "the process exited with status 3: bye"),
    "segfaults": ("os.kill(os.getpid(), 11)", "crash", "the process was killed by SIGSEGV"),
    "killed": ("os.kill(os.getpid(), 9)", "out_of_memory", "the process was killed by SIGKILL"),
    "kills_parent": (
        "os.kill(os.getppid(), 9); time.sleep(600)",
        "out_of_memory",
        "the process was killed by SIGKILL",
    ),
    "starves": ("bytearray(1 << 60)", "out_of_memory", "MemoryError: "),
    "hangs": ("time.sleep(600)", "timeout", "no answer in 2 s"),
    "reads": ("input()", "error", "EOFError: EOF when reading a line"),
    "prints": ("os.write(1, b'{}\\n\\xff' * 100_000)", "ok", ""),
    "forks": ("os.wait() if os.fork() else sys.exit()", "ok", ""),
    # The copy must not fork again, or a turn of N calls would start 2**N processes.
    "forks_and_returns": ("os.getpid() == pid and os.fork() and os.wait()", "ok", ""),
}
LINGER = """
def linger():
    if os.fork() == 0:
        os.setsid()
        if os.fork() == 0:
            time.sleep(600)
        time.sleep(600)
"""


def workers(folder):
    """The processes that run this test's suite, with whatever they forked."""
    everyone = psutil.process_iter(["cmdline"])
    return [each for each in everyone if f"{folder}/cases.py" in " ".join(each.info["cmdline"] or ())]


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("on_import", ["", THREAD], ids=["forking", "threaded"])
def test_a_failure_affects_only_its_own_case_and_arm(one_pair, tmp_path, on_import, capfd):
    suite = "".join(
        f"def bench_{name}():\n    pid = os.getpid()\n"
        f"    def call():\n        if toy.NEW:\n            {code}\n    return call\n"
        for name, (code, _, _) in FAILURES.items()
    )
    measured = one_pair(f"{suite}bench_hangs.timeout = 2\ndef bench_fine(): return toy.rest\n{on_import}")
    assert {name: (pair.treatment.status, pair.treatment.detail) for name, pair in measured.items()} == {
        "fine": ("ok", ""),
        **{name: (status, detail) for name, (_, status, detail) in FAILURES.items()},
    }
    assert {pair.control.status for pair in measured.values()} == {"ok"}
    assert capfd.readouterr() == ("", "")
    eventually(lambda: not workers(tmp_path))


def test_a_hang_is_cut_short_once_the_other_arm_has_answered(one_pair, monkeypatch):
    monkeypatch.setattr(case_process, "HUNG_SECONDS", 2)
    pair = one_pair("""
        def bench_case():
            naps = iter([0] * 5 + [600 * toy.NEW])
            return lambda: time.sleep(next(naps, 0) + 0.001)
    """)["case"]
    assert (pair.control.status, pair.treatment.status) == ("ok", "timeout")
    assert pair.treatment.detail != "no answer in 120 s"


def test_a_set_up_gets_all_of_its_cases_own_timeout(one_pair, monkeypatch):
    """One arm may have to compile what the other has in its cache."""
    monkeypatch.setattr(case_process, "HUNG_SECONDS", 0)
    timeouts, ask = [], arm.Arm.ask

    def noting(self, timeout, **request):
        if request.get("do") == "set_up":
            timeouts.append(timeout)
        return ask(self, 60, **request)

    monkeypatch.setattr(arm.Arm, "ask", noting)
    one_pair("def bench_case(): return toy.rest\nbench_case.timeout = 9000")
    assert timeouts == [9000, 9000]


def test_endless_printing_does_not_fill_the_disk(one_pair):
    pair = one_pair("""
        def bench_case():
            for _ in range(100):
                os.write(1, bytes(1 << 20))
            while os.fstat(1).st_size > 32 << 20:
                time.sleep(0.01)
            return toy.rest
        bench_case.timeout = 20
    """)["case"]
    assert pair.control.status == pair.treatment.status == "ok"


def test_what_a_case_starts_ends_with_it_and_what_the_import_starts_stays(one_pair, tmp_path):
    measured = one_pair("""
import subprocess
from pathlib import Path

helper = subprocess.Popen(["sleep", "600"])

def case():
    os.kill(helper.pid, 0)
    note = Path(f"started-{toy.NEW}")
    assert not (note.exists() and Path("/proc", note.read_text()).exists())
    note.write_text(str(subprocess.Popen(["sleep", "600"], start_new_session=True).pid))
    return toy.rest

bench_first = bench_second = case
""")
    assert {(pair.control.status, pair.treatment.status) for pair in measured.values()} == {("ok", "ok")}
    assert not any(psutil.pid_exists(int(note.read_text())) for note in tmp_path.glob("started-*"))


@pytest.mark.parametrize(
    ("number", "stuck"),
    [(signal.SIGINT, "case"), (signal.SIGTERM, "case"), (signal.SIGKILL, "case"), (signal.SIGKILL, "import")],
)
def test_no_process_outlives_the_driver(plan, tmp_path, number, stuck):
    hang = "linger(); open('stuck', 'w').close(); sum(range(1 << 60))"
    body = f"def bench_case(): {hang}" if stuck == "case" else f"{THREAD}\n{hang}"
    job = plan(LINGER + body)
    command = [sys.executable, "-m", "torchhound", "run-job", f"experiment/{job.id}"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as driver:
        try:
            eventually(Path("stuck").exists)
            assert len(workers(tmp_path)) >= 4
        finally:
            os.kill(driver.pid, number)
        assert "Traceback" not in driver.stderr.read()
    assert driver.returncode == (-number if number == signal.SIGKILL else 130)
    eventually(lambda: not workers(tmp_path))


def test_a_worker_whose_driver_died_while_it_started_does_nothing(tmp_path):
    ours, theirs = socket.socketpair()
    ours.close()
    with theirs:
        (tmp_path / "config.json").write_text(f'{{"channel": {theirs.fileno()}}}')
        command = [sys.executable, arm._WORKER, tmp_path / "config.json"]
        done = subprocess.run(command, pass_fds=[theirs.fileno()], capture_output=True, text=True)
    assert "BrokenPipeError" in done.stderr
    assert "KeyError" not in done.stderr  # from looking for a suite to load


def test_a_worker_starts_with_more_case_names_than_a_command_line_holds(plan):
    job = plan("""
        for number in range(3000):
            globals()[f"bench_case[{number:060}]"] = lambda: toy.rest
        """)
    with open_runner(job, Workspace()) as (runner, _):
        cases = runner.cases()
        runner._workers.discard_waiting()
        with runner._arms([case.name for case in cases]) as arms:
            assert len(arms[0].cases()) == 3000


def test_a_crash_names_the_function_of_the_build_that_it_arose_in(one_pair):
    suite = (
        "class Fatal:\n    def __radd__(self, other):\n        os.kill(os.getpid(), 11)\n"
        "def bench_crashes():\n    return lambda: toy.spin(Fatal())\n"
    )
    detail = one_pair(suite)["crashes"].treatment.detail
    assert detail == "the process was killed by SIGSEGV, in spin (toy/__init__.py:4)"

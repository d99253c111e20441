"""Cases that are cold, that need more cores, or that do not fit twice."""

import json
import os
from pathlib import Path

import pytest

from tests.measure.test_arm import THREAD
from tests.measure.test_pairs import TENSOR
from torchhound.builds.workspace import Workspace
from torchhound.comparisons.comparison import judge_comparison
from torchhound.measure.experiment import open_runner, run_experiment
from torchhound.measure.judged import judge_experiments

CACHES = """
    import json, tempfile
    from pathlib import Path
    def note(name):
        cache = Path(os.environ["TORCHINDUCTOR_CACHE_DIR"])
        found = sorted(path.name for path in cache.iterdir())
        (cache / f"by-{toy.NEW}").touch()
        with open("notes", "a") as file:
            print(json.dumps([name, toy.NEW, found, tempfile.mkdtemp()]), file=file)
        return toy.rest
    bench_warm, bench_cold = (lambda: note("warm")), (lambda: note("cold"))
    bench_cold.cold = True
"""
ONE_AT_A_TIME = """
    import fcntl
    def bench_case():
        open(f"started-{{os.getpid()}}", "w").close()
        held = open("memory", "w")
        try:
            fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            {starve}
        return lambda: (toy.spin(0.0002 * (1 + 2 * toy.NEW)), held)
"""


def test_each_planted_fault_raises_its_own_signal_and_no_other(plan, workspace):
    suite = """
        from toy import NEW, Tensor
        def compiled(seconds=0.05, work=1, ballast=0, value=1.0):
            held, waits = b"x" * ballast, [seconds]
            def call():
                time.sleep(waits.pop() if waits else 0.001 * work)
                return Tensor([value]), type(held)
            return call
        for name, planted in {
            "quiet": {}, "slower": {"work": 4}, "bigger": {"ballast": 60 << 20},
            "compiles": {"seconds": 0.2}, "wrong": {"value": 2.0},
        }.items():
            globals()[f"bench_{name}"] = lambda planted=planted: compiled(**planted if NEW else {})
        for name in ("slower", "compiles"):
            cold = globals()[f"bench_{name}[cold]"] = lambda warm=globals()[f"bench_{name}"]: warm()
            cold.cold = True
    """
    job = plan(suite, TENSOR, TENSOR)

    run_experiment(job, workspace)

    assert {(row.case, row.metric) for row in judge_comparison(workspace.store, job).signals} == {
        ("slower", "latency"),
        ("bigger", "host_memory"),
        ("compiles", "first_call"),
        ("compiles[cold]", "latency"),
        ("wrong", "output"),
    }
    cold = [
        pair
        for each in judge_experiments(workspace.store, [job]).results
        if each.case.cold
        for pair in each.pairs
    ]
    assert {(len(pair.control.samples["latency"]), pair.output) for pair in cold} == {(1, "same")}


def test_a_cold_case_is_called_once_a_process(one_pair):
    suite = """
        def bench_case():
            return lambda: open("calls", "a").write("x")
        bench_case.cold = True
    """
    assert one_pair(suite)["case"].treatment.status == "ok"
    assert Path("calls").read_text() == "xx"


def test_each_build_keeps_its_own_compile_cache_and_a_cold_case_gets_none(plan):
    for _ in range(2):
        with open_runner(plan(CACHES), Workspace()) as (runner, _):
            runner.pair(runner.cases())

    notes = [json.loads(line) for line in Path("notes").read_text().splitlines()]
    for new in (False, True):
        warm = [found for name, arm, found, _ in notes if (name, arm) == ("warm", new)]
        assert warm == [[], [f"by-{new}"], [f"by-{new}"]]
        assert [found for name, arm, found, _ in notes if (name, arm) == ("cold", new)] == [[], []]
    assert not any(Path(temporary).exists() for *_, temporary in notes)


def test_filling_the_compile_cache_is_not_charged_to_the_new_build(one_pair):
    pair = one_pair("""
        from pathlib import Path
        def bench_case():
            kernel = Path(os.environ["TORCHINDUCTOR_CACHE_DIR"], "kernel")
            if toy.NEW and not kernel.exists():
                kernel.write_text(str(len(b"x" * (60 << 20))))
            return toy.rest
    """)["case"]

    assert pair.treatment.samples["host_memory"] == pytest.approx(
        pair.control.samples["host_memory"], abs=5 << 20
    )


def test_a_case_gets_its_cores(one_pair):
    pair = one_pair(f"""
        def bench_case():
            assert len(os.sched_getaffinity(0)) == {min(2, len(os.sched_getaffinity(0)))}
            return toy.rest
        bench_case.cores = 2
    """)["case"]

    assert (pair.control.detail, pair.treatment.detail) == ("", "")


@pytest.mark.parametrize("on_import", ["", THREAD], ids=["forking", "threaded"])
def test_all_of_an_arms_processes_are_paused_in_the_other_arms_turn(one_pair, on_import):
    pair = one_pair(f"""
        import contextlib, subprocess
        from pathlib import Path
        {on_import}
        def start(**options):
            return subprocess.Popen(["sleep", "600"], **options).pid
        def stopped(new):
            with contextlib.suppress(OSError):
                pids = Path(f"processes-{{new}}").read_text().split()
                stats = (Path("/proc", pid, "stat").read_text() for pid in pids)
                return {{") T " in stat for stat in stats if ") Z " not in stat}}
        imported = start()
        def bench_case():
            pids = os.getpid(), imported, start(), start(start_new_session=True)
            Path(f"processes-{{toy.NEW}}").write_text(" ".join(map(str, pids)))
            def call():
                while True in stopped(toy.NEW) or False in (stopped(not toy.NEW) or ()):
                    time.sleep(0.001)
            return call
        bench_case.timeout = 20
    """)["case"]

    assert (pair.control.detail, pair.treatment.detail) == ("", "")


@pytest.mark.parametrize("starve", ["raise RuntimeError('CUDA out of memory')", "os.kill(os.getpid(), 9)"])
def test_arms_that_do_not_fit_together_alternate_and_are_still_judged(plan, workspace, starve):
    job = plan(ONE_AT_A_TIME.format(starve=starve))

    run_experiment(job, workspace)

    assert [(row.metric, row.verdict) for row in judge_comparison(workspace.store, job).signals] == [
        ("latency", "regressed")
    ]
    (result,) = judge_experiments(workspace.store, [job]).results
    assert {pair.control.samples["alone"] for pair in result.pairs} == {(1,)}
    assert len(list(Path().glob("started-*"))) == 2 * (
        len(result.pairs) + 3
    )  # one dropped, one for page faults and one for counts


def test_a_build_that_does_not_fit_even_alone_is_broken(plan, workspace):
    job = plan("def bench_case(): return lambda: bytearray(toy.NEW << 60)")

    run_experiment(job, workspace)

    (row,) = judge_comparison(workspace.store, job).verdicts
    assert row.verdict == "broken"
    assert "out of memory" in row.detail

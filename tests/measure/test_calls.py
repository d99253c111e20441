"""What a case may return and raise, and what it cannot do to the worker."""

import json
import logging
import statistics
from pathlib import Path

import pytest

from torchhound.base.errors import TorchhoundError
from torchhound.comparisons.comparison import judge_comparison
from torchhound.measure.case_process import CaseProcess
from torchhound.measure.experiment import run_experiment
from torchhound.report.comparison import comparison_report, report_document, report_json
from torchhound.report.markdown import as_markdown

KERNEL = """
def kernel():
    if NEW:
        raise NotImplementedError("no kernel")
"""


def test_only_a_raise_statement_of_the_suite_opts_out(one_pair, tmp_path):
    (tmp_path / "beside.py").write_text("def skip():\n    raise NotImplementedError('skipped')")
    suite = """
        import beside, ctypes, itertools, multiprocessing
        def native():
            error = ctypes.py_object(NotImplementedError)
            toy.NEW and ctypes.pythonapi.PyErr_SetString(error, b"no kernel")
        def own():
            if toy.NEW:
                raise NotImplementedError
        def raised_again():
            try:
                native()
            except NotImplementedError as error:
                raise error
        def translated():
            try:
                toy.kernel()
            except NotImplementedError as error:
                raise NotImplementedError("this build need not have it") from error
        def bench_later():
            calls = itertools.count()
            return lambda: toy.kernel() if next(calls) > 4 else None
        def bench_in_a_worker():
            pool = multiprocessing.get_context("fork").Pool(1)
            return lambda: pool.apply(toy.kernel)
        bench_set_up = lambda: toy.kernel() or toy.rest
        bench_beside = lambda: beside.skip() if toy.NEW else toy.rest
        for call in (toy.kernel, native, own, raised_again, translated):
            globals()[f"bench_{call.__name__}"] = lambda call=call: call
    """
    measured = one_pair(suite, KERNEL, KERNEL)  # the builds are installed below the suite's folder
    assert {pair.control.status for pair in measured.values()} == {"ok"}
    assert {name: pair.treatment.status for name, pair in measured.items()} == {
        **dict.fromkeys(("kernel", "native", "raised_again", "later", "set_up", "in_a_worker"), "error"),
        **dict.fromkeys(("own", "beside", "translated"), "unsupported"),
    }


def test_a_missing_kernel_is_broken(plan, workspace):
    job = plan("def bench_case(): return toy.kernel", KERNEL, KERNEL)
    run_experiment(job, workspace)
    (row,) = judge_comparison(workspace.store, job).signals
    assert row.verdict == "broken"
    assert "NotImplementedError: no kernel" in row.detail


def test_coroutines_and_generators_are_run_in_the_timing_and_their_results_compared(one_pair):
    measured = one_pair("""
        import asyncio
        def work():
            time.sleep(0.002)
            return 1.0 + toy.NEW
        async def coroutine():
            await asyncio.sleep(0)
            return work()
        def generator():
            yield 1.0
            yield work()
        def returning():
            yield
            return work()
        async def asynchronous():
            yield work()
        async def nested():
            return generator()
        def long():
            yield from (bytes(1 << 20) for _ in range(12))
            yield work()
        for call in (coroutine, generator, returning, asynchronous, nested, long):
            globals()[f"bench_{call.__name__}"] = lambda call=call: call
        bench_mapped = lambda: lambda: map(lambda _: work(), [0])
        async def bench_set_up():
            loop = asyncio.get_running_loop()
            async def call():
                assert asyncio.get_running_loop() is loop
                return work()
            return lambda: asyncio.gather(call())
    """)
    assert len(measured) == 8
    for name, pair in measured.items():
        assert (name, pair.control.detail, pair.output) == (name, "", "different")
        assert min(pair.control.samples["latency"]) >= 0.002


def test_prepare_runs_untimed_before_each_call_and_one_input_exists_at_a_time(one_pair):
    pair = one_pair("""
        def bench_case():
            class Input(list):
                alive = 0
                def __del__(self):
                    Input.alive -= 1
            def prepare():
                assert Input.alive == 0
                Input.alive += 1
                time.sleep(0.02)
                return Input([1.0 + toy.NEW])
            return prepare, lambda items: items.pop()
    """)["case"]
    assert (pair.control.detail, pair.output) == ("", "different")
    assert pair.control.samples["loops"] == (1,)
    assert min(pair.control.samples["latency"]) < 0.02


def test_a_cases_patches_affect_neither_the_workers_clock_nor_its_replies(one_pair):
    pair = one_pair("""
        import builtins, json
        def bench_case():
            real = [time.perf_counter_ns, time.process_time_ns, time.monotonic, json.dumps, json.loads]
            real += [os.getpid, os.write, os.read, builtins.range, builtins.open]
            for names in [vars(module) for module in sys.modules.values()]:
                for name, value in list(names.items()):
                    if any(value is each for each in real):
                        names[name] = lambda *arguments, **options: 0
            return lambda: time.sleep(0.002)
    """)["case"]
    assert pair.control.detail == ""
    assert statistics.median(pair.control.samples["latency"]) >= 0.002


def test_a_cached_result_gives_a_warning_in_the_log_and_the_report(plan, workspace, caplog):
    job = plan("""
        import functools
        def bench_cached():
            return functools.cache(lambda: time.sleep(0.05) or [1.0])
        def bench_compiled():
            naps = [0.05]
            return lambda: (naps and time.sleep(naps.pop())) or [toy.spin(0.0001)]
    """)
    with caplog.at_level(logging.WARNING):
        run_experiment(job, workspace)
    comparison = judge_comparison(workspace.store, job)
    (warning,) = json.loads(json.dumps(report_json(comparison_report(comparison))))["warnings"]
    assert warning.startswith("cached: later calls are ")
    assert "cached result" in warning
    assert warning in caplog.text
    assert warning in as_markdown(report_document(comparison_report(comparison)))


def test_later_calls_are_compared_unless_state_could_have_amplified_rounding(one_pair):
    measured = one_pair("""
        import itertools
        def right_for(count, step=0):
            calls = itertools.count()
            return lambda: 1.0 + step * (number := next(calls)) + (toy.NEW and number >= count)
        bench_once, bench_twice = (lambda: right_for(1)), (lambda: right_for(2))
        bench_once_with_state = lambda: right_for(1, step=1)
        def bench_chaotic():
            state = [0.3 + toy.NEW * 1e-13]
            def step():
                state[0] = 3.99 * state[0] * (1 - state[0])
                return state[0]
            return step
    """)
    assert {name: (pair.output, pair.output_detail.partition(",")[0]) for name, pair in measured.items()} == {
        "once": ("different", "on the second call"),
        "once_with_state": ("different", "on the second call"),
        "twice": ("different", "on the last call"),
        "chaotic": ("same", ""),
    }


def test_an_output_that_cannot_be_written_is_reported_as_uncompared(one_pair, monkeypatch):
    monkeypatch.setattr(CaseProcess, "_output_path", lambda *_: Path("absent/output"))
    pair = one_pair("def bench_case(): return lambda: 1.0")["case"]
    assert (pair.control.status, pair.output) == ("ok", "uncompared")
    assert "FileNotFoundError" in pair.output_detail


def test_a_full_disk_stops_the_job_and_does_not_fail_the_case(one_pair, monkeypatch):
    monkeypatch.setattr(CaseProcess, "_output_path", lambda *_: Path("/dev/full"))
    with pytest.raises(TorchhoundError, match="the disk is full"):
        one_pair("def bench_case(): return lambda: [0.5] * 10_000")

"""Changes that a trimmed mean would miss, planted in a build and judged at the default floors."""

from pathlib import Path

import pytest

from torchhound.builds.workspace import Workspace
from torchhound.comparisons.comparison import judge_comparison
from torchhound.measure.experiment import run_experiment


@pytest.fixture
def compare(plan, monkeypatch):
    """Pairs are shorter than by default, which only makes a change harder to see."""
    monkeypatch.delenv("TORCHHOUND_JUDGING__LIMITS")
    monkeypatch.delenv("TORCHHOUND_JUDGING__MIN_PAIRS")

    def run(suite, control="", treatment="", seconds=0.02, max_pairs=60):
        monkeypatch.setenv("TORCHHOUND_JUDGING__MAX_PAIRS", str(max_pairs))
        monkeypatch.setenv("TORCHHOUND_MEASURING__SECONDS", str(seconds))
        job, workspace = plan(suite, control, treatment), Workspace()
        run_experiment(job, workspace)
        return judge_comparison(workspace.store, job)

    return run


def signals(comparison):
    return {(row.case, row.metric) for row in comparison.signals}


def unchanged(comparison):
    return {(row.case, row.metric) for row in comparison.verdicts if row.verdict == "unchanged"}


def test_rare_stalls_are_signalled_and_latency_is_not_reported_as_unchanged(compare):
    comparison = compare(
        """
        import itertools
        def stalling(seconds, every, stall, wait):
            calls = itertools.count(1)
            def call():
                toy.spin(seconds)
                if next(calls) % every == 0 and toy.NEW:
                    wait(stall)
            return call
        def bench_tenth():
            return stalling(0.001, 10, 0.01, time.sleep)
        bench_tenth.items = 8
        def bench_hundredth():
            return stalling(0.0001, 100, 0.03, time.sleep)
        """,
        seconds=0.1,
    )
    assert signals(comparison) >= {("tenth", "mean_latency"), ("hundredth", "mean_latency")}
    assert not unchanged(comparison) & {("tenth", "throughput"), ("hundredth", "latency")}


def test_lazy_initialization_is_signalled(compare):
    comparison = compare("""
        def bench_case():
            naps = [0.05 * toy.NEW]
            return lambda: (naps and time.sleep(naps.pop())) or toy.rest()
    """)
    assert ("case", "first_call") in signals(comparison)
    assert ("case", "latency") not in unchanged(comparison)
    assert all("one-time set-up" in warning for warning in comparison.warnings)


def test_a_small_leak_is_signalled_and_warming_up_is_not(compare):
    suite = """
        import ctypes, mmap
        def leaking(make, most=1 << 60):
            kept = []
            def call():
                toy.rest()
                if toy.NEW and len(kept) < most:
                    kept.append(make())
            return call
        malloc = ctypes.CDLL(None).malloc
        bench_objects = lambda: leaking(lambda: [os.urandom(400) for _ in range(8)])
        bench_native = lambda: leaking(lambda: malloc(3000))
        def mapped():
            pages = mmap.mmap(-1, 1 << 15, mmap.MAP_PRIVATE)
            pages.write(bytes(len(pages)))
            return pages
        bench_mapped = lambda: leaking(mapped)
        bench_cache = lambda: leaking(lambda: os.urandom(20_000), most=12)
    """
    comparison = compare(suite, max_pairs=8)  # noise in the times must not prolong the test
    grown = {row.case: row.treatment for row in comparison.signals if row.metric == "memory_growth"}
    assert grown == pytest.approx({"objects": 3700, "native": 3050, "mapped": 1 << 15}, rel=0.25)


def test_a_collection_that_got_slower_is_signalled(compare):
    suite = "import gc\ndef bench_case(): return lambda: gc.collect() and None"
    comparison = compare(suite, treatment="held = [[] for _ in range(150_000)]", max_pairs=12)
    assert ("case", "latency") in signals(comparison)


def test_page_faults_that_only_the_default_allocator_causes_are_signalled(compare):
    suite = """
        def bench_many_blocks():
            blocks = 16 if toy.NEW else 1
            return lambda: [b"x" * ((8 << 20) // blocks) for _ in range(blocks)] and None
        def bench_one_block():
            kept = bytearray(1 << 20)
            return lambda: toy.rest() or (bytearray(1 << 20) if toy.NEW else kept) and None
    """
    comparison = compare(suite, max_pairs=6)  # counts of faults repeat exactly
    assert {case for case, metric in signals(comparison) if metric == "page_faults"} == {"many_blocks"}


def test_a_crash_that_only_the_default_allocator_causes_is_broken(compare):
    comparison = compare("""
        def bench_case():
            return os.abort if toy.NEW and "MALLOC_TRIM_THRESHOLD_" not in os.environ else toy.rest
    """)
    assert [row.verdict for row in comparison.verdicts] == ["broken"]


def test_a_build_never_gets_the_other_builds_compiled_kernel(compare, monkeypatch):
    monkeypatch.setenv("TORCH_EXTENSIONS_DIR", str(Path.cwd()))
    comparison = compare("""
        from pathlib import Path
        def bench_case():
            kernel = Path(os.environ["TORCH_EXTENSIONS_DIR"], "kernel")
            if not kernel.exists():
                kernel.write_text("0.0006" if toy.NEW else "0.0002")
            seconds = float(kernel.read_text())
            return lambda: toy.spin(seconds)
    """)
    assert ("case", "latency") in signals(comparison)

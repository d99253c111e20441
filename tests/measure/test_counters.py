"""Choosing a counter. A machine may have no hardware counters, so their code is run on a software event."""

import mmap
import threading
from contextlib import closing

import pytest

from tests import in_process, toy
from torchhound.measure import counters
from torchhound.measure.worker.instructions import HardwareCounter

cli = in_process.cli

PAGE_FAULTS = (1, 2)
PAGES = 2000


@pytest.fixture
def no_counter(monkeypatch, tmp_path):
    monkeypatch.setattr(counters, "hardware_problem", lambda: "this machine has none")
    monkeypatch.setenv("PATH", str(tmp_path))
    counters.find_counter.cache_clear()


def touch_pages():
    with mmap.mmap(-1, PAGES * mmap.PAGESIZE, mmap.MAP_PRIVATE) as pages:
        pages.madvise(mmap.MADV_NOHUGEPAGE)
        pages[:: mmap.PAGESIZE] = bytes(PAGES)


def test_an_event_is_counted_only_inside_the_blocks_and_in_new_threads_too():
    try:
        counter = HardwareCounter([0], PAGE_FAULTS)
    except OSError as error:
        pytest.skip(f"perf_event_open fails here: {error}")
    with closing(counter):
        counter.calibrate()
        with counter:
            touch_pages()
        touch_pages()
        with counter:
            thread = threading.Thread(target=touch_pages)
            thread.start()
            thread.join()
        assert counter.take() == pytest.approx(2 * PAGES, rel=0.2)
        assert counter.take() == 1


@pytest.mark.usefixtures("no_counter")
@pytest.mark.parametrize(
    "command",
    [
        "ab missing.whl missing.whl --instructions",
        "bisect --repo missing --good a --bad b --instructions",
        "night 2026-03-03",
    ],
)
def test_a_missing_counter_is_reported_before_any_build_is_looked_at(cli, index, tmp_path, command):
    (tmp_path / "torchhound.toml").write_text("targets.cpu.instructions = true")
    index.publish("2026-03-03", toy.source())
    done = cli(*command.split())
    assert (done.returncode, "apt-get install valgrind" in " ".join(done.stderr.split())) == (2, True)


@pytest.mark.usefixtures("no_counter")
@pytest.mark.parametrize(
    ("command", "settings", "message"),
    [
        ("ab a b --instructions --device cuda", "", "only on the cpu"),
        ("bisect --repo . --good a --bad b --command true --instructions", "", "does not go with --command"),
        ("ab a b --instructions", 'measuring.counter = "hardware"', "this machine has none"),
        ("night", 'targets.gpu = { device = "cuda", instructions = true }', 'needs device = "cpu"'),
    ],
)
def test_what_cannot_be_counted_is_refused(cli, tmp_path, command, settings, message):
    (tmp_path / "torchhound.toml").write_text(settings)
    done = cli(*command.split())
    assert (done.returncode, message in " ".join(done.stderr.split())) == (2, True)


@pytest.mark.usefixtures("no_counter")
@pytest.mark.parametrize(("is_needed", "level"), [("true", "problem"), ("false", "skipped")])
def test_doctor_asks_for_a_counter_only_if_a_target_needs_one(cli, index, tmp_path, is_needed, level):
    (tmp_path / "torchhound.toml").write_text(f"targets.cpu.instructions = {is_needed}")
    assert [level, "counter"] in [line.split()[:2] for line in cli("doctor").stdout.splitlines()]

import json
import sys

import pytest

from tests import in_process, toy
from tests.measure.test_pairs import TENSOR

cli = in_process.cli

SUITE = """
def bench_step(torch):
    return lambda: torch.work() or torch.Tensor([torch.DRAW])
"""


def framework(folder, name, work, version="1.0", requires=()):
    code = f"{toy.source(work)}{TENSOR}\nDRAW = {len(name)}.0"
    return toy.make_wheel(folder, version, code, name=name, requires=requires)


@pytest.fixture
def across(cli, tmp_path, suite):
    """`toyflow` takes four times as long as `toy`, and draws other numbers."""

    def run(more, *options):
        suite.write_text(SUITE + more)
        builds = framework(tmp_path, "toy", 1), framework(tmp_path, "toyflow", 4)
        return cli("ab", *builds, "--suite", suite, *options)

    return run


def test_being_slower_or_drawing_other_numbers_fails_nothing_across_frameworks(across):
    done = across("bench_step.least_ratio = 0.02", "--format", "json", "--strict")

    report = json.loads(done.stdout)
    assert done.returncode == 0
    assert report["frameworks"] == {"control": "toy", "treatment": "toyflow"}
    assert {row["metric"]: row["verdict"] for row in report["rows"]} == {
        "latency": "regressed",
        "host_memory": "unchanged",
    }
    (stats,) = report["speed_stats"]
    assert stats["relative"]["value"] == pytest.approx(
        stats["control"]["value"] / stats["treatment"]["value"]
    )
    assert stats["least_ratio"] == {"limit": 0.02, "result": "passed"}


@pytest.mark.parametrize("format", ["text", "markdown"])
def test_a_failed_gate_gives_status_1(across, format):
    done = across("bench_step.least_ratio, bench_step.greatest_seconds = 0.95, 10", "--format", format)

    headline, *lines = done.stdout.splitlines()
    assert (done.returncode, headline.strip("*")) == (1, "Speed stats: 1 gate failed, 1 passed")
    assert any("toyflow" in line and "relative speed" in line for line in lines)
    assert any("step" in line and "✘ ≥ 0.95, ✔ ≤ 10 s" in line for line in lines)


def test_a_crash_still_fails_and_an_unsupported_case_only_when_strict(across):
    lacks = "def bench_gpu(torch):\n    if torch.DRAW > 3: raise {}\n    return torch.work\n"
    gate = "bench_gpu.least_ratio = 1"
    unsupported = across(lacks.format("NotImplementedError('needs a GPU')") + gate, "-k", "gpu")
    assert unsupported.returncode == 0
    assert "not measured" in unsupported.stdout
    assert "needs a GPU" in unsupported.stdout
    assert across(lacks.format("NotImplementedError"), "-k", "gpu", "--strict").returncode == 1
    assert across(lacks.format("ValueError"), "-k", "gpu").returncode == 1


def test_a_case_that_failed_too_few_times_for_a_verdict_still_says_why(across, monkeypatch):
    monkeypatch.setenv("TORCHHOUND_JUDGING__MAX_PAIRS", "3")
    raises = "def bench_odd(torch):\n    assert torch.DRAW == 3, 'no such option'\n    return torch.work\n"

    done = across(raises, "-k", "odd", "--strict")

    assert done.returncode == 1
    assert "the treatment failed in 3 of 3 pairs: error: AssertionError: no such option" in done.stdout


def test_the_page_has_the_speed_stats_too(across):
    done = across("bench_step.least_ratio = 0.95", "--format", "html")

    assert done.returncode == 1
    assert "Speed stats: 1 gate failed" in done.stdout
    assert ">✘ ≥ 0.95</td>" in done.stdout


def test_a_gate_from_the_settings_holds_within_one_framework_too(cli, tmp_path, suite, monkeypatch):
    limit = {"floor": 0.5, "tolerance": 1.0, "greatest_seconds": 0.00001}
    monkeypatch.setenv("TORCHHOUND_JUDGING__LIMITS", json.dumps([limit]))
    wheel = toy.make_wheel(tmp_path)

    done = cli("ab", wheel, wheel, "--suite", suite, "-k", "work", "--format", "json")

    assert done.returncode == 1
    assert json.loads(done.stdout)["speed_stats"][0]["greatest_seconds"]["result"] == "failed"


def test_a_wheel_is_its_own_framework_even_beside_torch(cli, tmp_path, suite):
    suite.write_text(SUITE)
    torch = framework(tmp_path, "torch", 1)
    mirror = framework(tmp_path, "toyflow", 1, requires=[f"torch @ {torch.as_uri()}"])

    done = cli("ab", torch, mirror, "--suite", suite, "--format", "json")

    assert json.loads(done.stdout)["frameworks"] == {"control": "torch", "treatment": "toyflow"}


def test_a_flag_names_the_framework_of_an_interpreter(cli, tmp_path, suite):
    suite.write_text(SUITE)
    for name in ("first", "second"):
        (tmp_path / f"{name}.py").write_text(f"{toy.source()}{TENSOR}\nDRAW = 1.0")
    ab = "ab", *[f"python:{sys.executable}"] * 2, "--suite", suite, "--control-framework", "first"

    done = cli(*ab, "--framework", "second", "--format", "json")
    missing = cli(*ab, "--framework", "secnod")

    assert json.loads(done.stdout)["frameworks"] == {"control": "first", "treatment": "second"}
    assert json.loads(done.stdout)["reproduce"].endswith("--control-framework first --framework second")
    assert missing.returncode == 2
    assert "has no module secnod" in missing.stderr

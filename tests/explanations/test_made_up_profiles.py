"""What is concluded from seeded, made-up profiles."""

import numpy as np
import pytest

from torchhound.builds.commits import Repo
from torchhound.comparisons.explaining import metrics_to_explain
from torchhound.explanations.native import with_native_edits
from torchhound.explanations.noise import differences
from torchhound.explanations.sources import Function, Sources, place_of
from torchhound.explanations.stages import stage_by_turning_off, stage_of
from torchhound.judge.verdicts import Verdict
from torchhound.records.counts import Count
from torchhound.records.explanation import Change, Explanation

ROWS = np.geomspace(1e-3, 1e-6, 40)


def noisy_pair(rng, control, treatment):
    """Each process has its own offset for each row, and one turn in five loses the core for 4 ms."""
    levels = np.array([control, treatment])[:, None] * rng.lognormal(0, 0.015, (2, 1, len(control)))
    times = levels * rng.uniform(1, 1.5) * rng.lognormal(0, 0.05, (2, 20, len(control)))
    for turn in times.reshape(-1, len(control)):
        turn[rng.integers(len(control))] += 0.004 * (rng.random() < 0.2)
    return times


def real_rows(seed, treatment, control=ROWS):
    rng = np.random.default_rng(seed)
    found = differences([noisy_pair(rng, control, treatment) for _ in range(4)], 0.003)
    return np.flatnonzero(found.is_real).tolist()


def test_equal_builds_seldom_differ():
    assert sum(bool(real_rows(seed, ROWS)) for seed in range(100)) <= 2


def test_a_new_row_and_a_slower_one_are_found():
    control, treatment = np.append(ROWS, 0), np.append(ROWS, 0.02 * ROWS.sum())
    treatment[3] *= 1.3
    assert sum(real_rows(seed, treatment, control) == [3, 40] for seed in range(50)) >= 48


@pytest.mark.parametrize(
    ("still_slower_without", "stage"),
    [
        ((), "Inductor"),
        (("Inductor",), "AOTAutograd"),
        (("Inductor", "AOTAutograd"), "Dynamo"),
        (("Inductor", "AOTAutograd", "Dynamo"), "outside"),
    ],
)
def test_the_stage_is_the_first_with_which_the_change_shows(still_slower_without, stage):
    rng = np.random.default_rng(0)

    def time_without(off):
        return noisy_pair(rng, [0.02], [0.03 if off in still_slower_without else 0.02])

    assert stage_by_turning_off(0.012, time_without) == stage


def test_no_stage_is_named_if_the_uncompiled_code_is_too_slow_to_show_the_change():
    rng = np.random.default_rng(0)
    assert stage_by_turning_off(0.001, lambda _: noisy_pair(rng, [1.0], [1.0])) == "unclear"


def test_shared_code_counts_for_the_innermost_stage_that_uses_it():
    files = (
        "_dynamo/convert_frame",
        "_inductor/compile_fx",
        "_functorch/aot_autograd",
        "_dynamo/utils",
        "fx/node",
    )
    stack = tuple(Function(f"torch/{file}.py", "f") for file in files)
    stages = ["outside", "Dynamo", "Inductor", "AOTAutograd", "AOTAutograd", "AOTAutograd"]
    assert [stage_of(stack[:end]) for end in range(6)] == stages


def test_a_function_is_marked_by_its_own_lines(tmp_path):
    old = "def same():\n    pass\ndef outer():\n    def inner():\n        pass\ndef gone():\n    pass\n"
    new = "\n\ndef same():\n    pass\ndef outer():\n    def inner():\n        print()\n        pass\n"
    builds = Sources(), Sources()
    for sources, folder, text in zip(builds, ("one", "another"), (old, new), strict=True):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "m.py").write_text(text)
        sources.add_import_paths([str(tmp_path), str(tmp_path / folder)])

    inner = builds[0].function(str(tmp_path / "one/m.py"), 4, "inner")
    assert inner == builds[1].function("m.py", 6, "inner") == Function("m.py", "outer.inner")
    places = [place_of(Function("m.py", name), builds) for name in ("same", "outer", "outer.inner", "gone")]
    assert [(each.line, each.edit, each.edited_line) for each in places] == [
        (3, "", None),
        (5, "", None),
        (6, "edited", 7),
        (6, "removed", None),
    ]


def test_an_operator_is_marked_if_the_diff_edits_its_native_function(history, workspace):
    source = "Tensor add(Tensor x) {{\n  a;\n}}\nTORCH_IMPL_FUNC(addmm_out_cpu)(Tensor x) {{\n  {};\n}}\n"
    old, new = (history.commit({"aten/Blas.cpp": source.format(body)}) for body in ("b", "add(x)"))
    names = "aten::linear > aten::addmm", "aten::add", "aten::mm"
    changes = [Change(name=name, kind="operator", control=1, treatment=2) for name in names]
    repo = Repo(str(history.path), workspace.cache)

    marked = with_native_edits(Explanation(case="mlp", changes=changes), repo, old, new).changes

    assert [(each.edited_file, each.edited_line) for each in marked] == [
        ("aten/Blas.cpp", 5),
        *[(None, None)] * 2,
    ]


def test_which_cases_ab_explains():
    def row(case, metric, verdict, **more):
        return Verdict(case, metric, verdict, 1, 2, "s", 2, 1, 3, 6, **more)

    assert metrics_to_explain(
        [
            row("late", "first_call", "regressed"),
            row("big", "host_memory", "regressed"),
            row("big", "latency", "inconclusive"),
            row("late", "latency", "inconclusive"),
            row("noisy", "latency", "inconclusive"),
            row("counted", "latency", "unchanged", counts=(Count("python_calls", 1, 2),)),
            row("quiet", "latency", "unchanged"),
            row("quiet", "host_memory", "inconclusive"),
            row("faster", "throughput", "improved"),
        ]
    ) == {
        "late": "first_call",
        "big": "host_memory",
        "noisy": "latency",
        "counted": "latency",
        "faster": "throughput",
    }

"""Exact counts, from real workers."""

import json

from tests import in_process, toy

cli = in_process.cli

SUITE = """
import itertools, toy

def bench_work():
    return toy.work

def bench_prepared():
    return (lambda: [toy.rest() for _ in range(2)]), lambda prepared: toy.rest()

def bench_never_the_same():
    calls = itertools.count()
    return lambda: toy.rest() if next(calls) % 2 else toy.spin(0.0005)
"""


def test_counts_are_exact_and_a_changed_one_is_no_signal(cli, tmp_path, suite):
    suite.write_text(SUITE)
    control = toy.make_wheel(tmp_path, "1.0")
    treatment = toy.make_wheel(tmp_path, "2.0", toy.source(body="for _ in range(3): spin(0)"))

    done = cli("ab", control, treatment, "--suite", suite, "--format", "json")

    assert done.returncode == 0
    assert sorted(json.loads(done.stdout)["counts"], key=lambda each: each["case"]) == [
        {"case": "prepared", "count": "python_calls", "control": 3, "treatment": 3},
        {"case": "work", "count": "python_calls", "control": 2, "treatment": 5},
    ]
    shown = cli("ab", control, treatment, "--suite", suite, "-k", "work", "--format", "markdown").stdout
    assert "| `work` | python\\_calls | 2 | 5 |" in shown.replace("python_calls", "python\\_calls")

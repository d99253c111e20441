"""Outputs that vary or cannot be compared, from the checker to the verdict and the bisection."""

import functools
import random
from dataclasses import replace
from pathlib import Path

import pytest

from tests.judge.made_up_pairs import CASE, POLICY, SOUND, arm, rows_of
from torchhound.bisection.samplers import trial_of
from torchhound.bisection.state import Signal
from torchhound.judge.failures import output_in_doubt, output_outcome
from torchhound.judge.verdicts import Verdict
from torchhound.judge.warnings import warnings
from torchhound.measure.output_checker import CallOutputs, OutputChecker
from torchhound.measure.outputs import read_output
from torchhound.measure.worker.outputs import write_output
from torchhound.records.metrics import WatchedSeries
from torchhound.records.results import CaseResult, Pair

SIGNAL = Signal.of(Verdict("case", "output", "broken", None, None, "", None, None, None, 6))
WATCHING = replace(POLICY, watched=(WatchedSeries(CASE.name, "output"),))


def recorded(value):
    with Path("output").open("wb") as file:
        described = write_output(value, file)
    return read_output(described, Path("output"))


def measured(control, treatment):
    """Takes pairs as the driver does. Each argument gives the three outputs of one process."""
    referee, pairs = OutputChecker(), []
    while len(pairs) < POLICY.min_pairs or (output_in_doubt(pairs) and len(pairs) < POLICY.max_pairs):
        word, detail = referee.compare(CallOutputs(control()), CallOutputs(treatment()))
        pairs.append(replace(SOUND, output=word, output_detail=detail))
    return CaseResult(CASE, tuple(pairs))


def calls(make):
    return lambda: [recorded(make()) for _ in range(3)]


def is_broken(result):
    outcome = output_outcome(result.pairs)
    return outcome is not None and outcome.verdict == "broken"


@pytest.mark.parametrize(
    "make",
    [
        lambda loss, noise: {"seconds": noise, "loss": loss},
        lambda loss, noise: [noise, loss],
        lambda loss, noise: (str(noise), loss),
        lambda loss, noise: {noise: 1, "loss": loss},
        lambda loss, noise: {"large": [noise] * 5000, "loss": loss},
        lambda loss, noise: {"model": object(), "loss": loss},
    ],
)
def test_the_rest_is_judged_beside_a_part_that_varies_or_is_opaque(make):
    rng = random.Random(0)
    right, wrong = (calls(lambda loss=loss: make(loss, rng.uniform(1, 99))) for loss in (1.0, 42.0))
    row = rows_of(measured(right, wrong))["output"]
    assert row.verdict == "broken"
    assert "differ in 6 of 6 pairs" in row.detail
    assert "1 became 42" in row.detail
    assert "not compared" in row.detail
    good = measured(right, right)
    assert "output" not in rows_of(good)
    assert "not compared in full" in warnings(good)[0]
    assert rows_of(good, WATCHING)["output"].verdict == "unchanged"
    assert trial_of(good.pairs[-1], SIGNAL).harm == 0


class Unreadable(dict):
    def __len__(self):
        raise OSError


@pytest.mark.parametrize(
    ("control", "treatment"),
    [
        (lambda noise: noise, lambda noise: noise),
        (lambda _: [object()], lambda _: [object()]),
        (lambda noise: (1, noise), lambda _: (1, 0.0)),
        (lambda _: (1, {"loss": 1.0}), lambda _: (1, Unreadable())),
        (lambda _: (1, 1.0), lambda _: (1, object())),
        (lambda noise: (1, noise), lambda _: (1, object())),
    ],
)
def test_it_is_no_agreement_if_nothing_was_compared_or_the_arms_left_out_different_parts(control, treatment):
    rng = random.Random(0)
    result = measured(calls(lambda: control(rng.random())), calls(lambda: treatment(rng.random())))
    row = rows_of(result, WATCHING).get("output")
    assert row is None or row.verdict == "broken"
    assert trial_of(result.pairs[-1], SIGNAL).harm != 0


@pytest.mark.parametrize(("fields", "chance"), [(1, 0.05), (1, 0.1), (10, 0.02)])
def test_an_output_that_sometimes_varies_is_seldom_broken_on_the_same_build(fields, chance):
    rng, cached = random.Random(0), functools.cache(recorded)

    def process():
        return [cached(tuple(rng.random() < chance for _ in range(fields))) for _ in range(3)]

    assert sum(is_broken(measured(process, process)) for _ in range(50)) <= 2


@pytest.mark.parametrize(("chance", "least"), [(1, 50), (0.5, 47), (0.2, 28)])
def test_an_output_that_is_wrong_in_some_processes_is_found(chance, least):
    """At a fifth, a quarter of the runs see no mismatch in their first six pairs."""
    rng, right, wrong = random.Random(0), [recorded(1)] * 3, [recorded(2)] * 3
    results = [measured(lambda: right, lambda: wrong if rng.random() < chance else right) for _ in range(50)]
    assert sum(map(is_broken, results)) >= least


@pytest.mark.parametrize(
    ("first", "later", "expected"),
    [
        (0.02, 2e-7, "a cached result is probably being timed"),
        (0.02, 1e-6, "either a cached result is being timed or the first call does one-time set-up"),
        (0.02, 4e-5, "either a cached result"),
        (0.002, 4e-5, None),
        (5.0, 1e-3, None),
    ],
)
def test_quick_calls_after_a_slow_first_one_give_a_warning(first, later, expected):
    process = replace(arm(), samples={"first_call": (first,), "latency": (later,) * 10})
    found = warnings(CaseResult(CASE, (Pair(process, process),)))
    assert [expected in each for each in found] == ([True] if expected else [])

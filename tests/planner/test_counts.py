"""Exact counts guide a search, and never decide it."""

import math
import random
from dataclasses import replace

import pytest

from torchhound.planner.evidence import BuildStep, CountStep, Evidence, MeasureStep
from torchhound.planner.planner import plan

SIZE = 65


def search(culprit, count_steps, seed=0, uncountable=(), ratio=1.05, floor=0.02):
    """Returns the blamed commits, the positions that were timed, and the pairs."""
    rng = random.Random(seed)
    evidence = Evidence(
        SIZE, frozenset(), frozenset(), {}, {}, floor, counts=None if count_steps is None else {}
    )
    pairs = 0
    while True:
        match plan(evidence):
            case BuildStep(positions):
                evidence = replace(evidence, built=evidence.built | set(positions))
            case CountStep(at):
                assert at in evidence.built - evidence.counts.keys()
                change = sum(size for commit, size in count_steps.items() if commit <= at)
                counts = {} if at in uncountable else {"python_calls": change, "aten_operators": 0}
                evidence = replace(evidence, counts={**evidence.counts, at: counts})
            case MeasureStep(control, treatment, more, confirming):
                harm = math.log(ratio) * (control < culprit <= treatment)
                kind, key = ("confirmations", (control, treatment)) if confirming else ("probes", treatment)
                known = getattr(evidence, kind)
                taken = (*known.get(key, ()), *(rng.gauss(harm, 0.015) for _ in range(more)))
                evidence, pairs = replace(evidence, **{kind: {**known, key: taken}}), pairs + more
            case stop:
                return [each.bad for each in stop.culprits if each.confirmed], set(evidence.probes), pairs


def test_a_count_leads_to_the_culprit_with_fewer_pairs():
    culprits = range(1, SIZE, 7)
    guided = [search(culprit, {culprit: 0.1, 40: 0.01}, culprit) for culprit in culprits]
    plain = [search(culprit, None, culprit) for culprit in culprits]
    assert [blamed for blamed, _, _ in guided] == [[culprit] for culprit in culprits]
    assert sum(pairs for *_, pairs in guided) < sum(pairs for *_, pairs in plain)
    assert sum(len(timed) for _, timed, _ in guided) < 0.75 * sum(len(timed) for _, timed, _ in plain)


@pytest.mark.parametrize("count_steps", [{}, {5: 0.5}, {50: -0.5}, dict.fromkeys(range(1, SIZE), 0.01)])
def test_a_count_that_changes_elsewhere_blames_no_bystander(count_steps):
    assert search(20, count_steps)[0] == [20]


def test_a_commit_that_cannot_be_counted_leaves_the_search_to_the_timings():
    assert search(20, {20: 0.1}, uncountable={32})[0] == [20]

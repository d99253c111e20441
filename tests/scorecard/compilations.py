"""How many compilations name the commit, for each kind of culprit, beside plain bisection."""

import random
import sys
import tempfile
from pathlib import Path
from statistics import mean

import pytest

from tests.bisection import histories
from tests.bisection.library import Library
from tests.bisection.shortcuts import ask_in_place_of_timing
from tests.conftest import isolate
from torchhound.report.markdown import table

TRIALS = 4
HEADER = ("Culprit", "Right", "Innocent blamed", "Compilations", "At most", "Plain bisection")


def run(data, trials=TRIALS):
    rows = []
    for planted in histories.ALL:
        right, wrong, ours, plain = zip(*(_trial(planted, seed) for seed in range(trials)), strict=True)
        counts = f"{mean(ours):.1f}", max(ours), f"{mean(plain):.1f}"
        rows.append((planted.name, f"{sum(right)} of {trials}", sum(wrong), *counts))
        print(rows[-1], file=sys.stderr)
    return table(HEADER, rows)


def _trial(planted, seed):
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        isolate(patch, Path(folder))
        library = Library(Path(folder), patch)
        ask_in_place_of_timing(patch)
        result, guilty = histories.play(library, planted, random.Random(f"scorecard {planted.name} {seed}"))
    blamed = {culprit.commits for culprit in result.culprits}
    is_wrong = any(not any(commit in commits for (commit,) in guilty) for commits in blamed)
    places = [library.commits.index(commit) for (commit,) in guilty]
    return blamed == guilty, is_wrong, result.compilations, 2 + _halvings(0, len(library.commits) - 1, places)


def _halvings(good, bad, culprits):
    """The commits between two ends that halving compiles, if no measurement ever misleads it."""
    if bad - good < 2 or not any(good < place <= bad for place in culprits):
        return 0
    middle = (good + bad) // 2
    return 1 + _halvings(good, middle, culprits) + _halvings(middle, bad, culprits)

"""Pairs with known properties, and a stand-in for the driver's loop."""

from itertools import cycle

import numpy as np

from torchhound.judge.verdicts import in_doubt, judge
from torchhound.records.metrics import Policy
from torchhound.records.results import ArmResult, Case, CaseResult, Pair

CASE = Case("case")
POLICY = Policy(tests=40)


def arm(latency=1.0, **peaks):
    return ArmResult(samples={"latency": (latency,)} | {name: (peak,) for name, peak in peaks.items()})


SOUND = Pair(arm(), arm())


def timed(ratio, noise=0.0, seed=0):
    """Endless pairs whose latencies have this ratio."""
    rng = np.random.default_rng(seed)
    while True:
        yield Pair(arm(), arm(ratio * float(np.exp(rng.normal(0, noise)))))


def alternating(ratio, noise):
    """Endless pairs that miss the ratio by `noise`, to either side in turn."""
    return cycle([Pair(arm(), arm(ratio * (1 + noise))), Pair(arm(), arm(ratio / (1 + noise)))])


def measure(pairs, case=CASE, policy=POLICY):
    result, pairs = CaseResult(case), iter(pairs)
    while in_doubt(result, policy):
        result = CaseResult(case, (*result.pairs, next(pairs)))
    return result


def rows_of(result, policy=POLICY):
    return {row.metric: row for row in judge([result], policy)}


def swapped(pair):
    return Pair(pair.treatment, pair.control, pair.output, pair.output_detail)

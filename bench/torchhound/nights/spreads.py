"""Learns from a target's earlier nights how much each case's time differs between builds for no reason."""

import math
from collections import defaultdict

import pyarrow as pa
from pyarrow.compute import field

from torchhound.judge.effects import error_from_interval
from torchhound.judge.readings import CLOCKED
from torchhound.judge.spread import Change, spread_of
from torchhound.judge.table import IS_NIGHT, is_among, tuples
from torchhound.records.metrics import Policy

# With fewer nights, a regression and its revert could pass for the spread.
_LEAST_NIGHTS, _MOST_NIGHTS = 10, 40


def learned_spreads(past: pa.Table, policy: Policy) -> dict[str, float]:
    """By case, from the newest nights of its newest series. `past` is oldest first. Zeros are left out."""
    timed = past.filter(IS_NIGHT & is_among("metric", CLOCKED) & (field("low") > 0) & (field("high") > 0))
    newest = sorted(timed["night"].unique().to_pylist())[-_MOST_NIGHTS:]
    timed = timed.filter(field("night").isin(pa.array(newest, pa.date32())))
    names = "case", "definition", "machine_class", "night", "ratio", "low", "high", "pairs"
    changes: defaultdict[tuple[str, ...], dict[object, Change]] = defaultdict(dict)
    current = {}
    for case, definition, machine, night, ratio, low, high, pairs in tuples(timed, *names):
        series = current[case] = case, definition, machine
        changes[series][night] = Change(math.log(ratio), error_from_interval(low, high, pairs, policy))
    return {
        case: round(spread, 5)
        for case, series in current.items()
        if len(changes[series]) >= _LEAST_NIGHTS and (spread := spread_of(list(changes[series].values())))
    }

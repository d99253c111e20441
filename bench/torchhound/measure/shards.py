"""Splits cases into shards that take about the same time."""

import statistics
from collections.abc import Mapping, Sequence

from torchhound.records.results import Case


def balance(cases: Sequence[Case], durations: Mapping[str, float], shards: int) -> list[list[Case]]:
    """Give each case, longest first, to the shortest shard. Every shard's job computes the same split."""
    usual = statistics.median(durations.values()) if durations else 1.0
    split: list[list[Case]] = [[] for _ in range(shards)]
    loads = [0.0] * shards
    for case in sorted(cases, key=lambda case: (-durations.get(case.name, usual), case.name)):
        shortest = min(range(shards), key=lambda shard: (loads[shard], len(split[shard])))
        split[shortest].append(case)
        loads[shortest] += durations.get(case.name, usual)
    return split

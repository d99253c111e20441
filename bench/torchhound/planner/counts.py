"""Finds where an exact count changes, with one measurement a commit. That is only a hint: timings decide."""

from collections.abc import Mapping

from torchhound.planner import positions
from torchhound.planner.evidence import REFERENCE, Evidence


def next_to_count(evidence: Evidence) -> int | None:
    """The position whose counts are needed next, or None if counting can tell no more."""
    last = evidence.size - 1
    if evidence.counts is None or not positions.inside(evidence, REFERENCE, last):
        return None
    if last not in evidence.counts:
        return last
    return _middle(evidence, *narrowest) if (narrowest := count_range(evidence)) else None


def count_range(evidence: Evidence) -> tuple[int, int] | None:
    """The narrowest known (good, bad) range that holds most of the change. None if no count changed."""
    good, bad = REFERENCE, evidence.size - 1
    counts = {REFERENCE: {}, **(evidence.counts or {})}
    if (name := _guide(counts.get(bad, {}))) is None:
        return None
    levels = {at: each[name] / counts[bad][name] for at, each in counts.items() if name in each}
    levels[REFERENCE] = 0
    while (middle := _middle(evidence, good, bad)) in counts:
        if middle not in levels:  # the case did not run there, or its count does not repeat
            return None
        is_earlier = levels[middle] - levels[good] > levels[bad] - levels[middle]
        good, bad = (good, middle) if is_earlier else (middle, bad)
    return good, bad


def _guide(changes: Mapping[str, float]) -> str | None:
    """The count that grew most between the ends or, if none grew, the one that shrank most."""
    changed = [name for name in sorted(changes) if changes[name]]
    return max(changed, key=lambda name: (changes[name] > 0, abs(changes[name])), default=None)


def _middle(evidence: Evidence, good: int, bad: int) -> int | None:
    inside = positions.inside(evidence, good, bad)
    return inside[len(inside) // 2] if inside else None

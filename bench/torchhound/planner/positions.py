"""Chooses the positions to probe next, given what they cost to build."""

import numpy as np

from torchhound.planner.evidence import Evidence

# How many testable positions on each side of a doubtful culprit may be built to learn how builds differ.
NEIGHBOURS = 4
# After a culprit, no more than this share of the range is left unprobed, so that a revert is noticed.
LONGEST_UNSEEN_SHARE = 0.25
LEAST_UNSEEN = 3


def inside(evidence: Evidence, good: int, bad: int) -> list[int]:
    """The testable positions strictly between two others."""
    return [position for position in range(good + 1, bad) if position not in evidence.untestable]


def split(evidence: Evidence, good: int, bad: int, count: int) -> list[int]:
    """Up to `count` positions that divide an unprobed segment, or one that is built already."""
    candidates = inside(evidence, good, bad)
    if built := [position for position in candidates if position in evidence.built]:
        return _evenly(built, 1)
    if ranked := _by_rank(evidence, candidates, good, bad, count):
        return ranked
    if count == 1 and candidates:
        return [_clear_of_untestable(evidence, candidates, good, bad)]
    return _evenly(candidates, count)


def neighbours(evidence: Evidence, good: int, bad: int) -> list[int]:
    """Unprobed positions beside a segment: those that need no compilation first, then the nearest."""
    near = inside(evidence, -1, good)[-NEIGHBOURS:] + inside(evidence, bad, evidence.size)[:NEIGHBOURS]
    compiled = _compiled(evidence, near)
    unprobed = [position for position in near if position and not evidence.probes.get(position)]
    return sorted(unprobed, key=lambda p: (p not in compiled, max(good - p, p - bad)))


def revert_checks(evidence: Evidence, good: int, bad: int) -> list[int]:
    """Unprobed positions that would show whether the culprit was reverted and a later commit is to blame."""
    later = inside(evidence, bad, evidence.size)
    hints = [revert for landing, revert in sorted(evidence.reverts.items()) if good < landing <= bad]
    # If a revert cannot be tested, the first testable position after it is used.
    hinted = [position for revert in hints for position in [p for p in later if p >= revert][:1]]
    longest = max(LEAST_UNSEEN, LONGEST_UNSEEN_SHARE * (evidence.size - len(evidence.untestable)))
    unseen = [_compiled(evidence, run) for run in _unprobed_runs(evidence, later)]
    middles = [run[len(run) // 2] for run in unseen if len(run) >= longest]
    return [position for position in dict.fromkeys(hinted + middles) if not evidence.probes.get(position)]


def _by_rank(evidence: Evidence, candidates: list[int], good: int, bad: int, count: int) -> list[int]:
    """Positions that divide the likeliest commits of a segment. Empty if all its commits rank alike."""
    ranks, commits = evidence.ranks, range(good + 1, bad + 1)
    if not ranks or len({ranks[position] for position in commits}) == 1:
        return []
    top = max(ranks[position] for position in commits)
    likeliest = [position for position in commits if ranks[position] == top]
    if len(likeliest) == 1:  # it is confirmed against its parent, so both are needed
        return [position for position in (likeliest[0] - 1, likeliest[0]) if position in candidates][:count]
    cuts = [position for position in likeliest[:-1] if position in candidates]
    if count > 1 or not cuts:
        return _evenly(cuts, count)
    if len(candidates) < len(commits) - 1:
        return [_clear_of_untestable(evidence, cuts, good, bad)]
    # The later part is the smaller, since a search that ends there may also have to build the bad end.
    return [cuts[len(cuts) // 2]]


def _clear_of_untestable(evidence: Evidence, candidates: list[int], good: int, bad: int) -> int:
    """A position near the middle, but away from the commits that are known to be untestable.

    Such commits are usually consecutive, so each one that is found doubles the distance to keep from them.
    """
    broken = np.array(sorted(position for position in evidence.untestable if good < position < bad))
    if not len(broken):
        return _evenly(candidates, 1)[0]
    places, ranks = np.array(candidates), np.arange(len(candidates))
    following = np.searchsorted(broken, places)
    sides = broken[np.clip([following - 1, following], 0, len(broken) - 1)]
    distance = np.minimum(np.abs(sides - places).min(axis=0), min(2 ** (len(broken) - 1), bad - good))
    return candidates[int(np.argmax(distance * np.minimum(ranks + 1, len(candidates) - ranks)))]


def _evenly(candidates: list[int], count: int) -> list[int]:
    if len(candidates) <= count:
        return candidates
    return [candidates[part * (len(candidates) + 1) // (count + 1) - 1] for part in range(1, count + 1)]


def _compiled(evidence: Evidence, positions: list[int]) -> list[int]:
    """The positions that need no new compilation."""
    return [position for position in positions if position in evidence.built or not evidence.is_compiled]


def _unprobed_runs(evidence: Evidence, positions: list[int]) -> list[list[int]]:
    runs: list[list[int]] = [[]]
    for position in positions:
        if evidence.probes.get(position):
            runs.append([])
        else:
            runs[-1].append(position)
    return runs

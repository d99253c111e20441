"""Chooses a bisection's next step. docs/statistics.md explains the model and the rules."""

import math
from dataclasses import replace

from torchhound.planner import positions
from torchhound.planner.contrast import Contrast, least_pairs
from torchhound.planner.evidence import (
    REFERENCE,
    Budget,
    BuildStep,
    Evidence,
    MeasureStep,
    NextStep,
    SearchStep,
    StopStep,
    SuspectRange,
)
from torchhound.planner.posterior import Segment
from torchhound.planner.search import MOST_PAIRS, SURE, Search, contrast, more_pairs

DEFAULT_BUDGET = Budget()
OUT_OF_BUILDS = "the budget of builds ran out"
OUT_OF_TIME = "the time budget ran out"


def plan(evidence: Evidence, budget: Budget = DEFAULT_BUDGET) -> NextStep:
    """The next step. The same arguments always give the same one, and following them always ends."""
    if obstacle := _obstacle(evidence):
        return StopStep("inconclusive", reason=obstacle)
    ends = _ends(evidence)
    if ends.outcome != "worse" or ends.harm is None:
        return _reproduce(evidence, budget, ends)
    search = Search(evidence, budget, ends.harm)
    step = next(search.steps(), None)
    if step is None:
        return _conclude(search)
    if limit := _limit_reached(evidence, budget):
        return _conclude(search, limit)
    return _within_budget(step, evidence, budget)


def suspects(evidence: Evidence) -> tuple[tuple[int, int], ...]:
    """The (good, bad) ranges that may still hold the change, in order."""
    ends = _ends(evidence)
    if _obstacle(evidence) or ends.outcome == "not_worse":
        return ()
    if ends.outcome == "open" or ends.harm is None:
        return ((REFERENCE, evidence.size - 1),)
    return tuple(sorted((s.good, s.bad) for s in Search(evidence, DEFAULT_BUDGET, ends.harm).suspected))


def _obstacle(evidence: Evidence) -> str:
    if evidence.size < 2:
        return "there is no commit between the ends"
    for name, position in (("good", REFERENCE), ("bad", evidence.size - 1)):
        if position in evidence.untestable:
            return f"the {name} end cannot be tested"
    return ""


def _ends(evidence: Evidence) -> Contrast:
    return contrast(evidence, evidence.probes.get(evidence.size - 1, ()))


def _reproduce(evidence: Evidence, budget: Budget, ends: Contrast) -> NextStep:
    last = evidence.size - 1
    have = len(evidence.probes.get(last, ()))
    if ends.outcome == "not_worse":
        return StopStep("not_reproduced", reason=_why_not_reproduced(evidence, ends), harm=ends.harm)
    if have >= MOST_PAIRS:
        reason = f"{have} pairs could not tell whether the bad end is worse than the good end"
        return StopStep("inconclusive", reason=reason, harm=ends.harm)
    unbuilt = tuple(position for position in (REFERENCE, last) if position not in evidence.built)
    too_many = unbuilt and len(evidence.built) + len(unbuilt) > budget.builds
    if limit := _limit_reached(evidence, budget) or (OUT_OF_BUILDS if too_many else ""):
        return StopStep(
            "inconclusive", reason=f"{limit}, and the change is not yet reproduced", harm=ends.harm
        )
    if unbuilt:
        return BuildStep(unbuilt[: max(budget.width, 1)])
    pairs = more_pairs(have, least_pairs(evidence.repeats))
    return _within_budget(MeasureStep(REFERENCE, last, pairs), evidence, budget)


def _why_not_reproduced(evidence: Evidence, ends: Contrast) -> str:
    if ends.high is not None and ends.high < 0:
        return "the bad end is better than the good end"
    if evidence.failures:
        return "the bad end fails no more often than the good end"
    measured = "" if ends.harm is None else f": the estimate is {math.expm1(ends.harm):+.1%}"
    return f"the bad end is not worse than the good end by the floor of {100 * evidence.floor:g}%{measured}"


def _pairs_left(evidence: Evidence, budget: Budget) -> int:
    return budget.pairs - sum(map(len, [*evidence.probes.values(), *evidence.confirmations.values()]))


def _limit_reached(evidence: Evidence, budget: Budget) -> str:
    if budget.out_of_time:
        return OUT_OF_TIME
    return "the budget of pairs ran out" if _pairs_left(evidence, budget) <= 0 else ""


def _within_budget(step: SearchStep, evidence: Evidence, budget: Budget) -> SearchStep:
    if not isinstance(step, MeasureStep):
        return step
    return replace(step, pairs=min(step.pairs, _pairs_left(evidence, budget)))


def _conclude(search: Search, limit: str = "") -> StopStep:
    ranges = [_suspect_range(search, segment) for segment in _sure_ranges(search)]
    if not limit and search.width <= 0 and _could_narrow(search):
        limit = OUT_OF_BUILDS
    if confirmed := tuple(each for each in ranges if each.confirmed):
        others = "" if len(confirmed) == len(ranges) else "another change could not be traced to a commit"
        return StopStep("found", confirmed, limit or others, search.harm)
    return StopStep("inconclusive", tuple(ranges), limit or _why_no_blame(search), search.harm)


def _could_narrow(search: Search) -> bool:
    return any(positions.inside(search.evidence, s.good, s.bad) for s in search.suspected)


def _why_no_blame(search: Search) -> str:
    if search.sure or search.refuted:
        return "fresh pairs did not confirm the likeliest commit against its parent"
    return "the ends differ, but no commit stands out from the noise between builds"


def _sure_ranges(search: Search) -> list[Segment]:
    """The sure segments, and each doubtful one that becomes sure when it is joined with its neighbours."""
    ranges = list(search.sure)
    free = [s for s in search.posterior.segments() if s not in search.sure and s not in search.refuted]
    for seed in search.doubtful:
        if seed in free and (grown := _grow(search, seed, free)):
            ranges.append(grown)
            free = [s for s in free if s.bad <= grown.good or s.good >= grown.bad]
    return sorted(ranges, key=lambda segment: segment.good)


def _grow(search: Search, segment: Segment, free: list[Segment]) -> Segment | None:
    while segment.probability < SURE:
        beside = [other for other in free if other.bad == segment.good or other.good == segment.bad]
        if not beside:
            return None
        best = max(beside, key=lambda other: other.probability)
        segment = search.posterior.spanning(min(segment.good, best.good), max(segment.bad, best.bad))
    return segment


def _suspect_range(search: Search, segment: Segment) -> SuspectRange:
    fresh = search.confirmation(segment)
    confirmed = fresh.outcome == "worse"
    return SuspectRange(
        segment.good, segment.bad, segment.probability, fresh.harm, fresh.low, fresh.high, confirmed
    )

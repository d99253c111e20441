"""From a bisection's evidence to its next step. docs/statistics.md explains the model and the rules."""

import math
from dataclasses import replace

from torchhound.planner import positions
from torchhound.planner.contrast import LEAST_PAIRS, Contrast
from torchhound.planner.evidence import (
    REFERENCE,
    Budget,
    BuildStep,
    Evidence,
    Gap,
    MeasureStep,
    NextStep,
    StopStep,
)
from torchhound.planner.posterior import Stretch
from torchhound.planner.search import MOST_PAIRS, SURE, Search, contrast, more_pairs

DEFAULT_BUDGET = Budget()
OUT_OF_BUILDS = "the budget of builds is spent"


def plan(evidence: Evidence, budget: Budget = DEFAULT_BUDGET) -> NextStep:
    """The next step. The same arguments always give the same one, and following them always ends."""
    if obstacle := _obstacle(evidence):
        return StopStep("inconclusive", reason=obstacle)
    ends = _ends(evidence)
    if ends.finding != "worse" or ends.harm is None:
        return _reproduce(evidence, budget, ends)
    search = Search(evidence, budget, ends.harm)
    step = next(search.steps(), None)
    if step is None:
        return _conclude(search)
    if spent := _spent(evidence, budget):
        return _conclude(search, spent)
    return _within(step, evidence, budget)


def suspects(evidence: Evidence) -> tuple[tuple[int, int], ...]:
    """The (good, bad) ranges still in play, in order."""
    ends = _ends(evidence)
    if _obstacle(evidence) or ends.finding == "not_worse":
        return ()
    if ends.finding == "open" or ends.harm is None:
        return ((REFERENCE, evidence.size - 1),)
    return tuple(sorted((s.good, s.bad) for s in Search(evidence, DEFAULT_BUDGET, ends.harm).in_play))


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
    if ends.finding == "not_worse":
        return StopStep("not_reproduced", reason=_why_not_reproduced(evidence, ends), harm=ends.harm)
    if have >= MOST_PAIRS:
        reason = f"{have} pairs could not tell whether the bad end is worse than the good end"
        return StopStep("inconclusive", reason=reason, harm=ends.harm)
    unbuilt = tuple(position for position in (REFERENCE, last) if position not in evidence.built)
    too_many = unbuilt and len(evidence.built) + len(unbuilt) > budget.builds
    if spent := _spent(evidence, budget) or (OUT_OF_BUILDS if too_many else ""):
        return StopStep(
            "inconclusive", reason=f"{spent}, and the change is not yet reproduced", harm=ends.harm
        )
    if unbuilt:
        return BuildStep(unbuilt[: max(budget.width, 1)])
    return _within(MeasureStep(REFERENCE, last, more_pairs(have, LEAST_PAIRS)), evidence, budget)


def _why_not_reproduced(evidence: Evidence, ends: Contrast) -> str:
    if ends.high is not None and ends.high < 0:
        return "the bad end is better than the good end"
    if evidence.failures:
        return "the bad end fails no more often than the good end"
    measured = "" if ends.harm is None else f": the estimate is {math.expm1(ends.harm):+.1%}"
    return f"the bad end is not worse than the good end by the floor of {100 * evidence.floor:g}%{measured}"


def _pairs_left(evidence: Evidence, budget: Budget) -> int:
    return budget.pairs - sum(map(len, [*evidence.probes.values(), *evidence.confirmations.values()]))


def _spent(evidence: Evidence, budget: Budget) -> str:
    if budget.out_of_time:
        return "the budget of time is spent"
    return "the budget of pairs is spent" if _pairs_left(evidence, budget) <= 0 else ""


def _within(step: BuildStep | MeasureStep, evidence: Evidence, budget: Budget) -> BuildStep | MeasureStep:
    if isinstance(step, BuildStep):
        return step
    return replace(step, pairs=min(step.pairs, _pairs_left(evidence, budget)))


def _conclude(search: Search, spent: str = "") -> StopStep:
    gaps = [_gap(search, stretch) for stretch in _sure_ranges(search)]
    if not spent and search.width <= 0 and _could_narrow(search):
        spent = OUT_OF_BUILDS
    if confirmed := tuple(gap for gap in gaps if gap.confirmed):
        others = "" if len(confirmed) == len(gaps) else "another change could not be pinned to a commit"
        return StopStep("found", confirmed, spent or others, search.harm)
    return StopStep("inconclusive", tuple(gaps), spent or _why_no_blame(search), search.harm)


def _could_narrow(search: Search) -> bool:
    return any(positions.inside(search.evidence, s.good, s.bad) for s in search.in_play)


def _why_no_blame(search: Search) -> str:
    if search.sure or search.refuted:
        return "fresh pairs did not confirm the likeliest commit against its parent"
    return "the ends differ, but no commit stands out from the noise between builds"


def _sure_ranges(search: Search) -> list[Stretch]:
    """The sure stretches, and each doubtful one that becomes sure once joined with those beside it."""
    ranges = list(search.sure)
    free = [s for s in search.posterior.stretches() if s not in search.sure and s not in search.refuted]
    for seed in search.doubtful:
        if seed in free and (grown := _grow(search, seed, free)):
            ranges.append(grown)
            free = [s for s in free if s.bad <= grown.good or s.good >= grown.bad]
    return sorted(ranges, key=lambda stretch: stretch.good)


def _grow(search: Search, stretch: Stretch, free: list[Stretch]) -> Stretch | None:
    while stretch.probability < SURE:
        beside = [other for other in free if other.bad == stretch.good or other.good == stretch.bad]
        if not beside:
            return None
        best = max(beside, key=lambda other: other.probability)
        stretch = search.posterior.spanning(min(stretch.good, best.good), max(stretch.bad, best.bad))
    return stretch


def _gap(search: Search, stretch: Stretch) -> Gap:
    fresh = search.confirmation(stretch)
    confirmed = fresh.finding == "worse"
    return Gap(stretch.good, stretch.bad, stretch.probability, fresh.harm, fresh.low, fresh.high, confirmed)

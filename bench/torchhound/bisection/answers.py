"""Combines the results of all of an incident's bisections into one answer.

An incident gets a further bisection for cases that join it late, and when someone asks for another try.
"""

from collections.abc import Iterable, Sequence
from functools import partial

from torchhound.bisection.state import read_request, read_result
from torchhound.records.bisection import BisectionResult, Culprit
from torchhound.store import Store
from torchhound.store.objects import if_intact

CaseMetric = tuple[str, str]
"""A case and a metric."""


def read_answer(store: Store, bisections: Sequence[str]) -> BisectionResult | None:
    """The culprits of an incident's bisections together, or else their newest outcome.

    `bisections` are oldest first. The answer is None until one of them has a result that can be read.
    """
    results = read_results(store, bisections)
    if len(results) < 2:
        return next(iter(results.values()), None)
    searched = {name: searched_series(store, name) or set() for name in results}
    answered = {series for name, each in results.items() if is_answer(each) for series in searched[name]}
    # A try that found nothing is of no interest once another has answered for the same cases.
    relevant = [
        (each, searched[name] - answered)
        for name, each in results.items()
        if is_answer(each) or not searched[name] <= answered
    ]
    costs = {
        name: sum(getattr(each, name) for each in results.values())
        for name in ("builds", "compilations", "measurements")
    }
    return (_combined(relevant) or list(results.values())[-1]).model_copy(update=costs)


def read_results(store: Store, bisections: Iterable[str]) -> dict[str, BisectionResult]:
    """The results that exist and can be read, by bisection."""
    return {name: result for name in bisections if (result := read_result(store, name))}


def is_answer(result: BisectionResult) -> bool:
    """Whether it names commits or the environment. A range between two wheels names neither."""
    return result.outcome == "environment" or any(culprit.commits for culprit in result.culprits)


def searched_series(store: Store, bisection_id: str) -> set[CaseMetric] | None:
    """What a bisection was asked to explain. None if its request cannot be read or does not say."""
    request = if_intact(partial(read_request, store, bisection_id))
    return {(each.case, each.metric) for each in request.signals} if request and request.signals else None


def _combined(relevant: Sequence[tuple[BisectionResult, set[CaseMetric]]]) -> BisectionResult | None:
    """Combine results, each given with its series that still have no answer. None if none found anything."""
    successful = [each for each, _ in relevant if each.culprits or is_answer(each)]
    if not successful:
        return None
    culprits = _merged(culprit for each in successful for culprit in each.culprits)
    explained = {case.case for culprit in culprits for case in culprit.cases}
    reasons = [each.reason for each in successful]
    left = [case for each in successful for case in each.unexplained]
    # Of several tries for the same cases, only the newest is reported.
    failed = {frozenset(series): each for each, series in relevant if each not in successful}
    for series, each in failed.items():
        cases = sorted({case for case, _ in series})
        why = f": {each.reason}" if each.reason else ""
        reasons.append(f"the bisection of {', '.join(cases)} ended {each.outcome.replace('_', ' ')}{why}")
        left += cases if each.outcome != "not_reproduced" else ()
    suspects = (commits for each in (*successful, *failed.values()) for commits in each.suspects)
    differences = (difference for each in successful for difference in each.differences)
    return next((each for each in successful if each.culprits), successful[-1]).model_copy(
        update={
            "culprits": culprits,
            "reason": "; ".join(filter(None, dict.fromkeys(reasons))),
            "suspects": tuple(dict.fromkeys(suspects)),
            "differences": tuple(dict.fromkeys(differences)),
            "unexplained": tuple(dict.fromkeys(case for case in left if culprits and case not in explained)),
        }
    )


def _merged(culprits: Iterable[Culprit]) -> tuple[Culprit, ...]:
    """One culprit for each commit or range, with the cases of all the bisections that blame it."""
    merged: dict[tuple[str, ...], Culprit] = {}
    for culprit in culprits:
        name = culprit.commits or (culprit.control.name, culprit.treatment.name)
        first = merged.setdefault(name, culprit)
        known = {(each.case, each.metric) for each in first.cases}
        more = tuple(each for each in culprit.cases if (each.case, each.metric) not in known)
        merged[name] = first.model_copy(update={"cases": (*first.cases, *more)})
    return tuple(merged.values())

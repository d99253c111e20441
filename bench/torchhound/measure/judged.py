"""Reads a finished comparison from the store, and judges it."""

from collections.abc import Sequence
from dataclasses import dataclass

from torchhound.judge.verdicts import Verdict, judge
from torchhound.records.jobs import Job
from torchhound.records.results import Case, CaseResult
from torchhound.store import Store
from torchhound.store.experiments import read_experiment
from torchhound.store.samples import Conditions


@dataclass(frozen=True)
class Judged:
    """The results and verdicts of one comparison, from all its shards."""

    results: Sequence[CaseResult]
    verdicts: list[Verdict]
    conditions: dict[str, Conditions]
    """By case. A case whose samples are damaged has none."""


def judge_experiments(store: Store, shards: Sequence[Job]) -> Judged:
    """A case whose samples are damaged or missing counts as not measured."""
    results: list[CaseResult] = []
    conditions: dict[str, Conditions] = {}
    for job in shards:
        completion, stored = read_experiment(store, job)
        found = {result.case.name: result for result, _ in stored}
        results += [found.get(case) or CaseResult(Case(case)) for case in completion.cases]
        conditions |= {result.case.name: each for result, each in stored}
    return Judged(results, judge(results, shards[0].policy(completion.tests)), conditions)

"""Finished experiments, read back and judged."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from torchhound.judge.verdicts import Verdict, judge
from torchhound.measure.jobs import Completion, Job, completion_key
from torchhound.measure.results import Case, CaseResult
from torchhound.store.objects import Store, if_intact
from torchhound.store.records import read_record
from torchhound.store.samples import Conditions, read_result, result_key
from torchhound.store.view import prefetched


@dataclass(frozen=True)
class Judged:
    """One comparison, over all its shards."""

    results: Sequence[CaseResult]
    verdicts: list[Verdict]
    conditions: dict[str, Conditions]
    """By case, but for those whose samples are damaged."""


def judge_experiments(store: Store, shards: Sequence[Job], despite_damage: bool = False) -> Judged:
    """With `despite_damage`, a case whose samples are damaged counts as not measured."""
    results, conditions = [], {}
    for job in shards:
        completion = read_record(store, completion_key(job), Completion)
        view = prefetched(store, (result_key(job, case) for case in completion.cases))
        for case in completion.cases:
            read = partial(read_result, view, job, case)
            if stored := if_intact(read) if despite_damage else read():
                result, conditions[case] = stored
            results.append(result if stored else CaseResult(Case(case)))
    return Judged(results, judge(results, shards[0].judging.policy(completion.tests)), conditions)

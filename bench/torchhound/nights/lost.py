"""What a night's other objects say about its plan or its verdicts, when one of the two is lost."""

import datetime as dt
from collections import defaultdict
from pathlib import PurePosixPath

from torchhound.nights.plan import Plan, PlannedComparison, plan_keys, planned_targets
from torchhound.nights.runs import NightRun
from torchhound.records.jobs import Job
from torchhound.store import Store
from torchhound.store.jobs import completion_key, sampled_jobs
from torchhound.store.months import is_summed_up
from torchhound.store.objects import report_missing
from torchhound.store.records import intact_record
from torchhound.store.verdicts import Summary, summaries, summary_key


def report_missing_verdicts(
    store: Store, target: str | None = None, first: dt.date = dt.date.min, last: dt.date = dt.date.max
) -> None:
    """Name the verdicts of each run that has finished and should have them by now."""
    for name in [target] if target else planned_targets(store):
        judged = {(each.night, PurePosixPath(each.key).stem) for each in summaries(store, name, first, last)}
        for key, night in plan_keys(store, name, first, last):
            if (night, PurePosixPath(key).stem) in judged or not (plan := intact_record(store, key, Plan)):
                continue
            summary = Summary(summary_key(name, night, plan.jobs[0].run), name, night)
            is_past = any(night < other for other, _ in judged)
            if is_summed_up(store, summary) or (is_past and has_finished(store, plan)):
                report_missing(store, summary.key)


def has_finished(store: Store, plan: Plan) -> bool:
    """Whether the whole suite was compared with the night's control."""
    return all(store.exists(completion_key(job)) for job in plan.jobs if job.role == "night")


def plan_or_jobs(store: Store, run: NightRun) -> Plan | None:
    """The plan of a run that was judged. If it is lost, it is named, and its jobs stand in for it."""
    return intact_record(store, run.key, Plan) or plan_from_jobs(store, run)


def plan_from_jobs(store: Store, run: NightRun) -> Plan | None:
    """A plan of the run's jobs that have samples. None if no job compared the night with its control."""
    shards: dict[tuple[str, str], list[Job]] = defaultdict(list)
    for job in sampled_jobs(store, f"samples/target={run.target}/date={run.night}/"):
        if job.run == run.run:
            shards[job.role, job.control.name].append(job)
    comparisons: list[PlannedComparison] = []
    for (role, control), jobs in sorted(shards.items(), key=lambda each: (each[0][0] != "night", each[0])):
        if not comparisons and role != "night":
            return None
        night = dt.date.fromisoformat(control.removeprefix("nightly:"))
        comparisons.append(
            PlannedComparison(control=night, shards=tuple(sorted(jobs, key=lambda job: job.shard)))
        )
    return Plan(control=comparisons[0].control, comparisons=tuple(comparisons)) if comparisons else None

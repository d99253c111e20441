"""Decides which stored run an Airflow run of a night works on, when it is cleared or backfilled again.

Airflow keeps a run's id in both cases. Usually the work goes on from what is stored. But a stored run keeps
its plan and its results, so one that cannot succeed any more is replaced by a new one.
"""

import datetime as dt

from torchhound.nights.plan import read_plan
from torchhound.nights.runs import NightRun
from torchhound.nights.status import NightStatus, stored_status
from torchhound.store import Store
from torchhound.store.jobs import completion_key
from torchhound.store.samples import has_any_result
from torchhound.store.verdicts import Summary, intact_summaries, summaries, summary_key


def latest_run(store: Store, run: NightRun) -> NightRun:
    """The last of the runs that have replaced this one, or else this one."""
    for successor in (run.replacement(), run.retake()):
        if successor and store.exists(successor.key):
            return latest_run(store, successor)
    return run


def run_to_plan(store: Store, run: NightRun) -> NightRun:
    """The latest run, or a new one if that failed and has nothing to go on from."""
    run = latest_run(store, run)
    key = summary_key(run.target, run.night, run.run)
    for _, table in intact_summaries(
        store, [Summary(key, run.target, run.night)] if store.exists(key) else []
    ):
        state = stored_status(table).state
        if state == "unsound" or (state == "failed" and not _is_half_done(store, run)):
            return run.replacement()
    return run


def judged_statuses(store: Store, target: str, night: dt.date) -> list[NightStatus]:
    """The status of each run that compared this night's wheel with its control, and can be trusted."""
    statuses = (
        stored_status(table) for _, table in intact_summaries(store, summaries(store, target, night, night))
    )
    return [status for status in statuses if status.is_judged]


def _is_half_done(store: Store, run: NightRun) -> bool:
    """If no case has been stored, the plan may be at fault: it holds the suite and settings of its day."""
    jobs = [job for job in read_plan(store, run).jobs if job.role == "night"]
    is_complete = all(store.exists(completion_key(job)) for job in jobs)
    return not is_complete and any(has_any_result(store, job) for job in jobs)

"""Keeps the summaries up to date, and builds them again from the plans and the samples."""

import datetime as dt
import logging
from functools import partial

from torchhound.bisection.state import result_key, scheduled
from torchhound.judge.table import SCHEMA, distinct
from torchhound.nights.judging import judge_night
from torchhound.nights.lost import has_finished, plan_from_jobs
from torchhound.nights.plan import Plan, intact_plans, stored_targets
from torchhound.nights.runs import NightRun
from torchhound.nights.undecided import refresh_streaks
from torchhound.records.jobs import Job
from torchhound.store import Store
from torchhound.store.copies import add_copies
from torchhound.store.experiments import repair_experiment
from torchhound.store.jobs import job_key
from torchhound.store.months import write_month
from torchhound.store.objects import collect_damage, if_intact, note_repaired, repair, report_missing
from torchhound.store.pack import PACK_KEY, PACKED_FOLDERS, is_whole, write_pack
from torchhound.store.records import encode_record, intact_record
from torchhound.store.snapshot import prefetched
from torchhound.store.verdicts import intact_summaries, summaries, summary_key

log = logging.getLogger(__name__)

# The pack is rewritten once it lacks more records than this. Fewer are quick to read one by one.
_MOST_UNPACKED = 30


def refresh_summaries(store: Store, target: str, night: dt.date) -> None:
    write_month(store, target, night)
    refresh_streaks(store, target, night)
    _refresh_pack(store)


def rebuild_summaries(
    store: Store, first: dt.date, last: dt.date, everything: bool = False
) -> list[NightRun]:
    """Repair plans and experiments, and judge again the runs whose verdicts are lost. Returns those runs."""
    rebuilt = []
    for target in stored_targets(store):
        intact = set()
        stored = summaries(store, target, first, last)
        for summary, table in intact_summaries(store, stored, ["run", *SCHEMA.names]):
            intact.add(summary.key)
            for (name,) in distinct(table, "run"):
                _repair_plan(store, NightRun(target, summary.night, name))
        for night, plan in intact_plans(store, target, first, last):
            run = NightRun(target, night, plan.jobs[0].run)
            key, has_all_samples = summary_key(target, run.night, run.run), _repair_experiments(store, plan)
            # Verdicts that were judged from all the samples are better than new ones from what is left.
            if has_finished(store, plan) and (key not in intact or (everything and has_all_samples)):
                log.info("Judging %s of %s again", run.night, target)
                if not store.exists(key):
                    report_missing(store, key)
                if if_intact(partial(judge_night, store, run)):
                    note_repaired(key)
                    rebuilt.append(run)
    months = {(each.target, each.night.replace(day=1)) for each in summaries(store, None, first, last)}
    for target, month in sorted(months):
        log.info("Writing the monthly summary %s of %s", f"{month:%Y-%m}", target)
        write_month(store, target, month)
    for target in {target for target, _ in months}:
        refresh_streaks(store, target, dt.date.min)
    _refresh_pack(store)
    return rebuilt


def _repair_plan(store: Store, run: NightRun) -> None:
    if not intact_record(store, run.key, Plan) and (plan := plan_from_jobs(store, run)):
        repair(store, run.key, encode_record(plan))


def _repair_experiments(store: Store, plan: Plan) -> bool:
    """False if some of their results cannot be restored."""
    for job in plan.jobs:
        if not intact_record(store, job_key(job.id), Job):
            repair(store, job_key(job.id), encode_record(job))
    are_whole = [repair_experiment(store, job) for job in plan.jobs]
    return all(are_whole)


def _refresh_pack(store: Store) -> None:
    keys = [key for folder in PACKED_FOLDERS for key in store.keys(folder)]
    keys += map(result_key, scheduled(store))
    with collect_damage() as damage:
        snapshot = prefetched(store, keys)
        packed = snapshot.packed
    contents = ((key, snapshot.read(key)) for key in keys if snapshot.exists(key))
    records = {key: content for key, content in contents if is_whole(content)}
    for prefix in ("incidents/", "mutes/", "bisections/"):
        add_copies(store, prefix, records)
    if damage.errors or len(records.keys() - packed.keys()) > _MOST_UNPACKED:
        write_pack(store, packed | records)
        note_repaired(PACK_KEY)

"""Keeps the summaries up to date, and builds them again from the plans and the samples."""

import datetime as dt
import logging
from collections.abc import Iterator
from functools import partial

from torchhound.bisection.state import result_key, scheduled
from torchhound.errors import TorchhoundError
from torchhound.measure.jobs import completion_key
from torchhound.nights.conclude import judge_night
from torchhound.nights.plan import NightRun, Plan, plan_keys, planned_targets
from torchhound.store import Store
from torchhound.store.months import write_month
from torchhound.store.objects import if_intact
from torchhound.store.pack import PACKED_FOLDERS, write_pack
from torchhound.store.records import read_record
from torchhound.store.verdicts import intact_summaries, summaries, summary_key
from torchhound.store.view import prefetched

log = logging.getLogger(__name__)

# So many records are as quickly read one by one.
_LOOSE_RECORDS = 30


def refresh_summaries(store: Store, target: str, night: dt.date) -> None:
    write_month(store, target, night)
    _refresh_pack(store)


def rebuild_summaries(
    store: Store, first: dt.date, last: dt.date, everything: bool = False
) -> list[NightRun]:
    """Judge the finished runs again whose verdicts are absent or damaged, and return them."""
    rebuilt = []
    for target in planned_targets(store):
        stored = () if everything else summaries(store, target, first, last)
        intact = {summary.key for summary, _ in intact_summaries(store, stored)}
        for run in _finished_runs(store, target, first, last, intact):
            log.info("Judging %s of %s again", run.night, target)
            try:
                judge_night(store, run)
            except TorchhoundError as error:
                log.warning("%s", error)
            else:
                rebuilt.append(run)
    for target, month in sorted(
        {(s.target, s.night.replace(day=1)) for s in summaries(store, None, first, last)}
    ):
        log.info("Summing up %s of %s", f"{month:%Y-%m}", target)
        write_month(store, target, month)
    _refresh_pack(store)
    return rebuilt


def _finished_runs(
    store: Store, target: str, first: dt.date, last: dt.date, intact: set[str]
) -> Iterator[NightRun]:
    for key, night in plan_keys(store, target, first, last):
        if plan := if_intact(partial(read_record, store, key, Plan)):
            run = NightRun(target, night, plan.jobs[0].run)
            is_due = summary_key(target, night, run.run) not in intact
            if is_due and all(store.exists(completion_key(job)) for job in plan.jobs):
                yield run


def _refresh_pack(store: Store) -> None:
    keys = [key for folder in PACKED_FOLDERS for key in store.keys(folder)]
    keys += map(result_key, scheduled(store))
    view = prefetched(store, keys)
    records = {key: view.read(key) for key in keys if view.exists(key)}
    if len(records.keys() - view.packed.keys()) > _LOOSE_RECORDS:
        write_pack(store, records)

"""`torchhound rebuild`: writes damaged and missing objects again, from what the rest of the store holds."""

import datetime as dt
import logging
from dataclasses import replace
from functools import partial

from torchhound.base.errors import TorchhoundError
from torchhound.bisection import state
from torchhound.bisection.culprit_table import repair_culprits
from torchhound.bisection.journal import Journal
from torchhound.bisection.ranges import read_range
from torchhound.bisection.replay import replayed_result
from torchhound.builds.workspace import Workspace
from torchhound.formats.imported_summary import update_summary
from torchhound.incidents.announcements import repair_places
from torchhound.incidents.lost import (
    find_lost_incidents,
    lost_results,
    name_lost_endings,
    unrecorded_bisections,
)
from torchhound.incidents.model import Incident
from torchhound.incidents.records import (
    bisection_record_key,
    read_incidents,
    record_bisection,
    repair_records,
)
from torchhound.nights.plan import intact_plans
from torchhound.nights.runs import NightRun
from torchhound.nights.summaries import rebuild_summaries
from torchhound.records.bisection import BisectionResult
from torchhound.store import Store
from torchhound.store.copies import copied_keys, repair_copied
from torchhound.store.objects import collect_damage, if_intact, note_repaired
from torchhound.store.pack import unpack
from torchhound.store.snapshot import prefetched
from torchhound.store.verdicts import judged_targets, summaries

log = logging.getLogger(__name__)


def repair_store(workspace: Workspace, first: dt.date, last: dt.date, everything: bool) -> list[NightRun]:
    """Repair the nights from `first` to `last`, and every record. Returns the runs that were judged again.

    `collect_damage` tells the caller what was found and what was repaired.
    """
    store = workspace.store
    with collect_damage() as damage:
        repair_records(store)
    unpack(store, damage.repaired)
    runs = rebuild_summaries(store, first, last, everything)
    incidents = read_incidents(store)
    for target in judged_targets(store):
        if found := find_lost_incidents(store, target, summaries(store, target, first, last), incidents):
            repair_records(store, [_with_source(store, each) for each in found])
    name_lost_endings(store, incidents)
    repair_places(store)
    _repair_bisections(workspace)
    for bisection_id in state.scheduled(store):
        if_intact(partial(_read_steps, store, bisection_id))
    update_summary(store, rewrite=True)  # this reports a damaged run, which only a new import can repair
    return runs


def _with_source(store: Store, incident: Incident) -> Incident:
    """Verdicts do not say which repository their builds came from, but the night's plan does."""
    plans = intact_plans(store, incident.target, incident.night, dt.date.max)
    return replace(incident, source=next((job.source for _, plan in plans for job in plan.jobs), None))


def _read_steps(store: Store, bisection_id: str) -> None:
    """A bisection's measurements cannot be repaired, but reading them reports what is lost."""
    snapshot = prefetched(
        store, (key for key in store.keys(state.key(bisection_id, "")) if "/traces/" not in key)
    )
    journal = Journal(snapshot, bisection_id, state.read_request(snapshot, bisection_id))
    for search in {batch.search for batch in journal.batches}:
        read_range(journal, search)


def _repair_bisections(workspace: Workspace) -> None:
    store, scheduled = workspace.store, state.scheduled(workspace.store)
    kinds = {"request.json": state.BisectionRequest, "result.json": BisectionResult}
    for incident, bisection_id in unrecorded_bisections(store, read_incidents(store)):
        record_bisection(store, incident, bisection_id)
        note_repaired(bisection_record_key(incident, bisection_id))
    lost = lost_results(store, read_incidents(store))
    for key in copied_keys(store, "bisections/"):
        bisection_id, _, name = key.removeprefix("bisections/").partition("/")
        if name in kinds and not repair_copied(store, key, kinds[name]) and kinds[name] is BisectionResult:
            lost.append(bisection_id)
    for bisection_id in sorted(set(lost).intersection(scheduled)):
        try:
            result = replayed_result(workspace, bisection_id)
        except TorchhoundError as error:
            log.warning("The bisection %s cannot be concluded again. %s", bisection_id, error)
            continue
        reason = "Its result was lost, and its stored evidence is not enough for an answer."
        state.save_result(
            store, bisection_id, result or BisectionResult(outcome="inconclusive", reason=reason)
        )
        note_repaired(state.result_key(bisection_id))
    for bisection_id in store.folders("bisections/"):
        repair_culprits(store, bisection_id)

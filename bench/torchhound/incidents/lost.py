"""Detects incident records that are lost along with their copies, from what else the store holds."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

import pyarrow as pa

from torchhound.bisection.answers import read_results
from torchhound.bisection.state import incident_of, result_key, scheduled, unfinished
from torchhound.incidents.announcements import is_shared
from torchhound.incidents.lifecycle import rows_before_follow_ups
from torchhound.incidents.model import Incident, by_case, is_muted
from torchhound.incidents.records import (
    all_mutes,
    bisection_record_key,
    incident_folders,
    read_incidents,
    record_key,
    signals_name,
    with_records,
)
from torchhound.incidents.steps import Slowdowns
from torchhound.incidents.triage import triage
from torchhound.judge.rows import Row
from torchhound.judge.table import IS_CHECK, IS_SIGNAL, to_rows
from torchhound.store import Store
from torchhound.store.copies import has_copied
from torchhound.store.objects import report_missing
from torchhound.store.verdicts import WINDOW, Summary, intact_summaries, summaries

# How the reason of a bisection starts when the end of its incident cancelled it.
_ENDINGS = {
    "The incident recovered": "recovery",
    "The incident was accepted": "acceptance",
    "The incident was retired": "retirement",
}


def read_checked_incidents(store: Store) -> list[Incident]:
    """Every incident. Logs any that a recent night opened and whose records are all lost."""
    incidents = read_incidents(store)
    for target, newest in {each.target: each.night for each in summaries(store)}.items():
        find_lost_incidents(store, target, summaries(store, target, newest - WINDOW, newest), incidents)
    name_lost_records(store, incidents)
    return incidents


def name_lost_records(store: Store, incidents: Sequence[Incident]) -> None:
    """Log the lost records of these incidents' endings, bisections and results."""
    name_lost_endings(store, incidents)
    unrecorded_bisections(store, incidents)
    lost_results(store, incidents)


def name_lost_endings(store: Store, incidents: Iterable[Incident]) -> None:
    """Log a lost record if an incident looks open, but a bisection or a notification shows that it ended."""
    for incident in (each for each in incidents if each.state == "open"):
        reasons = [result.reason for result in read_results(store, incident.bisections).values()]
        names = [name for start, name in _ENDINGS.items() if any(each.startswith(start) for each in reasons)]
        if names or store.keys(f"told/{incident.id}-ended"):
            keys = [record_key(incident, name) for name in names or _ENDINGS.values()]
            if not any(has_copied(store, key) for key in keys):
                report_missing(store, " or ".join(keys))


def lost_results(store: Store, incidents: Iterable[Incident]) -> list[str]:
    """Log and return the bisections that lack a result although it was sent, or their incident has ended."""
    waiting, lost = set(unfinished(store)), []
    for incident in incidents:
        for name in (each for each in incident.bisections if each in waiting):
            # Bisections run in order, so a sent answer shows only that the first one had a result.
            if incident.state != "open" or (name == incident.id and _answer_was_sent(store, incident)):
                report_missing(store, result_key(name))
                lost.append(name)
    return lost


def unrecorded_bisections(store: Store, incidents: Iterable[Incident]) -> list[tuple[Incident, str]]:
    """Log and return the later bisections that are missing from their incident's records."""
    by_id = {incident.id: incident for incident in incidents}
    found = [
        (incident, name)
        for name in scheduled(store)
        if (incident := by_id.get(incident_of(name))) and name not in incident.bisections
    ]
    for each in found:
        report_missing(store, bisection_record_key(*each))
    return found


def _answer_was_sent(store: Store, incident: Incident) -> bool:
    """The answers of incidents that share an announcement cannot be told apart."""
    sent = store.keys(f"told/{incident.id}-")
    return any(re.search(r"-[0-9a-f]{16}\b", key) for key in sent) and not is_shared(store, incident)


def find_lost_incidents(
    store: Store, target: str, runs: Iterable[Summary], known: Sequence[Incident]
) -> list[Incident]:
    """Replay the signals of these runs. Logs and returns the incidents that are missing or lack a signal."""
    return replay_signals(store, target, (table for _, table in intact_summaries(store, runs)), known)


def replay_signals(
    store: Store, target: str, runs: Iterable[pa.Table], known: Sequence[Incident]
) -> list[Incident]:
    """`find_lost_incidents` for a caller that has read the runs' verdicts."""
    incidents = {each.id: each for each in known if each.target == target}
    # A self-check's signal is a false alarm.
    signals = [row for table in runs for row in to_rows(table, IS_SIGNAL & ~IS_CHECK)]
    if not signals:
        return []
    signals.sort(key=lambda row: row.night)
    folders, mutes, steps = incident_folders(store, target), all_mutes(store), Slowdowns(incidents.values())
    unreadable, held = folders.keys() - incidents.keys(), by_case(incidents.values())
    unexplained = [
        row
        for row in signals
        if Incident(target, row.verdict.kind, row.control, row.night, ()).id in unreadable
        or not (any(_related(row, held[row.verdict.case])) or is_muted(row, mutes) or steps.explaining(row))
    ]
    found = {}
    for night, group in groupby(unexplained, lambda row: row.night):
        then = [each for each in incidents.values() if each.night <= night]
        steps = Slowdowns(then)
        rows = [row for row in group if not steps.explaining(row)]
        earlier = rows_before_follow_ups(store, target, night, rows)
        for incident in triage(target, rows, then, (), earlier):
            found[incident.id] = incident
            incidents[incident.id] = with_records(store, incident, folders.get(incident.id, []))
    for name in sorted(found.keys() - unreadable):  # the unreadable ones were logged when read
        report_missing(store, signals_name(target, name))
    return list(found.values())


def _related(row: Row, of_case: Iterable[Incident]) -> Iterator[Incident]:
    """An earlier release may have grouped signals differently, so any incident on the case is enough."""
    for each in of_case:
        last = each.night if row.role == "night" else each.end
        overlaps = each.control < row.night and row.control < last
        if overlaps and each.kind == row.verdict.kind:
            yield each

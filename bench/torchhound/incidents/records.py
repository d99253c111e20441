"""Reads and writes incidents and mutes. Each is built up from small records that are never changed."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain, groupby
from typing import TypeVar

from torchhound.base.ids import digest
from torchhound.bisection.state import number_of
from torchhound.incidents.model import (
    Acceptance,
    FailedRun,
    FixCheck,
    Incident,
    Mute,
    Recovery,
    Request,
    Retirement,
)
from torchhound.store.copies import copied_keys, create_copied, has_copied, read_copied, repair_copied
from torchhound.store.objects import Store, note_repaired, report_missing
from torchhound.store.snapshot import prefetched

T = TypeVar("T")


@dataclass(frozen=True)
class _Announcement:
    run: str
    is_reported: bool = True
    """False if no night's report had listed the incident yet. `reported.json` is written once one has."""


@dataclass(frozen=True)
class _LaterBisection:
    """Its key, `bisection-NUMBER.json`, is enough for readers, so they need not fetch the record."""

    id: str


_KINDS: dict[str, type] = {
    "signals": Incident,
    "recovery": Recovery,
    "acceptance": Acceptance,
    "retirement": Retirement,
    "announcement": _Announcement,
    "reported": _Announcement,
    "bisection": _LaterBisection,
    "check": FixCheck,
    "request": Request,
    "failure": FailedRun,
}


def read_incidents(store: Store, target: str | None = None) -> list[Incident]:
    """Oldest first. One whose signals cannot be read is logged and skipped."""
    folders = incident_folders(store, target).values()
    view = prefetched(store, chain(*folders))
    return sorted(
        filter(None, (_read_incident(view, keys) for keys in folders)), key=lambda one: (one.night, one.id)
    )


def reread(store: Store, incident: Incident) -> Incident:
    """The incident with the records that have been added since it was read."""
    return with_records(store, incident, copied_keys(store, f"incidents/{incident.target}/{incident.id}/"))


def incident_folders(store: Store, target: str | None = None) -> dict[str, list[str]]:
    """The keys of each incident's records, by its id."""
    keys = copied_keys(store, f"incidents/{target}/" if target else "incidents/")
    ours = (key for key in keys if key.count("/") == 3 and _kind(key))
    return {name: list(each) for name, each in groupby(ours, lambda key: key.split("/")[2])}


def record_key(incident: Incident, name: str) -> str:
    return f"incidents/{incident.target}/{incident.id}/{name}.json"


def signals_name(target: str, incident_id: str) -> str:
    """What messages call a missing record of signals, whose exact key is unknown."""
    return f"incidents/{target}/{incident_id}/signals-*.json"


def record_signals(store: Store, incident: Incident) -> None:
    """Open the incident, or add to it. Each record holds all the signals that its writer knew."""
    series = sorted((signal.verdict.case, signal.verdict.metric) for signal in incident.signals)
    create_copied(store, record_key(incident, f"signals-{digest(series)}"), _only_signals(incident))


def record_bisection(store: Store, incident: Incident, bisection_id: str) -> None:
    """Add a bisection after the first."""
    create_copied(store, bisection_record_key(incident, bisection_id), _LaterBisection(bisection_id))


def bisection_record_key(incident: Incident, bisection_id: str) -> str:
    return record_key(incident, f"bisection-{number_of(bisection_id)}")


def record_check(store: Store, incident: Incident, check: FixCheck) -> None:
    """A DAG run records one check, however often its last task is tried."""
    name = digest(check.run) if check.run else f"{check.time:%Y%m%dT%H%M%S.%f}-{check.build.id}"
    create_copied(store, record_key(incident, f"check-{name}"), check)


def record_request(store: Store, incident: Incident, request: Request) -> None:
    """A DAG run has one record. The page that triggers the run and its first task both try to write it."""
    create_copied(store, record_key(incident, f"request-{digest(request.run or request.time)}"), request)


def record_failed_run(store: Store, incident: Incident, failed: FailedRun) -> None:
    """Only the first of a run's failed tasks is recorded."""
    create_copied(store, record_key(incident, f"failure-{digest(failed.dag, failed.run)}"), failed)


def record_ending(store: Store, incident: Incident, ending: Recovery | Acceptance | Retirement) -> bool:
    """False if the incident already has a record of this kind."""
    name = next(name for name, kind in _KINDS.items() if kind is type(ending))
    return create_copied(store, record_key(incident, name), ending)


def claim_announcement(store: Store, incident: Incident, run: str) -> bool:
    """Record that the incident is announced. Returns True to exactly one caller."""
    key = record_key(incident, "announcement")
    # A damaged record still shows that the incident was announced.
    return not has_copied(store, key) and create_copied(store, key, _Announcement(run, False))


def restore_announcement(store: Store, incident: Incident) -> None:
    """Record that the incident was announced, if that record is missing."""
    if not has_copied(store, key := record_key(incident, "announcement")):
        report_missing(store, key)
        create_copied(store, key, _Announcement(run=""))
        note_repaired(key)


def unreported(store: Store, incidents: Sequence[Incident]) -> list[Incident]:
    """Of these incidents, the open ones that are announced, but that no night's report has listed yet."""

    def is_waiting(incident: Incident) -> bool:
        key = record_key(incident, "announcement")
        if has_copied(store, record_key(incident, "reported")) or not has_copied(store, key):
            return False
        announcement = read_copied(store, key, _Announcement)
        return announcement is not None and not announcement.is_reported

    return [each for each in incidents if each.state == "open" and is_waiting(each)]


def record_reported(store: Store, incident: Incident, run: str) -> None:
    create_copied(store, record_key(incident, "reported"), _Announcement(run))


def record_mute(store: Store, mute: Mute) -> None:
    create_copied(store, f"mutes/{dt.datetime.now(dt.UTC):%Y%m%dT%H%M%S.%f}.json", mute)


def read_mutes(store: Store) -> list[Mute]:
    """The newest for each case, so that a later mute can shorten an earlier one."""
    return list({mute.case: mute for mute in all_mutes(store)}.values())


def all_mutes(store: Store) -> list[Mute]:
    """Oldest first."""
    view = prefetched(store, keys := copied_keys(store, "mutes/"))
    return list(filter(None, (read_copied(view, key, Mute) for key in keys)))


def with_records(store: Store, incident: Incident, keys: Sequence[str]) -> Incident:
    """The incident with what has happened to it since. Without a readable record of its end, it is open."""

    def read(kind: type[T]) -> list[T]:
        return list(filter(None, (read_copied(store, key, kind) for key in keys if _kind(key) is kind)))

    later = (_bisection_in(key) for key in keys if _kind(key) is _LaterBisection)
    return replace(
        incident,
        recovery=next(iter(read(Recovery)), None),
        acceptance=next(iter(read(Acceptance)), None),
        retirement=next(iter(read(Retirement)), None),
        later_bisections=tuple(sorted(later, key=number_of)),
        checks=tuple(sorted(read(FixCheck), key=lambda each: each.time)),
        requests=tuple(sorted(read(Request), key=lambda each: each.time)),
        failed_runs=tuple(sorted(read(FailedRun), key=lambda each: each.time)),
    )


def repair_records(store: Store, found_again: Sequence[Incident] = ()) -> None:
    """Restore incidents and mutes from their copies, or else from those that `lost.py` found again."""
    for key in copied_keys(store, "mutes/"):
        repair_copied(store, key, Mute)
    for incident in found_again:
        record_signals(store, incident)
        note_repaired(signals_name(incident.target, incident.id))
    for keys in incident_folders(store).values():
        for key in keys:
            if not (kind := _kind(key)) or repair_copied(store, key, kind):
                continue
            if kind is _Announcement:  # any record prevents a second announcement
                create_copied(store, key, _Announcement(run=""))
            elif kind is _LaterBisection:
                create_copied(store, key, _LaterBisection(_bisection_in(key)))
            elif kind is Incident and (merged := _read_incident(store, keys)):
                create_copied(store, key, _only_signals(merged))


def _only_signals(incident: Incident) -> Incident:
    names = incident.target, incident.kind, incident.control, incident.night
    return Incident(*names, incident.signals, source=incident.source)


def _bisection_in(key: str) -> str:
    *_, incident_id, name = key.split("/")
    return incident_id + name.removeprefix("bisection").removesuffix(".json")


@lru_cache(maxsize=64)  # it is asked several times in a row for each of an incident's keys
def _kind(key: str) -> type | None:
    return _KINDS.get(key.rpartition("/")[2].removesuffix(".json").partition("-")[0])


def _read_incident(store: Store, keys: Sequence[str]) -> Incident | None:
    of_signals = [key for key in keys if _kind(key) is Incident]
    if not of_signals:
        report_missing(store, signals_name(*keys[0].split("/")[1:3]))
    if not (versions := list(filter(None, (read_copied(store, key, Incident) for key in of_signals)))):
        return None
    signals = {(row.verdict.case, row.verdict.metric): row for version in versions for row in version.signals}
    ordered = tuple(sorted(signals.values(), key=lambda row: (-row.verdict.harm, row.verdict.case)))
    return with_records(store, replace(versions[0], signals=ordered), keys)

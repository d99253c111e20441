"""Incidents and mutes, folded from records that are only ever added."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, groupby
from typing import TypeVar

from torchhound.base.ids import digest
from torchhound.bisection.state import number_of
from torchhound.incidents.model import Acceptance, FixCheck, Incident, Mute, Recovery, Retirement
from torchhound.store.copies import copied_keys, create_copied, has_copied, read_copied, repair_copied
from torchhound.store.objects import MissingObjectError, Store, name_damage, note_repaired
from torchhound.store.snapshot import prefetched

T = TypeVar("T")


@dataclass(frozen=True)
class _Announcement:
    run: str
    is_reported: bool = True
    """False if a night's report had yet to name the incident. `reported.json` is written once one has."""


@dataclass(frozen=True)
class _LaterBisection:
    """Its key, `bisection-NUMBER.json`, shows readers the bisection in the listing that they already have."""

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
}


def read_incidents(store: Store, target: str | None = None) -> list[Incident]:
    """Oldest first. One whose signals cannot be read is named and left out."""
    folders = incident_folders(store, target).values()
    view = prefetched(store, chain(*folders))
    return sorted(filter(None, (_fold(view, keys) for keys in folders)), key=lambda one: (one.night, one.id))


def incident_folders(store: Store, target: str | None = None) -> dict[str, list[str]]:
    """The keys of each incident's records, by its id."""
    keys = copied_keys(store, f"incidents/{target}/" if target else "incidents/")
    ours = (key for key in keys if key.count("/") == 3 and _kind(key))
    return {name: list(each) for name, each in groupby(ours, lambda key: key.split("/")[2])}


def signals_name(target: str, incident_id: str) -> str:
    """How a missing record of signals is named. Its own key cannot be known."""
    return f"incidents/{target}/{incident_id}/signals-*.json"


def record_signals(store: Store, incident: Incident) -> None:
    """Open the incident, or add to it. Each record holds all the signals that its writer knew."""
    series = sorted((signal.verdict.case, signal.verdict.metric) for signal in incident.signals)
    create_copied(store, f"{_folder(incident)}/signals-{digest(series)}.json", _only_signals(incident))


def record_bisection(store: Store, incident: Incident, bisection_id: str) -> None:
    """Add a bisection after the first."""
    create_copied(store, bisection_record_key(incident, bisection_id), _LaterBisection(bisection_id))


def bisection_record_key(incident: Incident, bisection_id: str) -> str:
    return f"{_folder(incident)}/bisection-{number_of(bisection_id)}.json"


def record_check(store: Store, incident: Incident, check: FixCheck) -> None:
    name = f"check-{check.time:%Y%m%dT%H%M%S.%f}-{check.build.id}"
    create_copied(store, f"{_folder(incident)}/{name}.json", check)


def record_recovery(store: Store, incident: Incident, recovery: Recovery) -> None:
    create_copied(store, f"{_folder(incident)}/recovery.json", recovery)


def record_acceptance(store: Store, incident: Incident, acceptance: Acceptance) -> bool:
    return create_copied(store, f"{_folder(incident)}/acceptance.json", acceptance)


def record_retirement(store: Store, incident: Incident, retirement: Retirement) -> None:
    create_copied(store, f"{_folder(incident)}/retirement.json", retirement)


def claim_announcement(store: Store, incident: Incident, run: str) -> bool:
    """True for exactly one caller."""
    key = f"{_folder(incident)}/announcement.json"
    # A damaged record still shows that the incident was announced.
    return not has_copied(store, key) and create_copied(store, key, _Announcement(run, False))


def restore_announcement(store: Store, incident: Incident) -> None:
    """Record that the incident was announced, if that record is missing."""
    if not has_copied(store, key := f"{_folder(incident)}/announcement.json"):
        name_damage(MissingObjectError(store.location, key))
        create_copied(store, key, _Announcement(run=""))
        note_repaired(key)


def unreported(store: Store, incidents: Sequence[Incident]) -> list[Incident]:
    """Of these incidents, the open ones that are announced, but that no night's report has named yet."""
    keys = {
        f"{_folder(each)}/announcement.json": each
        for each in incidents
        if each.state == "open" and not has_copied(store, f"{_folder(each)}/reported.json")
    }
    found = (
        (read_copied(store, key, _Announcement), each) for key, each in keys.items() if has_copied(store, key)
    )
    return [incident for announcement, incident in found if announcement and not announcement.is_reported]


def record_reported(store: Store, incident: Incident, run: str) -> None:
    create_copied(store, f"{_folder(incident)}/reported.json", _Announcement(run))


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
        checks=tuple(read(FixCheck)),
    )


def repair_records(store: Store, found_again: Sequence[Incident] = ()) -> None:
    """Restore incidents and mutes from their copies, and else from the incidents that were found again."""
    for key in copied_keys(store, "mutes/"):
        repair_copied(store, key, Mute)
    for incident in found_again:
        record_signals(store, incident)
        note_repaired(signals_name(incident.target, incident.id))
    for keys in incident_folders(store).values():
        for key in keys:
            if not (kind := _kind(key)) or repair_copied(store, key, kind):
                continue
            if kind is _Announcement:  # that it exists is enough to announce nothing twice
                create_copied(store, key, _Announcement(run=""))
            elif kind is _LaterBisection:
                create_copied(store, key, _LaterBisection(_bisection_in(key)))
            elif kind is Incident and (folded := _fold(store, keys)):
                create_copied(store, key, _only_signals(folded))


def _only_signals(incident: Incident) -> Incident:
    return Incident(incident.target, incident.kind, incident.control, incident.night, incident.signals)


def _bisection_in(key: str) -> str:
    *_, incident_id, name = key.split("/")
    return incident_id + name.removeprefix("bisection").removesuffix(".json")


def _folder(incident: Incident) -> str:
    return f"incidents/{incident.target}/{incident.id}"


def _kind(key: str) -> type | None:
    return _KINDS.get(key.rpartition("/")[2].removesuffix(".json").partition("-")[0])


def _fold(store: Store, keys: Sequence[str]) -> Incident | None:
    of_signals = [key for key in keys if _kind(key) is Incident]
    if not of_signals:
        name_damage(MissingObjectError(store.location, signals_name(*keys[0].split("/")[1:3])))
    if not (versions := list(filter(None, (read_copied(store, key, Incident) for key in of_signals)))):
        return None
    signals = {(row.verdict.case, row.verdict.metric): row for version in versions for row in version.signals}
    ordered = tuple(sorted(signals.values(), key=lambda row: (-row.verdict.harm, row.verdict.case)))
    return with_records(store, replace(versions[0], signals=ordered), keys)

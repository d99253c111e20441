"""Incidents and mutes, folded from records that are only ever added."""

import datetime as dt
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, groupby

from torchhound.ids import digest
from torchhound.judge.incidents import Acceptance, Incident, Mute, Recovery
from torchhound.store.objects import Store, if_intact
from torchhound.store.records import create_record, read_record
from torchhound.store.view import prefetched


@dataclass(frozen=True)
class _Announcement:
    run: str


def read_incidents(store: Store, target: str | None = None) -> list[Incident]:
    """Oldest first. A damaged one is left out, so that signals which only it explained are news again."""
    records = incident_records(store, target)
    view = prefetched(store, chain(*records))
    found = (if_intact(partial(fold_incident, view, keys)) for keys in records)
    return sorted(filter(None, found), key=lambda one: (one.night, one.id))


def incident_records(store: Store, target: str | None = None) -> list[list[str]]:
    """The keys of each incident."""
    keys = store.keys(f"incidents/{target}/" if target else "incidents/")
    folders = (list(each) for _, each in groupby(keys, lambda key: key.rpartition("/")[0]))
    return [each for each in folders if any("/signals-" in key for key in each)]


def record_signals(store: Store, incident: Incident) -> None:
    """Open the incident, or add to it. Each record holds all the signals that its writer knew."""
    series = sorted((signal.verdict.case, signal.verdict.metric) for signal in incident.signals)
    create_record(store, f"{_folder(incident)}/signals-{digest(series)}.json", incident)


def record_recovery(store: Store, incident: Incident, recovery: Recovery) -> None:
    create_record(store, f"{_folder(incident)}/recovery.json", recovery)


def record_acceptance(store: Store, incident: Incident, acceptance: Acceptance) -> bool:
    return create_record(store, f"{_folder(incident)}/acceptance.json", acceptance)


def claim_announcement(store: Store, incident: Incident, run: str) -> bool:
    """True for exactly one caller."""
    return create_record(store, f"{_folder(incident)}/announcement.json", _Announcement(run))


def record_mute(store: Store, mute: Mute) -> None:
    create_record(store, f"mutes/{dt.datetime.now(dt.UTC):%Y%m%dT%H%M%S.%f}.json", mute)


def read_mutes(store: Store, guard: Callable[[Callable[[], Mute]], Mute | None] = if_intact) -> list[Mute]:
    """The newest for each case, so that a later mute can shorten an earlier one."""
    view = prefetched(store, keys := store.keys("mutes/"))
    mutes = (guard(partial(read_record, view, key, Mute)) for key in keys)
    return list({mute.case: mute for mute in mutes if mute}.values())


def _folder(incident: Incident) -> str:
    return f"incidents/{incident.target}/{incident.id}"


def fold_incident(store: Store, keys: list[str]) -> Incident:
    named = {key.rpartition("/")[2].removesuffix(".json"): key for key in keys}
    versions = [
        read_record(store, key, Incident) for name, key in named.items() if name.startswith("signals-")
    ]
    signals = {(row.verdict.case, row.verdict.metric): row for version in versions for row in version.signals}
    return replace(
        versions[0],
        signals=tuple(sorted(signals.values(), key=lambda row: (-row.verdict.harm, row.verdict.case))),
        recovery=read_record(store, named["recovery"], Recovery) if "recovery" in named else None,
        acceptance=read_record(store, named["acceptance"], Acceptance) if "acceptance" in named else None,
    )

"""Incidents and mutes, folded from records that are only ever added."""

import datetime as dt
from collections import defaultdict
from dataclasses import dataclass, replace

from torchhound.ids import digest
from torchhound.judge.incidents import Acceptance, Incident, Mute, Recovery
from torchhound.store.objects import Store
from torchhound.store.records import create_record, read_record


@dataclass(frozen=True)
class _Announcement:
    run: str


def read_incidents(store: Store, target: str | None = None) -> list[Incident]:
    """Oldest first."""
    keys = defaultdict(list)
    for key in store.keys(f"incidents/{target}/" if target else "incidents/"):
        keys[key.rpartition("/")[0]].append(key)
    return sorted((_fold(store, each) for each in keys.values()), key=lambda one: (one.night, one.id))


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


def read_mutes(store: Store) -> list[Mute]:
    """The newest for each case, so that a later mute can shorten an earlier one."""
    mutes = (read_record(store, key, Mute) for key in store.keys("mutes/"))
    return list({mute.case: mute for mute in mutes}.values())


def _folder(incident: Incident) -> str:
    return f"incidents/{incident.target}/{incident.id}"


def _fold(store: Store, keys: list[str]) -> Incident:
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

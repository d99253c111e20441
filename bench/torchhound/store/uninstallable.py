"""Notes on the nightly wheels that a job could not install, so that later plans can avoid them."""

import datetime as dt
from dataclasses import dataclass

from torchhound.records.build import Build
from torchhound.records.jobs import Job
from torchhound.store.objects import Store, dated_keys
from torchhound.store.records import create_record, intact_record


@dataclass(frozen=True)
class _Note:
    build: str
    reason: str


def note_uninstallable(store: Store, job: Job, build: Build, reason: str) -> None:
    create_record(store, f"{_prefix(job.target)}{job.date}/{build.id}.json", _Note(build.name, reason))


def read_uninstallable(store: Store, target: str, first: dt.date, last: dt.date) -> dict[str, str]:
    """Why each build did not install, by its name, in the jobs of the nights `first` to `last`."""
    keys = dated_keys(store, _prefix(target), first, last)
    notes = (intact_record(store, key, _Note) for key, _ in keys)
    return {note.build: note.reason for note in notes if note}


def _prefix(target: str) -> str:
    return f"experiments/uninstallable/{target}/"

"""When an incident's bisections last made progress, which tells one that runs from one that is stuck."""

import datetime as dt
from contextlib import suppress

from torchhound.store import Store

STUCK_AFTER = dt.timedelta(hours=24)
"""Longer than a compilation or a wait for a GPU, and long enough for a night to restart a failed run."""

# The time is in the name of an empty object, so one listing finds it. Pods may write under `bisections/`.
_PREFIX = "bisections/_progress/"


def note_progress(store: Store, bisection_id: str) -> None:
    store.create(f"{_PREFIX}{bisection_id}/{dt.datetime.now(dt.UTC):%Y%m%dT%H%MZ}", b"")


def progress_prefix(incident_id: str) -> str:
    return f"{_PREFIX}{incident_id}"


def last_progress(store: Store, incident_id: str) -> dt.datetime | None:
    """None if all its work was done by a release that recorded no times."""
    times = []
    for key in store.keys(progress_prefix(incident_id)):
        with suppress(ValueError):  # torchhound did not write this key
            times.append(dt.datetime.strptime(key.rpartition("/")[2], "%Y%m%dT%H%M%z"))
    return max(times, default=None)

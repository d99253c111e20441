"""Starts the requests that a page will need, so that on S3 they run in parallel and not one after another.

Nothing here changes what a page shows. A page that leaves out a call is only slower.
"""

import datetime as dt
from collections.abc import Iterable

from torchhound.bisection.state import SCHEDULED
from torchhound.nights.plan import stored_targets
from torchhound.store.copies import copy_key
from torchhound.store.objects import date_bounds
from torchhound.store.pack import PACK_KEY
from torchhound.store.snapshot import Snapshot

NEAR = dt.timedelta(days=60)
"""How far a page first looks for the next night, before it lists them all."""


def list_incidents(snapshot: Snapshot) -> None:
    """The records of incidents and mutes, and the names of the targets."""
    snapshot.fetch_ahead([PACK_KEY])
    for prefix in ("incidents/", copy_key("incidents/"), "mutes/", copy_key("mutes/"), SCHEDULED):
        snapshot.list_ahead(prefix)
    for folder in ("nights/", "verdicts/"):
        snapshot.list_folders_ahead(folder)


def list_nights(snapshot: Snapshot, target: str, first: dt.date, last: dt.date = dt.date.max) -> None:
    """The plans, verdicts and problems of these nights."""
    if last > dt.datetime.now(dt.UTC).date():  # for the same cost, this also shows that no later night exists
        last = dt.date.max
    for prefix in (f"nights/{target}/", f"verdicts/target={target}/date=", f"setbacks/{target}/"):
        snapshot.list_ahead(prefix, *date_bounds(prefix, first, last))


def list_recent_nights(snapshot: Snapshot, days: int, targets: Iterable[str] | None = None) -> None:
    """The `days` nights up to each target's newest, unless that is long ago. By default, of every target."""
    near = dt.datetime.now(dt.UTC).date() - NEAR
    first = dt.date.fromordinal(max(near.toordinal() - days, 1))
    for target in stored_targets(snapshot) if targets is None else targets:
        list_nights(snapshot, target, first)

"""Lets one task at a time write to GitHub. The store has no locks, so a lease is a record that expires."""

import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from torchhound.base.errors import TorchhoundError
from torchhound.store import Store
from torchhound.store.objects import if_intact
from torchhound.store.records import agree_on, read_record

_PREFIX = "github/leases/"
_POLL_SECONDS = 1


@dataclass(frozen=True)
class _Lease:
    holder: str
    until: float


@contextmanager
def lease(store: Store, seconds: float) -> Iterator[None]:
    """Wait for the previous lease to end or expire. The caller must be done within `seconds`."""
    holder, give_up = uuid.uuid4().hex, time.time() + 2 * seconds
    number = max((int(key.removeprefix(_PREFIX).partition(".")[0]) for key in store.keys(_PREFIX)), default=0)
    stored = if_intact(partial(read_record, store, f"{_name(number)}.json", _Lease)) if number else None
    last = stored or _Lease("", 0)
    while last.holder != holder:
        if time.time() > last.until or store.exists(f"{_name(number)}.ended"):
            number += 1
            last = agree_on(store, f"{_name(number)}.json", _Lease(holder, time.time() + seconds))
        elif time.time() > give_up:
            raise TorchhoundError(f"Other tasks have been updating GitHub for {2 * seconds:.0f} s.")
        else:
            time.sleep(_POLL_SECONDS)
    try:
        yield
    finally:
        store.create(f"{_name(number)}.ended", b"")


def _name(number: int) -> str:
    return f"{_PREFIX}{number:08}"

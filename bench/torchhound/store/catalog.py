"""The catalog: an empty object for each comparison and bisection, named by its time and id.

Ids are digests, so without it the newest could only be found by reading them all.
"""

import datetime as dt
import re
from collections.abc import Callable
from typing import Literal, NamedTuple

from torchhound.store.objects import LAST_KEY, Store

Kind = Literal["comparisons", "bisections"]

_NAME = re.compile(r"(\d{8}T\d{6}\.\d{6}Z)-([\w-]+)")


class Entry(NamedTuple):
    time: dt.datetime
    id: str


def add_to_catalog(store: Store, kind: Kind, entry: Entry) -> None:
    time = entry.time.astimezone(dt.UTC)
    store.create(f"catalog/{kind}/{time:%Y-%m}/{time:%Y%m%dT%H%M%S.%f}Z-{entry.id}", b"")


def read_catalog(store: Store, kind: Kind, count: int | None = None) -> list[Entry]:
    """The newest `count` entries, or all. The newest comes first, and each id appears once."""
    folder = f"catalog/{kind}/"
    if count is None:
        return _entries(store.keys(folder))
    return _entries(newest_keys(store, folder, lambda keys: len(_entries(keys)) >= count))[:count]


def newest_keys(
    store: Store, folder: str, are_enough: Callable[[list[str]], bool], last: str = LAST_KEY
) -> list[str]:
    """List the subfolders of `folder` backwards from the one named `last`, until the keys are enough.

    S3 lists only forwards. Each request covers four times as many subfolders as the one before.
    """
    names = [name for name in store.folders(folder) if name <= last]
    keys: list[str] = []
    step = 1
    while names and not are_enough(keys):
        names, taken = names[:-step], names[-step:]
        keys = store.keys(folder, f"{folder}{taken[0]}/", f"{folder}{taken[-1]}/{LAST_KEY}") + keys
        step *= 4
    return keys


def _entries(keys: list[str]) -> list[Entry]:
    names = filter(None, (_NAME.fullmatch(key.rpartition("/")[2]) for key in keys))
    times = {name[2]: dt.datetime.fromisoformat(name[1]) for name in names}
    return sorted((Entry(time, name) for name, time in times.items()), reverse=True)

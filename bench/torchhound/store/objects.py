"""The interface of a store, its format version, and how damaged objects are reported and repaired."""

import datetime as dt
import hashlib
import io
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, Protocol, TypeVar

from torchhound.base.errors import TorchhoundError

log = logging.getLogger(__name__)

T = TypeVar("T")

FORMAT = 1
LAST_KEY = "\U0010ffff"


class StoreError(TorchhoundError):
    """The store cannot be reached, or it refuses a request."""

    def __init__(self, location: str, cause: object) -> None:
        super().__init__(f"Cannot use the store {location}: {cause}")
        self.cause = str(cause)


class UnreadableObjectError(TorchhoundError):
    """One object cannot be read, but the rest of the store can still be used."""

    key: str


class MissingObjectError(UnreadableObjectError):
    def __init__(self, location: str, key: str) -> None:
        super().__init__(f"The store {location} holds no {key}.")
        self.key = key


class DamagedObjectError(UnreadableObjectError):
    def __init__(self, location: str, key: str, cause: object) -> None:
        summary = str(cause).partition("\n")[0]
        super().__init__(f"{key} in the store {location} is damaged: {summary}")
        self.key = key


@dataclass
class Damage:
    """The objects that were found damaged or missing, by key, and the keys that were written again."""

    errors: dict[str, UnreadableObjectError] = field(default_factory=dict)
    repaired: set[str] = field(default_factory=set)

    @property
    def messages(self) -> list[str]:
        return sorted(map(_with_remedy, self.errors.values()))


_collectors: ContextVar[tuple[Damage, ...]] = ContextVar("damage", default=())


class Store(Protocol):
    """Keeps objects by key. Writes are atomic, so a reader never sees part of an object."""

    location: str

    def create(self, key: str, content: bytes | Path) -> bool:
        """Write the object unless the key is taken. Of several writers, exactly one gets True."""

    def replace(self, key: str, content: bytes) -> None:
        """Overwrite the object. Use this only for data that can be computed again, and for repairs."""

    def delete(self, key: str) -> None:
        """Remove the object if it is there. Results are never removed."""

    def read(self, key: str) -> bytes: ...

    def download(self, key: str, path: Path) -> None: ...

    def exists(self, key: str) -> bool: ...

    def keys(self, prefix: str, after: str = "", before: str = LAST_KEY) -> list[str]:
        """The keys that start with `prefix` and lie between the two bounds, sorted."""

    def folders(self, folder: str) -> list[str]:
        """The names of the folders directly in this one, which ends with a slash."""


def dated_keys(store: Store, prefix: str, first: dt.date, last: dt.date) -> list[tuple[str, dt.date]]:
    """The objects in the folders that are named `prefix` and a date from `first` to `last`."""
    found = []
    for key in store.keys(prefix, *date_bounds(prefix, first, last)):
        with suppress(ValueError):  # torchhound did not write this key
            found.append((key, dt.date.fromisoformat(key.removeprefix(prefix).partition("/")[0])))
    return found


def date_bounds(prefix: str, first: dt.date, last: dt.date) -> tuple[str, str]:
    return f"{prefix}{first}/", f"{prefix}{last}/{LAST_KEY}"


def if_intact(read: Callable[[], T]) -> T | None:
    """What `read` returns, or None if it meets a damaged or missing object, which is then reported.

    A store that cannot be reached, or that holds a newer format, still raises.
    """
    try:
        return read()
    except UnreadableObjectError as error:
        report_damage(error)
        return None


def report_missing(store: Store, key: str) -> None:
    report_damage(MissingObjectError(store.location, key))


def report_damage(error: UnreadableObjectError) -> None:
    """Log the error and how to repair it, and add it to every enclosing `collect_damage` block."""
    collectors = _collectors.get()
    if not any(error.key in each.errors for each in collectors):
        log.warning("%s", _with_remedy(error))
    for each in collectors:
        each.errors.setdefault(error.key, error)


@contextmanager
def collect_damage() -> Iterator[Damage]:
    """Collect the damage that is reported inside the block, and log each object only once."""
    damage = Damage()
    token = _collectors.set((*_collectors.get(), damage))
    try:
        yield damage
    finally:
        _collectors.reset(token)


def repair(store: Store, key: str, content: bytes) -> None:
    """Write an object in place of a damaged or missing one. What was there is kept under `damaged/`."""
    if store.exists(key):
        remains = store.read(key)
        store.create(f"{key_under('damaged', key)}.{hashlib.sha256(remains).hexdigest()[:8]}", remains)
    store.replace(key, content)
    note_repaired(key)


def key_under(folder: str, key: str) -> str:
    """The key's copy in `folder`. For a bisection it stays under `bisections/`, where its pod may write."""
    top, _, rest = key.partition("/")
    return f"{top}/_{folder}/{rest}" if top == "bisections" else f"{folder}/{key}"


def note_repaired(key: str) -> None:
    for each in _collectors.get():
        each.repaired.add(key)


def _with_remedy(error: UnreadableObjectError) -> str:
    remedies = {
        "imported": "Import its file again to repair it.",
        "wheels": "It is fetched again if the index still has it.",
        "dependencies": "It is resolved again from the index.",
        "anchors": "The next night records the anchor again.",
        "setbacks": "It only records why a night was skipped, late or failed, and you may delete it.",
        "github": "The next update of the GitHub issues works without it.",
    }
    remedy = remedies.get(error.key.partition("/")[0], "Run `torchhound rebuild` to repair it.")
    return f"{str(error).rstrip('.')}. {remedy}"


def reader(content: bytes | Path) -> BinaryIO:
    return content.open("rb") if isinstance(content, Path) else io.BytesIO(content)


def check_format(key: str, found: int) -> None:
    if found > FORMAT:
        raise TorchhoundError(
            f"{key} is in store format {found}, and this torchhound reads up to format {FORMAT}. Upgrade it."
        )

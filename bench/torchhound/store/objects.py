"""What every store offers, and the version of what goes into one."""

import datetime as dt
import io
import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, Protocol, TypeVar

from torchhound.errors import TorchhoundError

log = logging.getLogger(__name__)

T = TypeVar("T")

FORMAT = 1
LAST_KEY = "\U0010ffff"


class MissingObjectError(TorchhoundError):
    def __init__(self, location: str, key: str) -> None:
        super().__init__(f"The store {location} holds no {key}.")


class DamagedObjectError(TorchhoundError):
    def __init__(self, location: str, key: str, cause: object) -> None:
        summary = str(cause).partition("\n")[0]
        super().__init__(f"{key} in the store {location} is damaged: {summary}")


class Store(Protocol):
    """Whole objects under keys. A reader never sees part of one."""

    location: str

    def create(self, key: str, content: bytes | Path) -> bool:
        """Write the object unless the key is taken. Of several writers, exactly one gets True."""

    def replace(self, key: str, content: bytes) -> None:
        """Write the object whatever is there. Only for summaries, which can be rebuilt."""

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
    for key in store.keys(prefix, f"{prefix}{first}/", f"{prefix}{last}/{LAST_KEY}"):
        with suppress(ValueError):  # no date, and so nothing of ours
            found.append((key, dt.date.fromisoformat(key.removeprefix(prefix).partition("/")[0])))
    return found


def if_intact(read: Callable[[], T]) -> T | None:
    """None where `read` meets a damaged object, which is named in the log."""
    try:
        return read()
    except DamagedObjectError as error:
        log.warning("%s", error)
        return None


def reader(content: bytes | Path) -> BinaryIO:
    return content.open("rb") if isinstance(content, Path) else io.BytesIO(content)


def check_format(key: str, found: int) -> None:
    if found > FORMAT:
        raise TorchhoundError(
            f"{key} is in store format {found}, and this torchhound reads up to format {FORMAT}. Upgrade it."
        )

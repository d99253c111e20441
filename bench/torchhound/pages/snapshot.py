"""The store as one page sees it: fetched once, with what cannot be read noted and passed over."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

from torchhound.errors import TorchhoundError
from torchhound.store import Store
from torchhound.store.objects import DamagedObjectError

T = TypeVar("T")

_CONNECTIONS = 10  # the size of boto3's pool


class NoPageError(TorchhoundError):
    """The address names nothing that the store holds."""


class Snapshot:
    def __init__(self, store: Store) -> None:
        self.location = store.location
        self.problems: set[str] = set()
        self._store = store
        self._listings: dict[str, list[str]] = {}
        self._contents: dict[str, bytes] = {}
        self._attempts: dict[str, tuple[Any, str]] = {}

    def attempt(self, name: str, read: Callable[[], T]) -> T | None:
        """What `read` gives, worked out once for each `name`. A failure gives None, and joins `problems`."""
        if name not in self._attempts:
            try:
                self._attempts[name] = read(), ""
            except TorchhoundError as error:
                self._attempts[name] = None, str(error)
            except (LookupError, ValueError, OSError) as error:
                self._attempts[name] = None, str(DamagedObjectError(self.location, name, repr(error)))
        value, problem = self._attempts[name]
        if problem:
            self.problems.add(problem)
        return cast(T | None, value)

    def prefetch(self, keys: Iterable[str]) -> None:
        """Read side by side, since on S3 each object costs a round trip."""

        def fetch(key: str) -> None:
            with suppress(TorchhoundError, OSError):  # it is met again, and named, when the object is used
                self.read(key)

        with ThreadPoolExecutor(_CONNECTIONS) as pool:
            list(pool.map(fetch, set(keys) - self._contents.keys()))

    def read(self, key: str) -> bytes:
        if key not in self._contents:
            self._contents[key] = self._store.read(key)
        return self._contents[key]

    def keys(self, prefix: str) -> list[str]:
        listed = next((wider for wider in self._listings if prefix.startswith(wider)), prefix)
        if listed not in self._listings:
            self._listings[listed] = self._store.keys(listed)
        return [key for key in self._listings[listed] if key.startswith(prefix)]

    def exists(self, key: str) -> bool:
        return key in self._contents or self._store.exists(key)

    def download(self, key: str, path: Path) -> None:
        self._store.download(key, path)

    def create(self, key: str, content: bytes | Path) -> bool:
        raise PermissionError("A page only reads the store.")

    def replace(self, key: str, content: bytes) -> None:
        raise PermissionError("A page only reads the store.")

    def delete(self, key: str) -> None:
        raise PermissionError("A page only reads the store.")

"""A read-only cache over a store, which keeps the number of round trips to S3 low."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, cached_property
from typing import Any, NoReturn

from torchhound.base.errors import TorchhoundError
from torchhound.store.objects import LAST_KEY, MissingObjectError, Store
from torchhound.store.pack import may_be_packed, read_pack

_CONNECTIONS = 10  # the size of boto3's pool


class Snapshot:
    """Fetches each object and listing once, so it does not see later writes."""

    def __init__(self, store: Store) -> None:
        self.location = store.location
        self.download = store.download
        self._store = store
        self._contents: dict[str, bytes | None] = {}
        self._keys = cache(store.keys)
        self._folders = cache(store.folders)

    @cached_property
    def packed(self) -> dict[str, bytes]:
        return read_pack(self._store)

    def prefetch(self, keys: Iterable[str]) -> None:
        """Fetch the objects in parallel, since on S3 each object costs a round trip."""

        def fetch(key: str) -> None:
            with suppress(TorchhoundError, OSError):  # reported later, when the object is used
                self.read(key)

        with ThreadPoolExecutor(_CONNECTIONS) as pool:
            list(pool.map(fetch, [key for key in set(keys) if not self._is_known(key)]))

    def read(self, key: str) -> bytes:
        if not self._is_known(key):
            try:
                self._contents[key] = self._store.read(key)
            except MissingObjectError:
                self._contents[key] = None
        if (content := self._contents[key]) is None:
            raise MissingObjectError(self.location, key)
        return content

    def exists(self, key: str) -> bool:
        return self._contents[key] is not None if self._is_known(key) else self._store.exists(key)

    def keys(self, prefix: str, after: str = "", before: str = LAST_KEY) -> list[str]:
        return list(self._keys(prefix, after, before))

    def folders(self, folder: str) -> list[str]:
        return list(self._folders(folder))

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise PermissionError("A snapshot only reads the store.")

    create = replace = delete = _refuse

    def _is_known(self, key: str) -> bool:
        if may_be_packed(key) and key in self.packed:
            self._contents[key] = self.packed[key]
        return key in self._contents


def prefetched(store: Store, keys: Iterable[str]) -> Snapshot:
    snapshot = store if isinstance(store, Snapshot) else Snapshot(store)
    snapshot.prefetch(keys)
    return snapshot

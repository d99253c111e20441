"""A read-only cache over a store, which keeps the number of round trips to S3 low."""

from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import cache, partial
from typing import Any, NamedTuple, NoReturn, TypeVar

from torchhound.base.threads import start_thread
from torchhound.store.objects import (
    LAST_KEY,
    Damage,
    MissingObjectError,
    Store,
    collect_damage,
    report_damage,
)
from torchhound.store.pack import may_be_packed, read_pack

T = TypeVar("T")

_AT_ONCE = 16


class _Listing(NamedTuple):
    """The keys that start with `prefix` and lie between the two bounds."""

    prefix: str
    after: str
    before: str

    def covers(self, other: "_Listing") -> bool:
        return (
            other.prefix.startswith(self.prefix)
            and (self.after <= other.after or self.after < other.prefix)
            and min(other.before, other.prefix + LAST_KEY) <= self.before
        )

    def select(self, keys: list[str]) -> list[str]:
        """Those of the sorted keys that belong in this listing."""
        first = max(bisect_right(keys, self.after), bisect_left(keys, self.prefix))
        return keys[first : bisect_left(keys, min(self.before, self.prefix + LAST_KEY))]


class Snapshot:
    """Fetches each object and listing once, so it does not see later writes. It is for one thread.

    The methods that end in `_ahead` start requests in the background, and do not wait for them. If such a
    request fails, its error is raised when its answer is used.
    """

    def __init__(self, store: Store) -> None:
        self.location = store.location
        self.download = store.download
        self._store = store
        self._contents: dict[str, Future[bytes | None]] = {}
        self._listings: dict[_Listing, Future[list[str]]] = {}
        self._folders: dict[str, Future[list[str]]] = {}
        self._other_keys = cache(store.keys)
        self._computed: dict[Hashable, tuple[Any, Damage]] = {}

    @property
    def packed(self) -> dict[str, bytes]:
        return self.once("pack", partial(read_pack, self))

    def once(self, name: Hashable, compute: Callable[[], T]) -> T:
        """Compute something from the store only once. The damage that it met is reported on every call."""
        if name not in self._computed:
            with collect_damage() as damage:
                self._computed[name] = compute(), damage
        else:
            for error in self._computed[name][1].errors.values():
                report_damage(error)
        value: T = self._computed[name][0]
        return value

    def forget_computed(self) -> None:
        """What `once` holds may refer to the snapshot, and such a cycle stays in memory for long."""
        self._computed.clear()

    def list_ahead(self, prefix: str, after: str = "", before: str = LAST_KEY) -> None:
        """This listing will also answer every narrower one, and show which of its keys do not exist."""
        if self._covering(listing := _Listing(prefix, after, before)) is None:
            self._listings[listing] = start_thread(partial(self._store.keys, *listing))

    def list_folders_ahead(self, folder: str) -> None:
        if folder not in self._folders:
            self._folders[folder] = start_thread(partial(self._store.folders, folder))

    def fetch_ahead(self, keys: Iterable[str]) -> None:
        unknown = (key for key in dict.fromkeys(keys) if not self._is_known(key))
        wanted = [key for key in unknown if self._is_listed(key) is not False]
        self._contents |= {key: Future() for key in wanted}
        queue = deque((key, self._contents[key]) for key in wanted)
        for _ in range(min(len(wanted), _AT_ONCE)):
            start_thread(partial(_fetch_all, self._store, queue))

    def prefetch(self, keys: Iterable[str]) -> None:
        """Fetch the objects in parallel and wait for them, since on S3 each object costs a round trip."""
        self.fetch_ahead(keys := list(keys))
        wait([self._contents[key] for key in keys if key in self._contents])

    def read(self, key: str) -> bytes:
        if not self._is_known(key):  # even if it was not listed: it may have been written since
            self._contents[key] = Future()
            _fetch_all(self._store, deque([(key, self._contents[key])]))
        if (content := self._content(key)) is None:
            raise MissingObjectError(self.location, key)
        return content

    def exists(self, key: str) -> bool:
        if self._is_known(key):
            return self._content(key) is not None
        return self._store.exists(key) if (is_listed := self._is_listed(key)) is None else is_listed

    def keys(self, prefix: str, after: str = "", before: str = LAST_KEY) -> list[str]:
        wider = self._covering(listing := _Listing(prefix, after, before))
        return listing.select(wider.result()) if wider else list(self._other_keys(*listing))

    def folders(self, folder: str) -> list[str]:
        self.list_folders_ahead(folder)
        return list(self._folders[folder].result())

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise PermissionError("A snapshot only reads the store.")

    create = replace = delete = _refuse

    def _covering(self, listing: _Listing) -> Future[list[str]] | None:
        return next((keys for each, keys in self._listings.items() if each.covers(listing)), None)

    def _is_listed(self, key: str) -> bool | None:
        """None if no listing covers the key."""
        if keys := self._covering(_Listing(key, "", LAST_KEY)):
            return _has(keys.result(), key)
        for folder, names in self._folders.items():
            name, slash, _ = key.removeprefix(folder).partition("/")
            if key.startswith(folder) and slash and not _has(names.result(), name):
                return False
        return None

    def _is_known(self, key: str) -> bool:
        return key in self._contents or (may_be_packed(key) and key in self.packed)

    def _content(self, key: str) -> bytes | None:
        """Of a known key. None for a missing object."""
        return self._contents[key].result() if key in self._contents else self.packed[key]


def prefetched(store: Store, keys: Iterable[str]) -> Snapshot:
    snapshot = store if isinstance(store, Snapshot) else Snapshot(store)
    snapshot.prefetch(keys)
    return snapshot


def _fetch_all(store: Store, queue: deque[tuple[str, Future[bytes | None]]]) -> None:
    """Several threads may share the queue."""
    with suppress(IndexError):  # the queue is empty
        while True:
            key, content = queue.popleft()
            try:
                content.set_result(store.read(key))
            except MissingObjectError:
                content.set_result(None)
            except Exception as error:
                content.set_exception(error)


def _has(ordered: list[str], name: str) -> bool:
    return bisect_left(ordered, name) < bisect_right(ordered, name)

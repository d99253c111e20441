"""Limits how long a web page waits for the store. A job waits out an outage, but a person should not."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent import futures
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import TypeVar

from torchhound.base.threads import start_thread
from torchhound.store.objects import LAST_KEY, Store, StoreError

T = TypeVar("T")

LIMIT_SECONDS = 8.0
# Every request gets this long, so that a page which is late because the server is busy still succeeds.
LEAST_SECONDS = 2.0
# A request to a folder on a dead network drive never returns, and keeps its thread.
_MOST_THREADS = 256

_start: ContextVar[float] = ContextVar("start")


class StoreTimeoutError(StoreError):
    pass


@contextmanager
def one_time_limit() -> Iterator[None]:
    """Make the requests inside the block share one time limit, which starts now."""
    token = _start.set(time.monotonic())
    try:
        yield
    finally:
        _start.reset(token)


class TimeLimitedStore:
    """Makes each request on another thread, and raises StoreTimeoutError if its answer takes too long.

    A socket's timeout is not enough: it starts again with each byte, and a folder has none.
    """

    def __init__(self, store: Store) -> None:
        self.location = store.location
        self._store = store
        self._threads = threading.BoundedSemaphore(_MOST_THREADS)
        self._last_failure: tuple[float, type[StoreError], str] | None = None

    def create(self, key: str, content: bytes | Path) -> bool:
        return self._request(f"write {key}", partial(self._store.create, key, content))

    def replace(self, key: str, content: bytes) -> None:
        self._request(f"write {key}", partial(self._store.replace, key, content))

    def delete(self, key: str) -> None:
        self._request(f"delete {key}", partial(self._store.delete, key))

    def read(self, key: str) -> bytes:
        return self._request(f"read {key}", partial(self._store.read, key))

    def download(self, key: str, path: Path) -> None:
        """A large file may take longer than the limit, as long as it keeps growing."""

        def size() -> int:
            with suppress(FileNotFoundError):  # boto3 writes under a longer name, and then renames it
                return sum(each.stat().st_size for each in path.parent.glob(f"{path.name}*"))
            return -1

        self._request(f"read {key}", partial(self._store.download, key, path), size)

    def exists(self, key: str) -> bool:
        return self._request(f"look for {key}", partial(self._store.exists, key))

    def keys(self, prefix: str, after: str = "", before: str = LAST_KEY) -> list[str]:
        return self._request(f"list {prefix}", partial(self._store.keys, prefix, after, before))

    def folders(self, folder: str) -> list[str]:
        return self._request(f"list {folder}", partial(self._store.folders, folder))

    def _request(self, action: str, send: Callable[[], T], progress: Callable[[], int] = lambda: 0) -> T:
        now = time.monotonic()
        start = _start.get(now)
        # Pages queue up while the store is down. One that is already late does not try it again.
        if now >= start + LIMIT_SECONDS and self._last_failure and self._last_failure[0] > start:
            _, kind, cause = self._last_failure
            raise kind(self.location, cause)
        try:
            return self._answer(action, send, progress, max(start + LIMIT_SECONDS, now + LEAST_SECONDS))
        except StoreError as error:
            self._last_failure = time.monotonic(), type(error), error.cause
            raise

    def _answer(self, action: str, send: Callable[[], T], progress: Callable[[], int], deadline: float) -> T:
        if self._threads.acquire(timeout=max(deadline - time.monotonic(), 0)):
            answer = start_thread(send)
            answer.add_done_callback(lambda _: self._threads.release())
            futures.wait([answer], deadline - time.monotonic())
            seen = 0
            while not answer.done() and seen != (seen := progress()):
                futures.wait([answer], LEAST_SECONDS)
            if answer.done():
                try:
                    return answer.result()
                except OSError as error:
                    raise StoreError(self.location, error) from error
        cause = f"it did not answer within {LIMIT_SECONDS:g} s. The request was to {action}"
        raise StoreTimeoutError(self.location, cause)

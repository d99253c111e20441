"""Limits how long a web page waits for the store. A job waits out an outage, but a person should not."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TypeVar

from torchhound.base.threads import start_thread
from torchhound.store.objects import LAST_KEY, Store, StoreError

T = TypeVar("T")

LIMIT_SECONDS = 8.0
# A page that is late because a server is busy goes on, as long as it gets an answer this often.
LEAST_SECONDS = 2.0
# A request to a folder on a dead network drive never returns, and keeps its thread.
_MOST_THREADS = 256


@dataclass
class _Visit:
    start: float = field(default_factory=time.monotonic)
    answers: int = 0


_visit: ContextVar[_Visit] = ContextVar("visit")


class StoreTimeoutError(StoreError):
    pass


@contextmanager
def one_time_limit() -> Iterator[None]:
    """Make the requests inside the block share one time limit, which starts now."""
    token = _visit.set(_Visit())
    try:
        yield
    finally:
        _visit.reset(token)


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

    def _request(self, action: str, send: Callable[[], T], progress: Callable[[], int] | None = None) -> T:
        now, visit = time.monotonic(), _visit.get(None) or _Visit()
        limit = visit.start + LIMIT_SECONDS
        # Pages queue up while the store is down. One that is already late does not try it again.
        if now >= limit and self._last_failure and self._last_failure[0] > visit.start:
            _, kind, cause = self._last_failure
            raise kind(self.location, cause)
        try:
            answer = self._wait(send, max(limit, now + LEAST_SECONDS), progress or (lambda: visit.answers))
            if answer is None:
                cause = f"it did not answer within {LIMIT_SECONDS:g} s. The request was to {action}"
                raise StoreTimeoutError(self.location, cause)
            visit.answers += 1
            if isinstance(failure := answer.exception(), OSError):
                raise StoreError(self.location, failure) from failure
            return answer.result()
        except StoreError as error:
            self._last_failure = time.monotonic(), type(error), error.cause
            raise

    def _wait(self, send: Callable[[], T], deadline: float, progress: Callable[[], int]) -> Future[T] | None:
        """None if the deadline has passed, and `progress` has not changed for `LEAST_SECONDS`."""
        if not self._threads.acquire(timeout=max(deadline - time.monotonic(), 0)):
            return None
        answer = start_thread(send)
        answer.add_done_callback(lambda _: self._threads.release())
        wait([answer], deadline - LEAST_SECONDS - time.monotonic())
        seen = None
        while not answer.done() and seen != (seen := progress()):
            wait([answer], LEAST_SECONDS)
        return answer if answer.done() else None

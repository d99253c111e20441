"""Runs a function on another thread."""

import contextvars
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")


def start_thread(work: Callable[[], T]) -> Future[T]:
    """Unlike a thread pool, this keeps the context variables, and Ctrl-C does not wait for the work."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    return outcome


@contextmanager
def in_background(work: Callable[[], object]) -> Iterator[None]:
    """Run `work` during the block, and wait for it afterwards. The block's own error is raised first."""
    outcome = start_thread(work)
    try:
        yield
    except Exception:
        outcome.exception()
        raise
    outcome.result()

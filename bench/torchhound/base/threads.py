"""Runs a function on another thread."""

import contextvars
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def in_background(work: Callable[[], object]) -> Iterator[None]:
    """Run `work` during the block, and wait for it afterwards. The block's own error is raised first.

    Unlike a thread pool, this does not make Ctrl-C wait for the work.
    """
    errors: list[Exception] = []

    def run() -> None:
        try:
            work()
        except Exception as error:
            errors.append(error)

    thread = threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True)
    thread.start()
    try:
        yield
    except Exception:
        thread.join()
        raise
    thread.join()
    if errors:
        raise errors[0]

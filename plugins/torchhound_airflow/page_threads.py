"""Runs the pages on threads of their own.

FastAPI would run them on the threads that also serve Airflow's UI and its task API. Pages that wait for a
store could then use up those threads, and running tasks would miss their heartbeats.
"""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial, wraps
from typing import ParamSpec, TypeVar

from torchhound.store.time_limit import one_time_limit

P = ParamSpec("P")
T = TypeVar("T")

_threads = ThreadPoolExecutor(4, thread_name_prefix="torchhound-page")


def uses_store(endpoint: Callable[P, T]) -> Callable[P, Awaitable[T]]:
    """Decorates every endpoint that uses the store. Its time limit includes the wait for a free thread."""

    @wraps(endpoint)
    async def on_page_thread(*arguments: P.args, **keywords: P.kwargs) -> T:
        with one_time_limit():
            call = partial(contextvars.copy_context().run, partial(endpoint, *arguments, **keywords))
        return await asyncio.wrap_future(_threads.submit(call))

    return on_page_thread

"""Coroutines and generators, which do their work only when they are run to their end."""

import importlib
import math
import warnings
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Generator
from contextlib import suppress
from itertools import chain, starmap
from typing import Any

_ITERATORS = (Generator, map, filter, zip, enumerate, chain, starmap)
_LAZY = (Awaitable, AsyncGenerator, *_ITERATORS)
_KEPT_BYTES, _OBJECT_BYTES = 1 << 23, 64


def is_lazy(value: Any) -> bool:
    return issubclass(type(value), _LAZY)


class LazyRunner:
    """Runs coroutines and generators. A case has one event loop, which is created when it is first needed."""

    def __init__(self) -> None:
        self._loop: Any = None

    def exhaust(self, value: Any) -> None:
        """Run it, and keep nothing."""
        while is_lazy(value):
            if isinstance(value, _ITERATORS):
                deque(value, maxlen=0)
                return
            value = self.awaited(_drain(value) if isinstance(value, AsyncGenerator) else value)

    def result(self, value: Any) -> Any:
        """Run it, and return what it produced."""
        value = self.awaited(value)
        if isinstance(value, AsyncGenerator):
            return self.awaited(_collect(value))
        if not isinstance(value, _ITERATORS):
            return value
        items = _Items()
        while True:
            try:
                items.add(next(value))
            except StopIteration as end:
                return items.output() if end.value is None else (items.output(), end.value)

    def awaited(self, value: Any) -> Any:
        while issubclass(type(value), Awaitable):
            loop = value.get_loop() if hasattr(value, "get_loop") else self._event_loop()
            value = loop.run_until_complete(value)
        return value

    def _event_loop(self) -> Any:
        """The loop that the case's set-up has set, if any, since its queues and tasks belong to that one."""
        if self._loop is None:
            asyncio = importlib.import_module("asyncio")  # most cases need not pay for this import
            with suppress(RuntimeError), warnings.catch_warnings():
                warnings.simplefilter("ignore", DeprecationWarning)
                self._loop = asyncio.get_event_loop()
            if self._loop is None or self._loop.is_closed():
                self._loop = asyncio.new_event_loop()
                asyncio.set_event_loop(self._loop)
        return self._loop


class _Items:
    """What a generator yields. Of a long stream only the start and the end are kept, to spare memory."""

    def __init__(self) -> None:
        self._first: list[Any] = []
        self._last: Any = None
        self._count = self._bytes = 0

    def add(self, item: Any) -> None:
        self._count += 1
        self._last = item
        if self._bytes < _KEPT_BYTES:
            self._first.append(item)
            self._bytes += _size(item)

    def output(self) -> Any:
        if self._count == len(self._first):
            return self._first
        return {"first": self._first, "last": self._last, "count": self._count}


def _size(item: Any, depth: int = 3) -> int:
    """A rough size in bytes, which unlike `sys.getsizeof` is the same under every build."""
    if isinstance(item, (int, float)):
        return _OBJECT_BYTES
    if isinstance(item, (str, bytes, bytearray)):
        return _OBJECT_BYTES + len(item)
    if isinstance(shape := getattr(item, "shape", None), tuple) and all(type(each) is int for each in shape):
        return _OBJECT_BYTES + 4 * math.prod(shape)
    parts = item if isinstance(item, (list, tuple, dict)) else getattr(item, "__dict__", ())
    parts = parts.values() if isinstance(parts, dict) else parts
    return _OBJECT_BYTES + (sum(_size(part, depth - 1) for part in parts) if depth else 0)


async def _drain(generator: AsyncGenerator[Any, Any]) -> None:
    async for _ in generator:
        pass


async def _collect(generator: AsyncGenerator[Any, Any]) -> Any:
    items = _Items()
    async for item in generator:
        items.add(item)
    return items.output()

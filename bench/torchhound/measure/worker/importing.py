"""Makes the worker's imports quicker, and reports what they wrote."""

import contextlib
import gc
import os
from collections.abc import Iterator
from importlib.machinery import SourceFileLoader

from . import Message
from .allocator import memory_in_use
from .system import read_proc

# Allocations between collections. No build would choose this number, so we can tell if one chooses its own.
_RARELY = 500_009


@contextlib.contextmanager
def few_collections() -> Iterator[None]:
    """Collecting takes a fifth of torch's import, and finds little. Cases get the usual threshold again."""
    usual = gc.get_threshold()[0]
    gc.set_threshold(_RARELY)
    try:
        yield
    finally:
        if gc.get_threshold()[0] == _RARELY:
            gc.set_threshold(usual)


@contextlib.contextmanager
def collecting_only_new_objects() -> Iterator[None]:
    """Free the block's garbage afterwards, without searching older objects again. None stays frozen."""
    frozen = 0
    if not gc.get_freeze_count():  # otherwise the build or the suite has frozen some, and they must stay so
        gc.freeze()
        frozen = gc.get_freeze_count()
    yield
    memory_in_use()
    if frozen and gc.get_freeze_count() <= frozen:
        gc.unfreeze()


@contextlib.contextmanager
def counting_writes() -> Iterator[Message]:
    """Afterwards the message has the bytes of new bytecode, and whether any other file was written."""
    writes: Message = {"bytecode": 0}
    before, original = _bytes_written(), vars(SourceFileLoader)["set_data"]

    def set_data(self: SourceFileLoader, path: str, data: bytes, **options: int) -> None:
        writes["bytecode"] += len(data)
        original(self, path, data, **options)

    SourceFileLoader.set_data = set_data  # type: ignore[method-assign, assignment]
    try:
        yield writes
    finally:
        if vars(SourceFileLoader)["set_data"] is set_data:
            SourceFileLoader.set_data = original  # type: ignore[method-assign]
    writes["has_written"] = _bytes_written() - before > writes["bytecode"]


def _bytes_written() -> int:
    """Without what was printed, which goes to a log file."""
    fields = read_proc("self/io").split()
    return int(fields[3]) - os.fstat(2).st_size if fields else 0

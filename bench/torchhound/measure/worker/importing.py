"""Makes the worker's imports quicker, and reports what they wrote."""

import contextlib
import gc
import os
import sys
import time
from collections.abc import Iterator

from . import Message
from .allocator import memory_in_use
from .system import read_proc

# Allocations between collections. No build would choose this number, so we can tell if one chooses its own.
_RARELY = 500_009
_CLOCK_LAG_SECONDS = 0.02  # of the clock that stamps files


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


class Writes:
    """What this process has written since the object was made, apart from what it printed."""

    def __init__(self) -> None:
        self._start = time.time()
        self._before = _bytes_written()

    def report(self) -> Message:
        """The bytes of bytecode that were compiled, and whether there were any others."""
        written = _bytes_written() - self._before
        bytecode = sum(map(self._new_bytecode, list(sys.modules.values()))) if written else 0
        return {"bytecode": bytecode, "has_written": written > bytecode}

    def _new_bytecode(self, module: object) -> int:
        with contextlib.suppress(Exception):
            status = os.stat(object.__getattribute__(module, "__dict__")["__cached__"])  # noqa: PTH116
            return status.st_size if status.st_mtime >= self._start - _CLOCK_LAG_SECONDS else 0
        return 0


def _bytes_written() -> int:
    fields = read_proc("self/io").split()
    return int(fields[3]) - os.fstat(2).st_size if fields else 0

"""Configures glibc's allocator, and reads how much it and Python's allocator have handed out."""

import contextlib
import ctypes
import gc
import mmap
import os
import random
import re
import sys
import time

from .system import LIBC, libc, memory, page_faults

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_NEVER_TRIM, _SMALLEST_MAPPING, _LARGEST_MAPPING = -1, 1 << 17, 1 << 25
_PYTHON_BYTES = re.compile(rb"# bytes in allocated blocks\s*=\s*([\d,]+)")
_TEST_PAGES = 256
_HUGE_PAGE, _POOL, _LARGEST_OBJECT, _BLOCKS = 1 << 21, 1 << 12, 512, 32
_WHOLE_POOL, _MOST_FILLINGS = 1 << 14, 32
_padding: list[object] = []
_to_free: list[object] = []


class _MallocInfo(ctypes.Structure):
    _fields_ = (
        *(("unused", ctypes.c_size_t * 4), ("mapped", ctypes.c_size_t), ("obsolete", ctypes.c_size_t * 2)),
        *(("in_heap", ctypes.c_size_t), ("free", ctypes.c_size_t * 2)),
    )


def shift_allocations(seed: str) -> None:
    """Hold a random amount of each kind of memory, so that what is allocated next lies somewhere else.

    The kernel randomizes only the pages where the heap and the mappings start. This takes under 300 kB.
    """
    draw = random.Random(seed)
    _padding.append(mmap.mmap(-1, draw.randrange(1, _HUGE_PAGE), mmap.MAP_PRIVATE))  # never touched
    for _ in range(_BLOCKS):
        libc("malloc", int(2 ** draw.uniform(4, 14)))
    for size in range(48, _LARGEST_OBJECT + 1, 16):
        _padding.append([bytes(size - sys.getsizeof(b"")) for _ in range(draw.randrange(_POOL // size))])


def open_roomy_pools() -> None:
    """Make Python's next small objects of each size come from a pool that is half full.

    In a pool that fills up or runs empty with every object, a loop runs up to 7% more instructions. Whether
    that happens depends on all that was imported, so it would pass for a difference between two builds.
    """
    for size in range(_LARGEST_OBJECT, 16, -16):
        _fill_pools(size)
    _to_free.clear()  # last, because Python allocates from the pool that most recently stopped being full


def _fill_pools(size: int) -> None:
    """Allocate until the gaps in older pools are closed, and put half of one whole pool in `_to_free`."""
    length, room = size - sys.getsizeof(b""), _WHOLE_POOL // size
    for _ in range(_MOST_FILLINGS):
        numbers = range(_WHOLE_POOL, _WHOLE_POOL + 3 * room)
        blocks: list[object] = [bytes(length) for _ in numbers] if length > 0 else list(numbers)
        _padding.append(blocks)
        pool = id(blocks[len(blocks) // 2]) // _WHOLE_POOL
        if len(inside := [each for each in blocks if id(each) // _WHOLE_POOL == pool]) > room * 3 // 4:
            blocks[:] = [each for each in blocks if id(each) // _WHOLE_POOL != pool] + inside[1::2]
            _to_free.extend(inside[::2])
            return


def map_large_blocks() -> None:
    """Used while measuring peak memory, which would otherwise depend on how fragmented the heap is."""
    libc("mallopt", _M_TRIM_THRESHOLD, _NEVER_TRIM)
    libc("mallopt", _M_MMAP_THRESHOLD, _SMALLEST_MAPPING)
    # The programs that a case starts are timed too, and we cannot switch them later.
    os.environ.update(MALLOC_TRIM_THRESHOLD_="4000000000", MALLOC_MMAP_THRESHOLD_=str(_LARGEST_MAPPING))


def keep_freed_blocks() -> None:
    """Used while timing, because whether glibc returns memory to the system varies between processes."""
    libc("mallopt", _M_MMAP_THRESHOLD, _LARGEST_MAPPING)


def memory_in_use(generation: int = 2) -> int:
    """Resident bytes, without garbage and free blocks. Collecting the oldest generation is slow."""
    gc.collect(generation)
    libc("malloc_trim", 0)
    return memory()


def allocated() -> int:
    """The bytes in live blocks. Unlike resident memory, this also grows while a leak only fills holes."""
    if not hasattr(LIBC, "mallinfo2"):
        return _python_blocks()
    LIBC.mallinfo2.restype = _MallocInfo
    info = LIBC.mallinfo2()
    return int(info.in_heap + info.mapped) + _python_blocks()


def page_fault_seconds() -> float:
    """What it costs on this machine to touch a fresh page, and to return it."""
    costs = []
    for _ in range(3):
        faults, start = page_faults(), time.process_time()
        with mmap.mmap(-1, _TEST_PAGES * mmap.PAGESIZE, mmap.MAP_PRIVATE) as pages:
            pages[:: mmap.PAGESIZE] = bytes(_TEST_PAGES)
        costs.append((time.process_time() - start) / max(page_faults() - faults, 1))
    return min(costs)


def _python_blocks() -> int:
    """CPython reports the size of its small objects only by printing it to standard error."""
    with contextlib.suppress(AttributeError, OSError), contextlib.ExitStack() as stack:
        report, standard_error = os.memfd_create("report"), os.dup(2)
        stack.callback(os.close, report)
        stack.callback(os.close, standard_error)
        stack.callback(os.dup2, standard_error, 2)
        os.dup2(report, 2)
        sys._debugmallocstats()
        if found := _PYTHON_BYTES.search(os.pread(report, 1 << 16, 0)):
            return int(found[1].replace(b",", b""))
    return 0

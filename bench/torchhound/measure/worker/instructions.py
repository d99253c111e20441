"""Counts the instructions that a case's calls run, with the processor's counters or with Valgrind."""

import ctypes
import gc
import mmap
import os
import resource
import struct
import time
from collections.abc import Callable
from typing import Any

from . import SetUpError
from .allocator import open_roomy_pools
from .system import children, threads
from .timing import Timer

_PERF_EVENT_OPEN = {"x86_64": 298, "aarch64": 241, "riscv64": 241, "ppc64le": 319, "s390x": 331}
_INSTRUCTIONS = (0, 1)  # PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS
_WITH_TIMES = 1 | 2  # how long the event was enabled, and how long it had a counter
_INHERIT, _EXCLUDE_KERNEL, _EXCLUDE_HYPERVISOR = 1 << 1, 1 << 5, 1 << 6
_CLOSE_ON_EXEC = 8

# A function that hands its argument to Valgrind as a client request, as the macros of valgrind.h do. Valgrind
# recognizes four rotations that add up to none, and then an instruction that does nothing.
CLIENT_REQUEST = {
    # mov rax, rdi; xor edx, edx; rol rdi by 3, 13, 61, 51; xchg rbx, rbx; mov rax, rdx; ret
    "x86_64": "4889f8 31d2 48c1c703 48c1c70d 48c1c73d 48c1c733 4887db 4889d0 c3",
    # mov x4, x0; mov x3, 0; ror x12 by 3, 13, 51, 61; orr x10, x10, x10; mov x0, x3; ret
    "aarch64": "e40300aa 030080d2 8c0dcc93 8c35cc93 8ccdcc93 8cf5cc93 4a010aaa e00303aa c0035fd6",
}
_IS_RUNNING, _DUMP, _ZERO, _INSTRUMENT = (
    struct.pack("6Q", request, 0, 0, 0, 0, 0) for request in (0x1001, 0x43540000, 0x43540001, 0x43540004)
)
_TAIL_BYTES = 64
_MOST_LOOPS, _MOST_PREPARED_LOOPS = 256, 16  # Valgrind writes a file for each prepared call
_MOST_CPU_SECONDS = 1.0  # Valgrind emulates some instructions, such as fused multiply-adds, very slowly


class Counter:
    """Adds up the instructions that run inside its `with` blocks, less those of entering and leaving one."""

    batch: int
    """A batch of calls is long enough once it runs this many instructions."""

    def __init__(self) -> None:
        self.synchronize: Callable[[], Any] = lambda: None
        self._total = self._overhead = 0

    def calibrate(self) -> None:
        empty = []
        for _ in range(3):
            with self:
                pass
            empty.append(self.take())
        self._overhead = min(empty)

    def take(self) -> int:
        """The total since it was last taken. It is at least 1, since zero has no ratio."""
        total, self._total = self._total, 0
        return max(total, 1)

    def misses_processes(self) -> bool:
        """Whether the case has started processes whose instructions are not counted."""
        return False

    def __enter__(self) -> None:
        self._start()

    def __exit__(self, *_: object) -> None:
        self.synchronize()
        self._total += self._stop() - self._overhead

    def _start(self) -> None:
        raise NotImplementedError

    def _stop(self) -> int:
        raise NotImplementedError


class HardwareCounter(Counter):
    """Counts in user space: in these threads, and in the threads and processes that they start from now."""

    batch = 500_000_000

    def __init__(self, of_threads: list[int], event: tuple[int, int] = _INSTRUCTIONS) -> None:
        super().__init__()
        self._descriptors = [_open_event(event, thread) for thread in of_threads]
        self._before: list[bytes] = []

    def close(self) -> None:
        for descriptor in self._descriptors:
            os.close(descriptor)

    def _start(self) -> None:
        self._before = self._read()

    def _stop(self) -> int:
        after = self._read()
        (count, missed), (earlier, missed_earlier) = _sums(after), _sums(self._before)
        if missed > missed_earlier:  # an estimate from part of the time would not repeat
            raise SetUpError(
                "the hardware counters were not free throughout. "
                'Stop the program that uses them, or set measuring.counter = "valgrind"'
            )
        return count - earlier

    def _read(self) -> list[bytes]:
        return [os.read(descriptor, 24) for descriptor in self._descriptors]


def _open_event(event: tuple[int, int], thread: int) -> int:
    if (number := _PERF_EVENT_OPEN.get(os.uname().machine)) is None:
        raise OSError(0, f"not supported on {os.uname().machine}")
    flags = _INHERIT | _EXCLUDE_KERNEL | _EXCLUDE_HYPERVISOR
    attributes = struct.pack("IIQ16xQQ16x", event[0], 64, event[1], _WITH_TIMES, flags)  # perf_event_attr
    any_core, no_group = -1, -1
    arguments = map(ctypes.c_long, (thread, any_core, no_group, _CLOSE_ON_EXEC))
    descriptor = ctypes.CDLL(None, use_errno=True).syscall(ctypes.c_long(number), attributes, *arguments)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return int(descriptor)


def _sums(readings: list[bytes]) -> tuple[int, int]:
    """The count, and the nanoseconds for which the threads ran with no counter."""
    count, enabled, running = map(sum, zip(*(struct.unpack("3Q", each) for each in readings), strict=True))
    return count, enabled - running


class ValgrindCounter(Counter):
    """Counts in all threads. Callgrind runs faster until the first block, as it instruments nothing yet."""

    batch = 20_000_000

    def __init__(self, dumps: str) -> None:
        """`dumps` is Callgrind's output file, without the process id."""
        super().__init__()
        self._dumps, self._dumped = f"{dumps}.{os.getpid()}", 0
        access = mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC
        self._code = mmap.mmap(-1, mmap.PAGESIZE, mmap.MAP_PRIVATE, access)
        self._code.write(bytes.fromhex(CLIENT_REQUEST[os.uname().machine]))
        address = ctypes.addressof(ctypes.c_char.from_buffer(self._code))
        self._request = ctypes.PYFUNCTYPE(ctypes.c_ulong, ctypes.c_char_p)(address)
        if not self._request(_IS_RUNNING):
            raise SetUpError("the build's Python is a script that leaves Valgrind. Name the real interpreter")
        self._faults_of_children = _faults_of_children()

    def calibrate(self) -> None:
        self._request(_INSTRUMENT)
        self._faults_of_children = _faults_of_children()
        super().calibrate()

    def misses_processes(self) -> bool:
        return bool(children(os.getpid())) or _faults_of_children() > self._faults_of_children

    def _start(self) -> None:
        self._request(_ZERO)

    def _stop(self) -> int:
        self._request(_DUMP)
        self._dumped += 1
        path = f"{self._dumps}.{self._dumped}"
        try:
            # Only the end is read: a block of the file's size would make the heap differ between the arms.
            descriptor = os.open(path, os.O_RDONLY)
            tail = os.pread(descriptor, _TAIL_BYTES, os.fstat(descriptor).st_size - _TAIL_BYTES)
            os.close(descriptor)
            os.unlink(path)  # noqa: PTH108 (pathlib would use what a case has patched)
            return int(tail.rpartition(b"totals:")[2])
        except (OSError, ValueError) as error:
            raise SetUpError(f"Valgrind left no count in {path}. The disk may be full") from error


def _faults_of_children() -> int:
    """This grows whenever a child process has ended."""
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_minflt


def open_counter(dumps: str | None) -> Counter:
    """Valgrind's if it writes to `dumps`, and otherwise the processor's."""
    try:
        return ValgrindCounter(dumps) if dumps else HardwareCounter(threads(os.getpid()))
    except OSError as error:
        raise SetUpError(f"the instruction counter cannot be opened: {error.strerror}") from error


def count_batches(timer: Timer, counter: Counter) -> list[float]:
    """The instructions per call in batches of 1, 2, 4 and more calls, until a batch is long enough.

    Every process starts with the same batches, so two builds can be compared on the very same calls.
    """
    gc.disable()  # a collection costs more than many calls, and when it falls depends on the imports
    open_roomy_pools()
    counter.calibrate()
    per_call, most = [], _MOST_PREPARED_LOOPS if timer.is_prepared else _MOST_LOOPS
    end = time.process_time() + _MOST_CPU_SECONDS
    for power in range(most.bit_length()):
        timer.observe(counter, loops=1 << power)
        total = counter.take()
        per_call.append(total / (1 << power))
        if total >= counter.batch or time.process_time() > end:
            break
    return per_call

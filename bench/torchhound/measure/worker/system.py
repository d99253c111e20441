"""What the operating system knows of this process and its children."""

import contextlib
import ctypes
import gc
import os
import resource
import signal
import sys
from pathlib import Path

LIBC = ctypes.CDLL(None)
M_MMAP_THRESHOLD = -3
PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER = 1, 36


def libc(function: str, *arguments: int) -> None:
    if hasattr(LIBC, function):
        getattr(LIBC, function)(*arguments)


def memory() -> tuple[int, int]:
    """Bytes resident now, and at the peak. Mapped files are left out: the page cache decides their share."""
    with contextlib.suppress(OSError, KeyError):
        lines = (line.split() for line in Path("/proc/self/status").read_text().splitlines())
        status = {words[0]: int(words[1]) * 1024 for words in lines if words[-1] == "kB"}
        return status["VmRSS:"] - status["RssFile:"], status["VmHWM:"] - status["RssFile:"]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return peak, peak


def memory_in_use() -> int:
    gc.collect()
    libc("malloc_trim", 0)
    return memory()[0]


def threads() -> list[int]:
    tasks = Path("/proc/self/task")
    return [int(task.name) for task in tasks.iterdir()] if tasks.is_dir() else []


def children() -> set[int]:
    found = set()
    for status in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError, IndexError):
            if int((status / "stat").read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                found.add(int(status.name))
    return found


def end_children(spared: set[int]) -> None:
    """A subreaper inherits the children of each process that it kills, even those in a new session."""
    while doomed := children() - spared:
        for child in doomed:
            os.kill(child, signal.SIGKILL)
        for child in doomed:
            os.waitpid(child, 0)


def page_faults() -> int:
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_minflt + usage.ru_majflt

"""Reads a process's memory, threads and children from Linux, and ends its children."""

import contextlib
import ctypes
import os
import resource
import signal

LIBC = ctypes.CDLL(None)
PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER = 1, 36


def libc(function: str, *arguments: int) -> None:
    if hasattr(LIBC, function):  # musl lacks some of glibc's
        getattr(LIBC, function)(*arguments)


def read_proc(path: str) -> bytes:
    """A small file under /proc. It is empty if the process has ended, or if the system has no such file."""
    try:
        descriptor = os.open(f"/proc/{path}", os.O_RDONLY)
        try:
            return os.read(descriptor, 1 << 14)
        finally:
            os.close(descriptor)
    except OSError:
        return b""


def sizes(path: str) -> dict[str, int]:
    """The lines of a file under /proc that give a size, in bytes."""
    lines = (line.split() for line in read_proc(path).decode(errors="replace").splitlines())
    return {each[0][:-1]: int(each[1]) * 1024 for each in lines if each[2:] == ["kB"] and each[1].isdigit()}


def resident(pid: int) -> int:
    """Bytes resident now. Mapped files are left out, because their share depends on the page cache."""
    status = sizes(f"{pid}/status")
    return status.get("RssAnon", 0) + status.get("RssShmem", 0)


def memory() -> int:
    """This process's resident bytes. If /proc lacks them, as in some sandboxes, this gives the peak."""
    return resident(os.getpid()) or resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def threads(pid: int) -> list[int]:
    return _numbers_in(f"/proc/{pid}/task")


def children(pid: int) -> set[int]:
    if _KERNEL_LISTS_CHILDREN:
        lists = (read_proc(f"{pid}/task/{thread}/children") for thread in threads(pid))
        return {int(child) for each in lists for child in each.split()}
    parents = {
        each: read_proc(f"{each}/stat").rpartition(b")")[2].split()[1:2] for each in _numbers_in("/proc")
    }
    return {each for each, parent in parents.items() if parent == [b"%d" % pid]}


def descendants(pid: int) -> dict[int, int]:
    """Every process below this one, with its parent."""
    found = dict.fromkeys(children(pid), pid)
    for child in list(found):
        found |= descendants(child)
    return found


def end_children(spared: set[int]) -> None:
    """Repeat until none is left, since a subreaper inherits the children of each process that it kills."""
    while remaining := children(os.getpid()) - spared:
        for child in remaining:
            os.kill(child, signal.SIGKILL)
        for child in remaining:
            os.waitpid(child, 0)


def page_faults() -> int:
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_minflt + usage.ru_majflt


def waited_for_core() -> int:
    """The nanoseconds that this thread has spent ready to run while its core ran something else."""
    fields = read_proc("thread-self/schedstat").split()
    return int(fields[1]) if fields else 0


def _numbers_in(folder: str) -> list[int]:
    with contextlib.suppress(OSError):
        return [int(name) for name in os.listdir(folder) if name.isdigit()]  # noqa: PTH208
    return []


_KERNEL_LISTS_CHILDREN = os.access("/proc/thread-self/children", os.R_OK)

"""Kills a process that is about to use up its container's memory, before the kernel kills the container.

On cgroup v2, Kubernetes has the kernel kill every process of a container that runs out of memory. The driver
would die too, and could not record which case failed. It reads a SIGKILL from here as a lack of memory.
"""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

log = logging.getLogger(__name__)

_CGROUPS = Path("/sys/fs/cgroup")
# No process fills memory faster than this, so the free memory limits how long the guard may sleep.
_BYTES_A_SECOND = 20e9
_LEAST_SLEEP, _MOST_SLEEP = 0.005, 1.0


@dataclass(frozen=True)
class Cgroup:
    limit: int
    statistics: Path
    counters: tuple[str, ...]

    def used(self) -> int:
        """The bytes that the kernel cannot reclaim. The page cache does not count."""
        lines = (line.split() for line in self.statistics.read_text().splitlines())
        return sum(int(value) for name, value in lines if name in self.counters)


def own_cgroup(root: Path = _CGROUPS) -> Cgroup | None:
    """The container's cgroup, or None if it has no memory limit."""
    versions = (
        (root / "memory.max", ("anon", "shmem", "pagetables", "slab_unreclaimable")),
        (root / "memory" / "memory.limit_in_bytes", ("total_rss", "total_shmem")),
    )
    for path, counters in versions:
        if path.exists() and (limit := path.read_text().strip()).isdigit():
            return Cgroup(int(limit), path.with_name("memory.stat"), counters)
    return None


@contextmanager
def guarding(cgroup: Cgroup | None, margin: float) -> Iterator[None]:
    """Keep `margin` of the limit free, by killing the largest descendant of this process."""
    if cgroup is None:
        yield
        return
    done = threading.Event()
    guard = threading.Thread(target=_guard, args=(cgroup, cgroup.limit * (1 - margin), done), daemon=True)
    guard.start()
    try:
        yield
    finally:
        done.set()
        guard.join()


def _guard(cgroup: Cgroup, most: float, done: threading.Event) -> None:
    while not done.is_set():
        room = most - cgroup.used()
        if room < 0:
            _end_largest(done)
        done.wait(min(max(room / _BYTES_A_SECOND, _LEAST_SLEEP), _MOST_SLEEP))


def _end_largest(done: threading.Event) -> None:
    sizes = {}
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            sizes[process] = process.memory_info().rss
    if not sizes:
        return
    largest = max(sizes, key=sizes.__getitem__)
    with suppress(psutil.Error):
        largest.kill()
        log.warning("The pod is out of memory. Ended a process that held %d MiB", sizes[largest] >> 20)
        # Its memory counts until it has gone, so wait, or a second process would be killed too.
        while largest.status() != psutil.STATUS_ZOMBIE and not done.wait(_LEAST_SLEEP):
            pass

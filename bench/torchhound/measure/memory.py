"""The peak memory of a case's processes, watched from outside while they work.

The kernel's own peak, `VmHWM`, covers one process and includes the mapped files of that moment. Only frequent
readings can tell how much those were, and can see children that live for one call.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from torchhound.measure.worker.system import descendants, read_proc, sizes

_READING_SECONDS = 0.001
_REST_FACTOR = 4  # reading many processes is slow, and delays their page faults


class PeakMemory:
    """Resident bytes without mapped files. A page that several processes share counts once."""

    def __init__(self, worker: int, case: int) -> None:
        """Both are process ids. They are the same if the worker does not fork."""
        self.bytes = 0
        self._worker, self._case = worker, case
        self._most_mapped = 0
        self._reset()

    @contextmanager
    def watching(self) -> Iterator[None]:
        done = threading.Event()
        thread = threading.Thread(target=self._watch, args=(done,), daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()
        self._read_own()
        self.read_all_processes()
        self._reset()

    def freed_since_peak(self) -> int:
        """The bytes by which the case's own process is now below its peak since `watching` ended.

        Free blocks that the allocator keeps are in both figures, so the holes in the heap add nothing.
        """
        now = sizes(f"{self._case}/status")
        if "RssFile" not in now or not self._can_reset:
            return 0
        return max(now["VmHWM"] - now["VmRSS"] - max(self._most_mapped - now["RssFile"], 0), 0)

    def read_all_processes(self) -> None:
        pids = self._processes()
        if pids <= {self._worker, self._case}:
            return
        shares = {pid: sizes(f"{pid}/smaps_rollup") for pid in pids}
        total = sum(_share(each) for each in shares.values())
        if self._worker != self._case:  # the case has its own copies of these pages, counted already
            total -= shares.get(self._worker, {}).get("Private_Dirty", 0)
        if self._processes() == pids:  # otherwise the shares changed while we read them
            self.bytes = max(self.bytes, total)

    def _reset(self) -> None:
        """Set VmHWM to what is resident now."""
        self._can_reset = False
        with suppress(OSError):
            Path(f"/proc/{self._case}/clear_refs").write_text("5")
            self._can_reset = True
        self._status = sizes(f"{self._case}/status")

    def _watch(self, done: threading.Event) -> None:
        rest = _READING_SECONDS
        while not done.wait(rest):
            start = time.thread_time()
            self._read_own()
            self.read_all_processes()
            rest = max(_READING_SECONDS, _REST_FACTOR * (time.thread_time() - start))

    def _read_own(self) -> None:
        before, now = self._status, sizes(f"{self._case}/status")
        if "RssFile" not in before or "RssFile" not in now:
            return
        self.bytes = max(self.bytes, now["VmRSS"] - now["RssFile"])
        self._most_mapped = max(self._most_mapped, now["RssFile"])
        if now["VmHWM"] > before["VmHWM"]:  # a peak came between the two readings
            self.bytes = max(self.bytes, now["VmHWM"] - max(before["RssFile"], now["RssFile"]))
        self._status = now

    def _processes(self) -> set[int]:
        """The processes with memory of their own. Between vfork and exec, a child shares its parent's."""
        parents = descendants(self._worker)
        if parents.keys() <= {self._case}:
            return {self._worker, self._case}
        usage = {pid: read_proc(f"{pid}/statm") for pid in (self._worker, *parents)}
        own = (pid for pid, parent in parents.items() if usage[pid] != usage.get(parent))
        return {self._worker, self._case, *(pid for pid in own if usage[pid][:2] not in (b"", b"0 "))}


def _share(rollup: dict[str, int]) -> int:
    """A process's share of memory. Before Linux 5.3, mapped files cannot be left out."""
    return rollup["Pss_Anon"] + rollup["Pss_Shmem"] if "Pss_Anon" in rollup else rollup.get("Pss", 0)

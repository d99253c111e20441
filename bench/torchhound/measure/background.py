"""The CPU time of a case's threads and processes, apart from the thread that makes the calls."""

from typing import NamedTuple

from torchhound.measure.worker.system import descendants, read_proc, threads

# An idle thread also wakes when its process is stopped and continued, but only for some microseconds.
_BUSY_SECONDS = 0.0005


class BackgroundCpu(NamedTuple):
    """The CPU seconds used so far, by thread id."""

    of_threads: dict[int, float]
    of_processes: dict[int, float]

    @classmethod
    def read(cls, worker: int, case: int) -> "BackgroundCpu":
        others = descendants(worker).keys() - {case}
        return cls(
            {thread: _seconds(case, thread) for thread in threads(case) if thread != case},
            {thread: _seconds(pid, thread) for pid in others for thread in threads(pid)},
        )

    @property
    def exists(self) -> bool:
        return bool(self.of_threads or self.of_processes)

    def worked_since(self, earlier: "BackgroundCpu") -> bool:
        now, before = self.of_threads | self.of_processes, earlier.of_threads | earlier.of_processes
        return any(seconds - before.get(thread, 0) > _BUSY_SECONDS for thread, seconds in now.items())

    def process_seconds_since(self, earlier: "BackgroundCpu") -> float:
        return sum(used - earlier.of_processes.get(thread, 0) for thread, used in self.of_processes.items())


def _seconds(pid: int, thread: int) -> float:
    fields = read_proc(f"{pid}/task/{thread}/schedstat").split()
    return int(fields[0]) / 1e9 if fields else 0.0

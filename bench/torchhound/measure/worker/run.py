"""One case in this process."""

import contextlib
import inspect
import os
import random
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from . import Message
from .device import Device
from .outputs import write_output
from .suite import PREFIX, Suite
from .system import M_MMAP_THRESHOLD, libc, memory, memory_in_use, page_faults, threads

SEED = 0


class Run:
    """Each public method is a request that the driver can make."""

    def __init__(self, suite: Suite, name: str, config: Message) -> None:
        self.suite, self.name, self.config = suite, name, config
        self.framework: Any = suite.framework or sys.modules.get("torch")
        self.call: Callable[[], Any]
        self.device: Device
        self.calls = self.faults = self.memory_before = self.memory_peak = 0

    def set_up(self, cores: list[int], output: str, cold: bool = False) -> Message:
        """Prepare the case and call it. The first call is a cold case's only turn."""
        if self.name not in self.suite.cases:
            raise NotImplementedError("the suite does not define it for this build")
        for thread in threads() if cores else ():
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(thread, cores)
        self.device = Device(self.framework, self.config["device"])
        with self._watching_memory():
            self._seed()
            self.call = self._prepare(self.suite.cases[self.name])
            self.device.synchronize()
            returned: list[Any] = []
            first = self._time(lambda: returned.append(self.call()), 1)
            described = self._compared(returned.pop(), output)
            if not cold:
                self.call()
                self.device.synchronize()
                self.calls = self.faults = 0
        return {"tensors": described, "first": first}

    def turn(self, loops: int) -> Message:
        return self._time(self.call, loops)

    def finish(self) -> Message:
        grown = max(self.memory_peak, memory_in_use()) - self.memory_before  # the latter shows a leak
        return {
            "host_memory": self.suite.imported_memory + grown,
            "page_faults": self.faults / max(self.calls, 1),
            **self.device.totals(),
        }

    def profile(self, calls: int, trace: str) -> Message:
        """Each operator's own time, count and allocations: for one call, or with none for the set-up."""
        if not hasattr(self.framework, "profiler"):
            raise NotImplementedError("the build has no profiler")
        with self.framework.profiler.profile(profile_memory=True) as profile:
            self.turn(calls) if calls else self.set_up([], os.devnull)
        calls = calls or 1
        profile.export_chrome_trace(trace)
        device = "device" if self.device.cuda else "cpu"
        operators = {
            event.key: {
                "seconds": (event.self_cpu_time_total + event.self_device_time_total) / calls / 1e6,
                "count": event.count / calls,
                "bytes": max(getattr(event, f"{device}_memory_usage"), 0) / calls,
            }
            for event in profile.key_averages()
        }
        return {"operators": operators}

    def _time(self, call: Callable[[], Any], loops: int) -> Message:
        repeats, synchronize = range(loops), self.device.synchronize
        faults, cpu_start = page_faults(), time.process_time_ns()
        start = time.perf_counter_ns()
        for _ in repeats:
            call()
        synchronize()
        wall = time.perf_counter_ns() - start
        cpu = time.process_time_ns() - cpu_start
        self.calls += loops
        self.faults += page_faults() - faults
        return {"latency": wall / loops / 1e9, "cpu_time": cpu / loops / 1e9}

    @contextlib.contextmanager
    def _watching_memory(self) -> Iterator[None]:
        """Take the peak while large blocks are mapped one by one, or it would depend on the heap's holes."""
        with contextlib.suppress(OSError):
            Path("/proc/self/clear_refs").write_text("5")
        self.memory_before = memory()[0]
        steady = os.environ.get("MALLOC_MMAP_THRESHOLD_")
        if steady:
            libc("mallopt", M_MMAP_THRESHOLD, 1 << 17)
        yield
        self.memory_peak = memory()[1]
        if steady:
            libc("mallopt", M_MMAP_THRESHOLD, int(steady))

    def _seed(self) -> None:
        random.seed(SEED)
        if "numpy" in sys.modules:
            sys.modules["numpy"].random.seed(SEED)
        if hasattr(self.framework, "manual_seed"):
            self.framework.manual_seed(SEED)

    def _prepare(self, function: Any) -> Any:
        offered = {"torch": self.framework, "device": self.config["device"]}
        asked = inspect.signature(function).parameters
        call = function(**{name: value for name, value in offered.items() if name in asked})
        if not callable(call):
            raise TypeError(
                f"{PREFIX}{self.name} must return the callable to time, not {type(call).__name__}"
            )
        return call

    def _compared(self, value: Any, path: str) -> list[Message] | None:
        if getattr(self.suite.cases[self.name], "compare_output", True):
            # A sparse tensor or a full disk is no failure of the case.
            with contextlib.suppress(Exception), Path(path).open("wb") as file:
                return write_output(value, file)
        return None

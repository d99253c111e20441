"""One arm's part in one case."""

import math
import time
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torchhound.base.secrets import scrub
from torchhound.measure.arm import Arm, CaseFailedError, Message
from torchhound.measure.background import Background
from torchhound.measure.gpu import Gpu
from torchhound.measure.memory import Peak
from torchhound.measure.outputs import read_output
from torchhound.measure.returned import Returned
from torchhound.records.results import ArmResult, Case

# An arm has hung once it takes this long, and this many times as long as the other did.
_HUNG_SECONDS, _HUNG_FACTOR = 20, 50
_CAUSE_CHARACTERS = 200
_FAULT_BATCH_SECONDS = 0.005
_SPIKE_BYTES = 1 << 22  # the kernel's counts are only roughly up to date


class ArmCase:
    """Its processes run only while it is being asked. After a failure it does nothing more."""

    other: "ArmCase"

    def __init__(self, arm: Arm, case: Case, timeout: float) -> None:
        self.arm = arm
        self.failure: CaseFailedError | None = None
        self.returned = Returned()
        self.on_gpu: set[int] = set()
        """Its processes, as NVML numbers them."""
        self._case = case
        self._timeout = timeout
        self._samples: defaultdict[str, list[float]] = defaultdict(list)
        self._longest: dict[str, float] = {}
        self._peak: Peak
        self._spike = 0
        """Bytes that the turns took for a while and gave back."""
        self._process_seconds = 0.0
        self._uncharged = 0
        """Resident bytes that are not the case's: the device's context, and the preloaded modules."""

    def begin(self) -> None:
        try:
            self.arm.begin(self._case.name)
        except CaseFailedError as failure:
            self.failure = failure

    def set_up(self, cores: list[int], gpu: Gpu | None) -> None:
        """Set the case up and make its first two calls. The first is a cold case's only turn."""
        before = gpu.processes() if gpu else {}
        if not (opened := self.ask(do="open", cores=cores)):
            return
        assert self.arm.child
        self._uncharged = opened["resident"] - opened["imported"]
        self._peak = Peak(self.arm.worker, self.arm.child)
        paths = [self._output_path(number) for number in range(1 if self._case.cold else 2)]
        with self._peak.watching():
            reply = self.ask(do="set_up", outputs=list(map(str, paths)))
        if not reply:
            return
        self.arm.find_helpers()
        for call, path in zip(reply["calls"], paths, strict=True):
            self._keep_output(call, path)
        self._record_first_calls(*reply["calls"])
        if gpu:
            held = gpu.processes_of(self.arm.child, before)
            self.on_gpu = set(held)
            if total := sum(filter(None, held.values())):
                self.record({"gpu_process_memory": total})

    def background(self) -> Background:
        if self.failure or not self.arm.child:
            return Background({}, {})
        return Background.read(self.arm.worker, self.arm.child)

    def charge_processes(self, since: Background) -> None:
        """Count the waits for the core that the case's other processes caused."""
        self._process_seconds = self.background().process_seconds_since(since)

    def count_faults(self, cores: list[int], batches: int) -> dict[str, float]:
        """In place of `set_up` and the turns. Each step has the whole time-out."""
        self.ask(do="open", cores=cores)
        self.ask(do="set_up_for_faults")
        elapsed = self.ask(do="count_faults", loops=1).get("elapsed", math.inf)
        loops = 1 + int(_FAULT_BATCH_SECONDS / max(elapsed, 1e-6))
        counts = [self.ask(do="count_faults", loops=loops).get("faults", 0) for _ in range(batches)]
        return {"default_page_faults": min(counts), **self.ask(do="time_fault")}  # the least is past warm-up

    def call_last(self) -> None:
        if not (self.failure or self._case.cold) and (spike := self._peak.returned_since()) > _SPIKE_BYTES:
            self._spike = spike
        path = self._output_path(len(self.returned.outputs))
        if not self._case.cold and (last := self.ask(do="last_call", output=str(path))):
            self._keep_output(last, path)
            self.returned.turn_calls = last["turn_calls"]

    def finish(self, seconds: float) -> None:
        """`seconds` is the time to spend on confirming a leak, if there seems to be one."""
        if not self.failure and (settled := self.ask(do="settle", peak=self._peak.bytes)):
            self._peak.read_family()
            early, late = max(self._peak.bytes, settled["resident"]), settled["resident"] + self._spike
            is_late = late > early + _SPIKE_BYTES
            self.record({"host_memory": (late if is_late else early) - self._uncharged})
            if is_late:
                self.record({"late_peak": 1})
        self.record(self.ask(do="totals", of_processes=self._process_seconds))
        if self.failure:
            return
        # An arm that leaks makes many more calls now, so the other arm says nothing of how long that takes.
        allowed = self._timeout + _HUNG_FACTOR * (self._longest.get("turn", 0) + seconds)
        self.record(self.ask(do="finish", timeout=allowed, seconds=seconds))
        self.failure = None  # the other arm did not have to make those calls, and an input may run out

    def record(self, values: Mapping[str, float]) -> None:
        for metric, value in values.items():
            self._samples[metric].append(float(value))

    def result(self) -> ArmResult:
        if self.failure:
            return ArmResult(self.failure.status, self.failure.detail)
        return ArmResult(samples={metric: tuple(values) for metric, values in self._samples.items()})

    def ask(self, do: str, timeout: float | None = None, **arguments: Any) -> Message:
        if self.failure:
            return {}
        patience = max(_HUNG_SECONDS, _HUNG_FACTOR * self.other._longest.get(do, math.inf))
        start = time.monotonic()
        try:
            reply = self.arm.ask(timeout or min(self._timeout, patience), do=do, **arguments)
        except CaseFailedError as failure:
            self.failure = failure
            return {}
        finally:
            self.arm.pause()
        self._longest[do] = max(self._longest.get(do, 0), time.monotonic() - start)
        return reply

    def _record_first_calls(self, first: Message, second: Message | None = None) -> None:
        if second is None:
            self.record({name: first[name] for name in ("latency", "cpu_time")})
            return
        # Some compilers wait for the second call, once they have profiled the first.
        self.record({"first_call": max(first["own_time"], second["own_time"])})
        if first["kept_object"] and first["kept_object"] == second["kept_object"]:
            self.record({"same_object": 1})

    def _keep_output(self, call: Message, path: Path) -> None:
        self.returned.outputs.append(read_output(call.get("output"), path))
        if "unwritten" in call:
            self.returned.problem = scrub(call["unwritten"])[:_CAUSE_CHARACTERS]

    def _output_path(self, number: int) -> Path:
        return self.arm.folder / f"output-{number}"

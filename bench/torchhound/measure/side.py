"""One arm's part in one case."""

import math
import time
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from torchhound.measure.arm import Arm, CaseFailedError, Message
from torchhound.measure.gpu import Gpu
from torchhound.measure.outputs import Tensor, read_output
from torchhound.measure.results import ArmResult, Case

# An arm has hung once it takes this long, and this many times as long as the other did.
_HUNG_SECONDS, _HUNG_FACTOR = 20, 50


class Side:
    """After a failure it does nothing more."""

    other: "Side"

    def __init__(self, arm: Arm, case: Case, timeout: float) -> None:
        self.arm = arm
        self.failure: CaseFailedError | None = None
        self.output: list[Tensor] | None = None
        self.on_gpu: set[int] = set()
        """Its processes, as NVML numbers them."""
        self._case = case
        self._timeout = timeout
        self._samples: defaultdict[str, list[float]] = defaultdict(list)
        self._longest: dict[str, float] = {}

    def begin(self) -> None:
        try:
            self.arm.begin(self._case.name)
        except CaseFailedError as failure:
            self.failure = failure

    def set_up(self, cores: list[int], gpu: Gpu | None) -> None:
        before = gpu.processes() if gpu else {}
        reply = self.ask(do="set_up", cores=cores, output=str(self.arm.output), cold=self._case.cold)
        if not reply:
            return
        self.output = read_output(reply["tensors"], self.arm.output)
        if self._case.cold:
            self.record(reply["first"])
        if gpu and self.arm.child:
            held = gpu.processes_of(self.arm.child, before)
            self.on_gpu = set(held)
            if total := sum(filter(None, held.values())):
                self.record({"gpu_process_memory": total})

    def record(self, values: Mapping[str, float]) -> None:
        for metric, value in values.items():
            self._samples[metric].append(float(value))

    def result(self) -> ArmResult:
        if self.failure:
            return ArmResult(self.failure.status, self.failure.detail)
        return ArmResult(samples={metric: tuple(values) for metric, values in self._samples.items()})

    def ask(self, do: str, **arguments: Any) -> Message:
        if self.failure:
            return {}
        patience = max(_HUNG_SECONDS, _HUNG_FACTOR * self.other._longest.get(do, math.inf))
        # Ranks, loaders and compilers go on by themselves, and would do so in the other arm's turn.
        has_helpers = self._case.cold or self._case.cores is not None
        start = time.monotonic()
        try:
            if has_helpers:
                self.arm.resume()
            reply = self.arm.ask(min(self._timeout, patience), do=do, **arguments)
        except CaseFailedError as failure:
            self.failure = failure
            return {}
        if has_helpers:
            self.arm.pause()
        self._longest[do] = max(self._longest.get(do, 0), time.monotonic() - start)
        return reply

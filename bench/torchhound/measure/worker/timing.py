"""Times the call that a case's set-up returned."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, NamedTuple

from .lazy import LazyRunner, is_lazy
from .system import page_faults, waited_for_core


class CallCost(NamedTuple):
    """The total cost of some calls. Times are in nanoseconds."""

    calls: int = 0
    wall: int = 0
    cpu: int = 0
    own: int = 0
    """The wall time, less the time for which other programs had the core."""
    faults: int = 0

    def plus(self, other: "CallCost") -> "CallCost":
        return CallCost(*(ours + theirs for ours, theirs in zip(self, other, strict=True)))

    def times(self) -> dict[str, float]:
        """In seconds per call."""
        totals = {"latency": self.wall, "cpu_time": self.cpu, "own_time": self.own}
        return {name: nanoseconds / self.calls / 1e9 for name, nanoseconds in totals.items()}


class Timer:
    def __init__(self, name: str, returned: Any, synchronize: Callable[[], Any]) -> None:
        self._runner = LazyRunner()
        returned = self._runner.awaited(returned)
        is_pair = isinstance(returned, (tuple, list)) and len(returned) == 2 and all(map(callable, returned))
        if not (is_pair or callable(returned)):
            raise TypeError(
                f"{name} must return the callable to time, or (prepare, call), not {type(returned).__name__}"
            )
        self._prepare: Callable[[], Any] | None = returned[0] if is_pair else None
        self._call = returned[1] if is_pair else returned
        self._synchronize = synchronize
        self._is_lazy = False
        synchronize()

    @property
    def is_prepared(self) -> bool:
        return self._prepare is not None

    def once(self, observer: AbstractContextManager[Any] | None = None) -> tuple[Any, CallCost]:
        """Make one call, and return its output too. Note whether that is a coroutine or a generator."""
        outputs = []

        def call(*arguments: Any) -> None:
            with observer or nullcontext():
                value = self._call(*arguments)
                self._is_lazy |= is_lazy(value)
                outputs.append(self._runner.result(value) if self._is_lazy else value)

        cost = self._time_prepared(call) if self._prepare else self._time(call, 1)
        return outputs.pop(), cost

    def repeat(self, loops: int) -> CallCost:
        call = self._call_to_its_end if self._is_lazy else self._call
        if not self._prepare:
            return self._time(call, loops)
        total = CallCost()
        for _ in range(loops):
            total = total.plus(self._time_prepared(call))
        return total

    def observe(self, observer: AbstractContextManager[Any], is_first: bool = False, loops: int = 1) -> None:
        """Untimed calls inside `observer`. It is left while each call's input is prepared."""
        call = self._call_to_its_end if self._is_lazy or is_first else self._call
        blocks, repeats = (loops, range(1)) if self._prepare else (1, range(loops))
        for _ in range(blocks):
            arguments = (self._runner.awaited(self._prepare()),) if self._prepare else ()
            self._synchronize()
            with observer:
                for _ in repeats:
                    call(*arguments)
            self._synchronize()
            del arguments

    def _call_to_its_end(self, *arguments: Any) -> None:
        self._runner.exhaust(self._call(*arguments))

    def _time_prepared(self, call: Callable[[Any], Any]) -> CallCost:
        """Only one input exists at a time, and it is freed after the clock has stopped."""
        assert self._prepare
        prepared = self._runner.awaited(self._prepare())
        self._synchronize()
        return self._time(partial(call, prepared), 1)

    def _time(self, call: Callable[[], Any], loops: int) -> CallCost:
        repeats, synchronize, clock = range(loops), self._synchronize, time.perf_counter_ns
        faults, waited, cpu = page_faults(), waited_for_core(), time.process_time_ns()
        start = clock()
        for _ in repeats:
            call()
        synchronize()
        wall = clock() - start
        cpu = time.process_time_ns() - cpu
        waited = waited_for_core() - waited
        # Waiting for the case's own threads is the case's cost, and shows in its CPU time.
        return CallCost(loops, wall, cpu, max(wall - waited, min(wall, cpu)), page_faults() - faults)

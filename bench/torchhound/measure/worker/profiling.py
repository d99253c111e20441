"""Profiles the case of this process, a step at a time, as the driver requests."""

import contextlib
import importlib
import os
import sys
import time
from collections.abc import Callable
from typing import Any

from . import Message
from .device import Device
from .stacks import CallHook, Sampler, Stacks
from .timing import Timer
from .torch_events import Marks, add_calls, marked_calls, read_events

_CALIBRATION_CALLS, _CALIBRATIONS = 100, 3
_LONGEST_WARM_UP_SECONDS = 0.05


def turn_off(stage: str) -> None:
    """Turn off one stage of `torch.compile` and those after it, as torch's compiler bisector does."""
    torch, dynamo = sys.modules["torch"], importlib.import_module("torch._dynamo")
    if stage == "Dynamo":
        dynamo.config.disable = True
        return
    backend = dynamo.lookup_backend("aot_eager" if stage == "Inductor" else "eager")
    wrappers = [torch._TorchCompileInductorWrapper]
    if stage == "AOTAutograd":  # a case may have chosen another backend that uses it
        wrappers.append(torch._TorchCompileWrapper)
    for wrapper in wrappers:
        wrapper.__call__ = lambda _, graph, inputs, **__: backend(graph, inputs)


class Profiler:
    """Each public method is a request that the driver can make."""

    def __init__(self, set_up: Callable[[], Timer], device: Device) -> None:
        self._set_up, self._device = set_up, device
        self._timer: Timer
        self._stacks = Stacks()
        self._turns: list[Message] = []
        self._overheads: list[tuple[float, float, float]] = []
        self._torch: Any = None
        """Set if its profiler records the stacks."""
        self._is_sampled = False

    def warm_up(self, without: str = "") -> Message:
        if without:
            turn_off(without)
        self._timer = self._set_up()
        self._timer.once()
        self._timer.once()
        if torch := sys.modules.get("torch"):
            with contextlib.suppress(AttributeError, TypeError):  # the profiler of an old release has less
                self._record_with_torch(torch, _timer_of(_nothing), Stacks(), 1)
                self._torch = torch
        return self.time(1)

    def time(self, loops: int) -> Message:
        """A turn with no profiler. `elapsed` includes preparing the inputs."""
        start = time.monotonic()
        seconds = self._timer.repeat(loops).times()["own_time"]
        return {"seconds": seconds, "elapsed": (time.monotonic() - start) / loops}

    def turn(self, loops: int, recorded: bool) -> Message:
        """Time some calls. If `recorded`, make as many again under the profiler."""
        timed = self.time(loops)
        if recorded:
            self._record(self._timer, self._stacks, loops, timed["elapsed"] < _LONGEST_WARM_UP_SECONDS)
        self._turns.append({"calls": loops, "seconds": timed["seconds"], "costs": self._stacks.take_costs()})
        if recorded and len(self._overheads) < _CALIBRATIONS:
            self._overheads.append(self._overhead())
        return timed

    def first_calls(self, calls: int) -> Message:
        """Replaces `warm_up` and the turns, for a time that each process spends only once."""
        timer = self._set_up()
        self._is_sampled = "torch" in sys.modules
        start = time.monotonic()
        for _ in range(calls):
            timer.observe(
                Sampler(self._stacks) if self._is_sampled else CallHook(self._stacks), is_first=True
            )
        self._turns.append(
            {"calls": 1, "seconds": time.monotonic() - start, "costs": self._stacks.take_costs()}
        )
        if not self._is_sampled:
            self._overheads = [self._overhead() for _ in range(_CALIBRATIONS)]
        return {"done": True}

    def result(self) -> Message:
        nodes = self._stacks.nodes[1:]
        converter = sys.modules.get("torch._dynamo.convert_frame")
        return {
            "nodes": [(node.parent.number if node.parent else 0, *node.frame) for node in nodes],
            "turns": self._turns,
            "overheads": self._overheads,
            "sampled": self._is_sampled,
            "compiled": bool(getattr(converter, "FRAME_COMPILE_COUNTER", None)),
            "import_paths": [str(path) or os.getcwd() for path in sys.modules["sys"].path],  # noqa: PTH109
        }

    def operators(self, trace: str, of_set_up: bool) -> Message:
        """Each operator's count and allocations in one call, or in the set-up and the first two calls."""
        if not (torch := sys.modules.get("torch")):
            return {}
        profile = self._torch_profile(torch, profile_memory=True)
        if of_set_up:
            with profile:
                timer = self._set_up()
                timer.once()
                timer.once()
        else:
            self._timer.observe(profile)
        profile.export_chrome_trace(trace)
        usage = "device_memory_usage" if self._device.cuda else "cpu_memory_usage"
        events = (
            each
            for each in profile.key_averages()
            if each.device_type.name == "CPU" and each.key != "[memory]"
        )
        costs = {each.key: {"count": each.count, "bytes": max(getattr(each, usage), 0)} for each in events}
        return {"operators": costs}

    def _record(self, timer: Timer, stacks: Stacks, loops: int, warm_up: bool = True) -> None:
        if self._torch:
            self._record_with_torch(self._torch, timer, stacks, loops, warm_up)
            return
        for _ in range(loops):
            timer.observe(CallHook(stacks))

    def _record_with_torch(
        self, torch: Any, timer: Timer, stacks: Stacks, loops: int, warm_up: bool = False
    ) -> None:
        with self._torch_profile(torch, with_stack=True) as profile:
            if warm_up:  # the profiler is slow to record a function for the first time
                timer.repeat(1)
            for _ in range(loops):
                timer.observe(Marks())
        events, code = read_events(profile.kineto_results), torch.nn.Module.__call__.__code__
        if not (calls := marked_calls(events)):
            raise TypeError("torch's profiler lists no Python functions")
        add_calls(stacks, events, calls, (code.co_filename, code.co_firstlineno, code.co_name))

    def _torch_profile(self, torch: Any, **options: bool) -> Any:
        """Not `torch.profiler`, which takes seconds to import Dynamo."""
        device = {"use_device": "cuda"} if self._device.cuda else {}
        return torch.autograd.profiler.profile(use_kineto=True, **options, **device)

    def _overhead(self) -> tuple[float, float, float]:
        """The seconds that recording one call adds: to its caller, to itself, and for a C function.

        The real cost of a call is moved from the caller to the function, so that a new function has it all.
        """
        stacks, plain = Stacks(), _timer_of(_calibrate).repeat(1).own
        self._record(_timer_of(_calibrate), stacks, 1, warm_up=bool(self._torch))
        spent = {node.frame[2]: node.nanoseconds for node in stacks.nodes}
        caller, callee, builtin = (
            spent.get(each.__name__, 0) / _CALIBRATION_CALLS / 1e9
            for each in (_call_nothing, _nothing, _call_builtin)
        )
        real = plain / _CALIBRATION_CALLS / 2e9
        return caller, max(callee - real, 0), max(builtin - real, 0)


def _timer_of(call: Callable[[], None]) -> Timer:
    return Timer("", call, lambda: None)


def _calibrate() -> None:
    _call_nothing()
    _call_builtin()


def _call_nothing() -> None:
    for _ in range(_CALIBRATION_CALLS):
        _nothing()


def _call_builtin() -> None:
    for number in range(_CALIBRATION_CALLS):
        abs(number)


def _nothing() -> None:
    pass

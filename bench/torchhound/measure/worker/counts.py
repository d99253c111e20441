"""The things that one call does an exact number of times."""

import contextlib
import cProfile
import gc
import os
import sys
from collections.abc import Iterator
from typing import Any

from .timing import Timer

_OUR_FOLDER = os.path.dirname(__file__)  # noqa: PTH120 (pathlib would use what a case has patched)
_LABEL = "torchhound: the call"
_LAUNCHES = ("LaunchKernel", "LaunchCooperativeKernel", "GraphLaunch")


def count(timer: Timer, framework: Any, on_cuda: bool) -> dict[str, int]:
    """Each count is taken on two calls, and left out unless they agree."""
    gc.disable()  # a collection may call the finalizers of objects that the call has nothing to do with
    counts = _repeated(_python_calls(timer), _python_calls(timer))
    if getattr(framework, "__name__", None) == "torch":
        with contextlib.suppress(AttributeError, TypeError):  # the profiler of an old release has less
            counts |= _repeated(_operators(timer, framework, on_cuda), _operators(timer, framework, on_cuda))
    return counts | _compilations()


def _repeated(first: dict[str, int], second: dict[str, int]) -> dict[str, int]:
    return {name: value for name, value in first.items() if second[name] == value}


def _python_calls(timer: Timer) -> dict[str, int]:
    """cProfile is written in C, so Dynamo does not try to compile it, as it would a hook in Python."""
    profile: Any = cProfile.Profile(builtins=False)
    timer.observe(profile)
    ours = (_OUR_FOLDER, cProfile.__file__)
    calls = (each.callcount for each in profile.getstats() if not each.code.co_filename.startswith(ours))
    return {"python_calls": sum(calls)}


def _operators(timer: Timer, torch: Any, on_cuda: bool) -> dict[str, int]:
    """From the profiler, which unlike a dispatch mode does not change the kernels that torch picks."""
    profiler = torch.autograd.profiler
    profile = profiler.profile(profile_memory=True, use_kineto=True, use_device="cuda" if on_cuda else None)

    @contextlib.contextmanager
    def recording() -> Iterator[None]:
        with profile, profiler.record_function(_LABEL):
            yield

    timer.observe(recording())
    events = profile.kineto_results.events()
    call = next(each for each in events if each.name() == _LABEL and each.device_type().name == "CPU")
    # The profiler waits for the device too, but outside the label.
    events = [each for each in events if 0 <= each.start_ns() - call.start_ns() <= call.duration_ns()]
    names = [each.name() for each in events]
    counts = {
        "aten_operators": sum(name.startswith("aten::") for name in names),
        "allocated_bytes": sum(max(each.nbytes(), 0) for each in events if each.name() == "[memory]"),
    }
    if on_cuda:
        of_cuda = [name for name in names if name.startswith("cu") and "::" not in name]
        counts["kernel_launches"] = sum(any(each in name for each in _LAUNCHES) for name in of_cuda)
        counts["device_synchronizations"] = sum(name.endswith("Synchronize") for name in of_cuda)
    return counts


def _compilations() -> dict[str, int]:
    """Totals since the set-up, if the case has used `torch.compile`."""
    by_frame = getattr(sys.modules.get("torch._dynamo.convert_frame"), "FRAME_COMPILE_COUNTER", None)
    if not by_frame:
        return {}
    return {
        "graph_breaks": sum(sys.modules["torch._dynamo.utils"].counters["graph_break"].values()),
        "recompilations": sum(by_frame.values()) - len(by_frame),
    }

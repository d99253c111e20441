"""Turns the events of torch's profiler into stacks of Python functions and operators."""

import bisect
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from .stacks import CLOCKS, Frame, Node, Stacks

_FUNCTION = re.compile(r"(.+)\((\d+)\): (.+)")
_CLOCKS = {f"<built-in function {name}>" for name in CLOCKS}
_BACKWARD = "autograd::engine::evaluate_function: "
# Calls of CUDA's runtime or driver, and the profiler's notes on them.
_OF_CUDA = re.compile(r"(cu|cuda|hip)[A-Z]\w+|Command Buffer Full|Activity Buffer Request")
_WAIT = re.compile(r"Synchronize|Memcpy|Buffer Full|Buffer Request")


class Event(NamedTuple):
    name: str
    start: int
    end: int
    thread: int = 0
    on_device: bool = False
    is_label: bool = False
    """From `record_function`. A label begins in one function and ends in another, so it fits in no stack."""
    id: int = 0
    linked_id: int = 0
    """For work on the device: the operator that launched it. Its own `id` is that of the call of CUDA."""


class Marks:
    """Does nothing, but its two methods show in the events, on either side of the call."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        pass


def read_events(results: Any) -> list[Event]:
    return [
        Event(
            each.name(),
            each.start_ns(),
            each.start_ns() + each.duration_ns(),
            each.start_thread_id(),
            each.device_type().name != "CPU",
            each.is_user_annotation(),
            each.correlation_id(),
            each.linked_correlation_id(),
        )
        for each in results.events()
    ]


def marked_calls(events: Sequence[Event]) -> list[Event]:
    """The spans between the methods of `Marks`."""
    enters, exits = (
        sorted((each for each in events if each.name.endswith(ending)), key=lambda each: each.start)
        for ending in map(_name_ending, (Marks.__enter__, Marks.__exit__))
    )
    return [Event("", one.end, other.start, one.thread) for one, other in zip(enters, exits, strict=True)]


def add_calls(stacks: Stacks, events: Sequence[Event], calls: Sequence[Event], module_call: Frame) -> None:
    """Add the events of these calls, so that each nanosecond counts once.

    An operator's time is taken out of its caller's. A kernel's time goes to the operator that launched it,
    and the host's wait for the device goes nowhere. `module_call` is the function that calls an `nn.Module`.
    """
    # On CUDA, autograd runs on threads of its own while the calling thread waits.
    threads = {each.thread for each in events if each.name.startswith(_BACKWARD)} | {calls[0].thread}
    on_host = [each for each in events if not each.on_device and each.thread in threads]
    on_host.sort(key=lambda each: (each.start, -each.end))
    starts = [each.start for each in on_host]
    operators: dict[int, Node] = {}
    launches: dict[int, Node] = {}
    for call in calls:
        inside = on_host[bisect.bisect_left(starts, call.start) : bisect.bisect_left(starts, call.end)]
        for event, node in _add_call(stacks, inside, call, module_call):
            (launches if _OF_CUDA.fullmatch(event.name) else operators)[event.id] = node
    operators.pop(0, None)  # the id of every Python function
    for event in events:
        launcher = operators.get(event.linked_id) or launches.get(event.id) if event.on_device else None
        if launcher and not (event.is_label or event.name.endswith(" Sync")):
            if launcher.frame[0] or launcher is stacks.root:  # launched from Python, as Triton's kernels are
                launcher = stacks.child(launcher, ("", 0, event.name))
                launcher.calls += 1
            launcher.nanoseconds += event.end - event.start


def _add_call(
    stacks: Stacks, events: Sequence[Event], call: Event, module_call: Frame
) -> Iterator[tuple[Event, Node]]:
    """Yields each event with the node that it belongs to."""
    stacks.root.nanoseconds += call.end - call.start
    open_spans = [(call.end, stacks.root)]
    for event in events:
        while open_spans[-1][0] <= event.start:
            open_spans.pop()
        limit, node = open_spans[-1]
        end = min(event.end, limit)
        if event.name.startswith("<built-in"):
            node.builtin_calls += event.name not in _CLOCKS
        elif _OF_CUDA.fullmatch(event.name):
            if _WAIT.search(event.name):
                node.nanoseconds -= end - event.start
                open_spans.append((end, node))
        elif not event.is_label:
            node.nanoseconds -= end - event.start
            is_same = node.frame == (frame := _frame(event.name, module_call))
            node = node if is_same else stacks.child(node, frame)
            node.nanoseconds += end - event.start
            node.calls += bool(frame[0]) or not is_same  # an operator may call another of its overloads
            open_spans.append((end, node))
        yield event, node


def _frame(name: str, module_call: Frame) -> Frame:
    if name.startswith("nn.Module: "):
        return module_call
    if function := _FUNCTION.fullmatch(name):
        return function[1], int(function[2]), function[3]
    return "", 0, name.removeprefix(_BACKWARD)


def _name_ending(method: Any) -> str:
    code = method.__code__
    return f"{code.co_filename.rpartition('/')[2]}({code.co_firstlineno}): {code.co_name}"

"""Records the time that each stack of Python functions takes, with a hook on calls or by sampling."""

import _thread
import sys
import time
from types import CodeType, FrameType
from typing import Any

Frame = tuple[str, int, str]
"""A function's file, a line inside it, and its name. An operator has no file."""

# A loop that watches a clock takes no longer under a profiler, so nothing is subtracted for these calls.
CLOCKS = [
    name + unit
    for name in ("perf_counter", "monotonic", "time", "process_time", "thread_time")
    for unit in ("", "_ns")
]

_MOST_NODES, _DEEPEST = 50_000, 400
_SAMPLE_SECONDS = 0.001


class Node:
    """One stack. Its time leaves out that of its children."""

    __slots__ = ("builtin_calls", "calls", "children", "depth", "key", "nanoseconds", "number", "parent")

    def __init__(self, key: CodeType | Frame | None, parent: "Node | None", number: int) -> None:
        self.key, self.parent, self.number = key, parent, number
        self.depth: int = parent.depth + 1 if parent else 0
        self.children: dict[int | Frame, Node] = {}
        self.nanoseconds = self.calls = self.builtin_calls = 0

    @property
    def frame(self) -> Frame:
        if isinstance(self.key, CodeType):
            return self.key.co_filename, self.key.co_firstlineno, self.key.co_name
        return self.key or ("", 0, "")


class Stacks:
    """A tree of stacks. A parent comes before its children in `nodes`."""

    def __init__(self) -> None:
        self.root = Node(None, None, 0)
        self.nodes = [self.root]

    def child(self, parent: Node, key: CodeType | Frame) -> Node:
        name = id(key) if isinstance(key, CodeType) else key  # code objects from two files can be equal
        if node := parent.children.get(name):
            return node
        if key is parent.key:  # a function that calls itself
            node = parent
        elif parent is not self.root and (len(self.nodes) > _MOST_NODES or parent.depth > _DEEPEST):
            node = self.child(self.root, key)  # it loses its callers, and keeps its time
        else:
            node = Node(key, parent, len(self.nodes))
            self.nodes.append(node)
        parent.children[name] = node
        return node

    def take_costs(self) -> list[tuple[int, int, int, int]]:
        """Each node's number, nanoseconds, calls, and calls of C functions, since this was last called."""
        used = [node for node in self.nodes if node.nanoseconds or node.calls]
        costs = [(node.number, node.nanoseconds, node.calls, node.builtin_calls) for node in used]
        for node in used:
            node.nanoseconds = node.calls = node.builtin_calls = 0
        return costs


class CallHook:
    """Times every call of a Python function on this thread. A C function's time stays with its caller."""

    def __init__(self, stacks: Stacks) -> None:
        self._stacks = stacks

    def __enter__(self) -> None:
        clocks = {id(getattr(time, name)) for name in CLOCKS}
        clock, child, root = time.perf_counter_ns, self._stacks.child, self._stacks.root
        node, callers, last = root, [root], 0  # the first event is the return from this method

        def hook(frame: FrameType, event: str, value: Any) -> None:
            nonlocal node, last
            now = clock()
            if id(value) in clocks and event != "return":
                return
            if last:
                node.nanoseconds += now - last
            if event == "call":
                callers.append(node)
                node = child(node, frame.f_code)
                node.calls += 1
            elif event == "return":
                node = callers.pop() if callers else root
            elif event == "c_call":
                node.builtin_calls += 1
            last = clock()

        sys.setprofile(hook)

    def __exit__(self, *_: object) -> None:
        sys.setprofile(None)


class Sampler:
    """Looks at this thread's stack from another thread. It suits a call that takes seconds.

    A hook would slow such a call several times over, and Dynamo would try to compile the hook.
    """

    def __init__(self, stacks: Stacks) -> None:
        self._stacks = stacks
        self._running, self._stopping = _thread.allocate_lock(), _thread.allocate_lock()
        self._interval = sys.getswitchinterval()

    def __enter__(self) -> None:
        sys.setswitchinterval(_SAMPLE_SECONDS)
        self._running.acquire()
        self._stopping.acquire()
        _thread.start_new_thread(self._sample, (_thread.get_ident(), sys._getframe(1)))

    def __exit__(self, *_: object) -> None:
        self._stopping.release()
        with self._running:
            sys.setswitchinterval(self._interval)

    def _sample(self, thread: int, outside: FrameType) -> None:
        last = time.perf_counter_ns()
        try:
            while not self._stopping.acquire(timeout=_SAMPLE_SECONDS):
                frame: FrameType | None = sys._current_frames()[thread]
                now, codes, node = time.perf_counter_ns(), [], self._stacks.root
                while frame and frame is not outside:
                    codes.append(frame.f_code)
                    frame = frame.f_back
                for code in reversed(codes):
                    node = self._stacks.child(node, code)
                node.nanoseconds += now - last
                last = time.perf_counter_ns()
        finally:
            self._stopping.release()
            self._running.release()

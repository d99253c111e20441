"""The process that runs cases. It is a script, started by the build's own Python, from 3.10 on.

It imports only the standard library and the framework under test, and answers the driver one JSON line at a
time. Where that is safe it imports once and forks for each case, so that a case has a process of its own for
the price of a fork. Siblings run different cases, and so never count as two observations of one.

Above it all waits a guard, which runs none of the build's code, and ends every process below it when the
worker or the driver ends.
"""

from __future__ import annotations

import sys

if __name__ == "__main__" and not getattr(sys.flags, "safe_path", False):
    del sys.path[0]  # this folder's modules must not hide the build's

import array
import contextlib
import ctypes
import faulthandler
import gc
import importlib
import importlib.util
import inspect
import json
import os
import random
import resource
import signal
import socket
import time
import traceback
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

PREFIX = "bench_"
SEED = 0
OPTIONS = ("items", "floor", "tolerance", "timeout")
MOST_VALUES = 1 << 20  # compared per case; beyond that, tensors are sampled evenly
CHUNK = 1 << 12  # values converted at a time, so that comparing does not raise the peak

LIBC = ctypes.CDLL(None)
M_MMAP_THRESHOLD = -3
PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER = 1, 36

Message = dict[str, Any]


class DeviceMissingError(Exception):
    pass


def libc(function: str, *arguments: int) -> None:
    if hasattr(LIBC, function):
        getattr(LIBC, function)(*arguments)


def memory() -> tuple[int, int]:
    """Bytes resident now, and at the peak. Mapped files are left out: the page cache decides their share."""
    with contextlib.suppress(OSError, KeyError):
        lines = (line.split() for line in Path("/proc/self/status").read_text().splitlines())
        status = {words[0]: int(words[1]) * 1024 for words in lines if words[-1] == "kB"}
        return status["VmRSS:"] - status["RssFile:"], status["VmHWM:"] - status["RssFile:"]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return peak, peak


def memory_in_use() -> int:
    gc.collect()
    libc("malloc_trim", 0)
    return memory()[0]


def threads() -> list[int]:
    tasks = Path("/proc/self/task")
    return [int(task.name) for task in tasks.iterdir()] if tasks.is_dir() else []


def children() -> set[int]:
    found = set()
    for status in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError, IndexError):
            if int((status / "stat").read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                found.add(int(status.name))
    return found


def end_children(spared: set[int]) -> None:
    """A subreaper inherits the children of each process that it kills, even those in a new session."""
    while doomed := children() - spared:
        for child in doomed:
            os.kill(child, signal.SIGKILL)
        for child in doomed:
            os.waitpid(child, 0)


def tensors(value: Any) -> Iterator[Any]:
    if isinstance(value, (list, tuple, dict)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from tensors(item)
    elif all(hasattr(value, name) for name in ("shape", "dtype", "reshape", "tolist")):
        yield value


def write_output(value: Any, file: BinaryIO) -> list[Message]:
    """Write the values of every tensor in `value` as doubles, and return their descriptions."""
    found = list(tensors(value))
    described = []
    for tensor in found:
        flat = (tensor.detach() if hasattr(tensor, "detach") else tensor).reshape(-1)
        flat = flat[:: flat.shape[0] * len(found) // MOST_VALUES + 1]
        dtype, start = str(tensor.dtype).rpartition(".")[2], file.tell()
        for offset in range(0, flat.shape[0], CHUNK):
            values = flat[offset : offset + CHUNK].tolist()
            if "complex" in dtype:
                values = [part for number in values for part in (number.real, number.imag)]
            array.array("d", values).tofile(file)
        described.append({"dtype": dtype, "shape": list(tensor.shape), "count": (file.tell() - start) // 8})
    return described


class Suite:
    """The suite file, loaded with all that its cases share."""

    def __init__(self, config: Message) -> None:
        path = Path(config["suite"])
        sys.path.append(str(path.parent))  # last, so that a checkout beside the suite never hides the build
        module = sys.modules["torchhound_suite"] = types.ModuleType("torchhound_suite")
        module.__file__ = str(path)
        exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
        self.cases = {
            name.removeprefix(PREFIX): function
            for name, function in vars(module).items()
            if name.startswith(PREFIX) and callable(function)
        }
        self.framework: Any = None
        if any("torch" in inspect.signature(function).parameters for function in self.cases.values()):
            has_torch = importlib.util.find_spec("torch") is not None
            self.framework = importlib.import_module("torch" if has_torch else config["module"])
        self.imported_memory = memory_in_use()
        for name in config["cases"] or self.cases:
            self._preload(self.cases.get(name))

    def describe(self) -> list[Message]:
        return [
            {"name": name, **{key: getattr(function, key) for key in OPTIONS if hasattr(function, key)}}
            for name, function in self.cases.items()
        ]

    def _preload(self, function: Any) -> None:
        """Import what a case would import for itself: only once, and in time for seeding."""
        named = getattr(getattr(function, "__code__", None), "co_names", ())
        seeded = {"numpy", "torch"} & {name.partition(".")[0] for name in named}
        asked = getattr(function, "preload", ())
        for module in (*([asked] if isinstance(asked, str) else asked), *sorted(seeded)):
            with contextlib.suppress(Exception):  # the case will meet the error, and be blamed alone
                importlib.import_module(module)


class Run:
    """One case in this process. Each public method is a request that the driver can make."""

    def __init__(self, suite: Suite, name: str, config: Message) -> None:
        self.suite, self.name, self.config = suite, name, config
        self.framework: Any = suite.framework or sys.modules.get("torch")
        self.call: Callable[[], Any]
        self.cuda: Any = None
        self.calls = self.faults = self.memory_before = self.memory_peak = 0

    def set_up(self, cores: list[int], output: str) -> Message:
        if self.name not in self.suite.cases:
            raise NotImplementedError("the suite does not define it for this build")
        for thread in threads() if cores else ():
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(thread, cores)
        self._open_device()
        with self._watching_memory():
            self._seed()
            self.call = self._prepare(self.suite.cases[self.name])
            described = self._compared(self.call(), output)
            self.call()
            self._synchronize()
        return {"tensors": described}

    def turn(self, loops: int) -> Message:
        call, repeats = self.call, range(loops)
        faults, cpu_start = self._faults(), time.process_time_ns()
        start = time.perf_counter_ns()
        for _ in repeats:
            call()
        self._synchronize()
        wall = time.perf_counter_ns() - start
        cpu = time.process_time_ns() - cpu_start
        self.calls += loops
        self.faults += self._faults() - faults
        return {"latency": wall / loops / 1e9, "cpu_time": cpu / loops / 1e9}

    def finish(self) -> Message:
        grown = max(self.memory_peak, memory_in_use()) - self.memory_before  # the latter shows a leak
        totals = {
            "host_memory": self.suite.imported_memory + grown,
            "page_faults": self.faults / max(self.calls, 1),
        }
        return totals | ({"device_memory": self.cuda.max_memory_allocated()} if self.cuda else {})

    def profile(self, calls: int, trace: str) -> Message:
        """Each operator's own time, count and allocations: for one call, or with none for the set-up."""
        if not hasattr(self.framework, "profiler"):
            raise NotImplementedError("the build has no profiler")
        with self.framework.profiler.profile(profile_memory=True) as profile:
            self.turn(calls) if calls else self.set_up([], os.devnull)
        calls = calls or 1
        profile.export_chrome_trace(trace)
        device = "device" if self.cuda else "cpu"
        operators = {
            event.key: {
                "seconds": (event.self_cpu_time_total + event.self_device_time_total) / calls / 1e6,
                "count": event.count / calls,
                "bytes": max(getattr(event, f"{device}_memory_usage"), 0) / calls,
            }
            for event in profile.key_averages()
        }
        return {"operators": operators}

    def _open_device(self) -> None:
        device = self.config["device"]
        if device.startswith("cuda") and self.framework is not None:
            cuda, index = getattr(self.framework, "cuda", None), int(device.partition(":")[2] or 0)
            if cuda is None or not cuda.is_available() or index >= cuda.device_count():
                raise DeviceMissingError(f"{self.framework.__name__} finds no device {device}")
            cuda.set_device(index)
            cuda.synchronize()
            self.cuda = cuda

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
        self._synchronize()
        if getattr(self.suite.cases[self.name], "compare_output", True):
            # A sparse tensor or a full disk is no failure of the case.
            with contextlib.suppress(Exception), Path(path).open("wb") as file:
                return write_output(value, file)
        return None

    def _synchronize(self) -> None:
        if self.cuda:
            self.cuda.synchronize()

    @staticmethod
    def _faults() -> int:
        usage = resource.getrusage(resource.RUSAGE_SELF)
        return usage.ru_minflt + usage.ru_majflt


class Channel:
    def __init__(self, descriptor: int) -> None:
        os.set_inheritable(descriptor, False)
        self._socket = socket.socket(fileno=descriptor)
        self._lines = self._socket.makefile("rb")
        self._speaker = os.getpid()

    def fork(self) -> int:
        """Fork a process that may answer the driver too."""
        child = os.fork()
        self._speaker = os.getpid()
        return child

    def __iter__(self) -> Iterator[Message]:
        return map(json.loads, self._lines)

    def send(self, message: Message) -> None:
        if os.getpid() != self._speaker:  # the suite forked, and its copy has returned or raised
            os._exit(0)
        self._socket.sendall(json.dumps(message, default=repr).encode() + b"\n")


def failure(error: BaseException) -> Message:
    traceback.print_exception(error)
    if isinstance(error, DeviceMissingError):
        return {"fault": str(error)}
    detail = f"{type(error).__name__}: {error}"[:500].encode(errors="replace").decode()
    if isinstance(error, NotImplementedError):
        return {"failed": "unsupported", "detail": detail}
    starved = isinstance(error, MemoryError) or "out of memory" in detail or "allocate memory" in detail
    frames = [
        (frame.filename, frame.lineno, frame.name) for frame in traceback.extract_tb(error.__traceback__)
    ]
    return {"failed": "out_of_memory" if starved else "error", "detail": detail, "frames": frames[::-1][:10]}


def serve_case(run: Run, channel: Channel) -> None:
    """Answer requests until the case finishes or fails, and then end the process."""
    try:
        channel.send({"pid": os.getpid()})
        for request in channel:
            method = request.pop("do")
            channel.send(getattr(run, method)(**request))
            if method == "finish":
                break
    except BaseException as error:
        channel.send(failure(error))
    finally:
        os._exit(0)


def guard(channel: Channel) -> None:
    """Fork, and return only in the child. The parent clears up after it, or on SIGTERM."""
    awaited = {signal.SIGTERM, signal.SIGCHLD}
    signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    libc("prctl", PR_SET_PDEATHSIG, signal.SIGTERM)
    libc("prctl", PR_SET_CHILD_SUBREAPER, 1)
    worker = channel.fork()
    if worker == 0:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, awaited)
        return
    try:
        while signal.sigwait(awaited) == signal.SIGCHLD:
            ended, status = os.waitpid(worker, os.WNOHANG)
            if ended:
                channel.send({"died": os.waitstatus_to_exitcode(status)})
                break
    finally:
        end_children(set())
        os._exit(0)


def main(config: Message) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.enable(all_threads=False)
    channel = Channel(config["channel"])
    guard(channel)
    libc("prctl", PR_SET_CHILD_SUBREAPER, 1)
    try:
        suite = Suite(config)
    except BaseException as error:
        message = failure(error)
        channel.send(message | {"failed": "error"} if message.get("failed") == "unsupported" else message)
        return
    memory_in_use()
    gc.freeze()
    # A thread pool or a CUDA context would not survive a fork, and a SIGCHLD handler could reap our child.
    forks = len(threads()) == 1 and signal.getsignal(signal.SIGCHLD) == signal.SIG_DFL
    channel.send({"cases": suite.describe(), "forks": forks})
    for request in channel:
        if "case" not in request:
            continue  # meant for a child that has died
        helpers = children()  # what the import started, the cases may need
        child = channel.fork() if forks else 0
        if child == 0:
            if forks:
                os.setpgid(0, 0)
            serve_case(Run(suite, request["case"], config), channel)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        end_children(helpers)
        channel.send({"ended": status})


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))

"""The guard, the worker below it, and their answers to the driver."""

import faulthandler
import gc
import json
import os
import resource
import signal
import socket
import traceback
from collections.abc import Iterator

from . import Message, SetUpError
from .run import Run
from .suite import Suite
from .system import (
    PR_SET_CHILD_SUBREAPER,
    PR_SET_PDEATHSIG,
    children,
    end_children,
    libc,
    memory_in_use,
    threads,
)

# From the allocators, from cuBLAS and cuDNN, and from a data loader whose worker the kernel has killed.
STARVED = ("out of memory", "allocate memory", "ALLOC_FAILED", "ALLOCATION_FAILED", "by signal: Killed")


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
    if isinstance(error, SetUpError):
        return {"fault": str(error)}
    detail = f"{type(error).__name__}: {error}"[:500].encode(errors="replace").decode()
    if isinstance(error, NotImplementedError):
        return {"failed": "unsupported", "detail": detail}
    starved = isinstance(error, MemoryError) or any(words in detail for words in STARVED)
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
    framework = getattr(suite.framework, "__name__", None)
    channel.send({"cases": suite.describe(), "framework": framework, "forks": forks})
    for request in channel:
        if "case" not in request:
            continue  # meant for a child that has died
        helpers = children()  # what the import started, the cases may need
        child = channel.fork() if forks else 0
        if child == 0:
            os.setpgid(0, 0)
            serve_case(Run(suite, request["case"], config), channel)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        end_children(helpers)
        channel.send({"ended": status})

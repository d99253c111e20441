"""The driver's end of one worker process."""

import json
import os
import re
import signal
import socket
import subprocess
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from torchhound.base.errors import TorchhoundError
from torchhound.base.programs import kill_group, last_lines
from torchhound.base.secrets import scrub
from torchhound.builds.environments import Environment
from torchhound.measure.scratch import Scratch
from torchhound.measure.variables import folder_variables, worker_variables
from torchhound.measure.worker.system import descendants
from torchhound.records.results import ArmStatus
from torchhound.records.settings import Measuring
from torchhound.suites.shipping import SuiteFiles

Message = dict[str, Any]

_WORKER = Path(__file__).with_name("worker") / "__main__.py"
_FRAME = re.compile(r'File "(.*)", line (\d+) in (\S+)')  # as faulthandler writes one
_TAIL_BYTES = 1 << 15
_DETAIL_CHARACTERS = 500
_POLL_SECONDS = 0.25
_MOST_LOG_BYTES = 1 << 24
_SIGNAL_NAMES = {each.value: each.name for each in signal.Signals}


class CaseFailedError(Exception):
    """A failure of the build or the case: a result, where a TorchhoundError is a fault."""

    def __init__(self, status: ArmStatus, detail: str) -> None:
        super().__init__(detail)
        self.status = status
        self.detail = detail


@dataclass(frozen=True)
class Workload:
    """What both arms run, and how."""

    suite: SuiteFiles
    device: str
    measuring: Measuring


@dataclass(frozen=True)
class Launch:
    """How one build's worker starts."""

    environment: Environment
    framework: str | None = None
    """The module that cases get as `torch`. By default torch, or where there is none the build's own."""
    compile_cache: Path | None = None
    """By default an empty one."""
    only_listing: bool = False
    """The framework is not imported, and no case can run."""


class Arm:
    """A worker for one build, started again whenever a case has used it up."""

    def __init__(
        self, launch: Launch, workload: Workload, cases: list[str], hash_seed: int, folder: Path
    ) -> None:
        self.folder = folder
        self.framework: str | None = None
        self.child: int | None = None
        """The case's process, which leads a group."""
        self._helpers: list[psutil.Process] = []
        self._log = folder / "log"
        self._environment = environment = launch.environment
        self._variables = worker_variables(environment, workload.measuring) | {
            "PYTHONHASHSEED": str(hash_seed)
        }
        self._variables |= folder_variables(folder, launch.compile_cache or folder)
        self._log.touch()
        self._scratch = Scratch(folder)
        self._suite = suite = workload.suite
        self._config = {
            "suite": str(suite.path),
            "source": str(suite.source),
            "copies": suite.copies and str(suite.copies),
            "device": workload.device,
            "module": environment.module,
            "framework": launch.framework,
            "python": str(environment.python),
            "cases": cases,
            "only_listing": launch.only_listing,
            "steady_allocator": workload.measuring.steady_allocator,
        }
        self._timeout = workload.measuring.timeout
        self._process: subprocess.Popen[bytes] | None = None
        self._greeting: Message | None = None
        self._import_failure: CaseFailedError | None = None

    def launch(self) -> None:
        """Start the worker without waiting for it, so that both arms import at once."""
        if self._process or self._import_failure:
            return
        self._suite.check_unchanged()
        self._scratch.empty()
        self._socket, theirs = socket.socketpair()
        self._socket.settimeout(_POLL_SECONDS)
        self._unread = b""
        with theirs, self._log.open("ab") as log:
            self._process = subprocess.Popen(
                [
                    self._environment.python,
                    "-u",
                    _WORKER,
                    json.dumps(self._config | {"channel": theirs.fileno()}),
                ],
                env=self._variables,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )

    def cases(self) -> list[Message]:
        """Wait until the suite is loaded, and return its cases' names and options."""
        if self._import_failure:
            raise self._import_failure
        self.launch()
        try:
            if not self._greeting:
                self._greeting = self._receive(self._timeout)
                self._scratch.keep()
        except CaseFailedError as failure:
            self._import_failure = CaseFailedError(failure.status, f"on import: {failure.detail}")
            self.close()
            raise self._import_failure from None
        self.framework = self._greeting["framework"]
        return list(self._greeting["cases"])

    @property
    def worker(self) -> int:
        """The id of the process that has loaded the suite."""
        assert self._greeting
        return int(self._greeting["pid"])

    def begin(self, case: str) -> None:
        """Give the case a process, which is left paused."""
        self.cases()
        self._scratch.reset()
        os.truncate(self._log, 0)
        self.child = self.ask(self._timeout, case=case)["pid"]
        self.find_helpers()

    def ask(self, timeout: float, **request: Any) -> Message:
        """This also ends a pause."""
        with suppress(ConnectionError):  # a dead worker is reported as such below
            self._socket.sendall(json.dumps(request).encode() + b"\n")
        self._resume()
        return self._receive(timeout)

    def find_helpers(self) -> None:
        """Pause, along with the processes that the imports started or that have left the case's group."""
        self._helpers = []
        for pid in descendants(self.worker):
            with suppress(ProcessLookupError, psutil.Error):
                if os.getpgid(pid) != self.child:
                    self._helpers.append(psutil.Process(pid))
        self.pause()

    def pause(self) -> None:
        """Stop every thread and process, or one that works on between calls would slow the other arm."""
        self._signal_child(signal.SIGSTOP)
        self._signal_helpers(signal.SIGSTOP)

    def end(self) -> None:
        """End the case's process and all that it started. The worker stays if it can fork again."""
        if self.child and self._greeting and self._greeting["forks"]:
            self._kill_child()
            with suppress(CaseFailedError):
                while "ended" not in self._read(self._timeout):
                    pass
        elif self.child:
            self.close()

    def close(self) -> None:
        self._kill_child()
        if self._process:
            self._process.terminate()  # its guard finds even the processes that have left the group
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(self._timeout)
            kill_group(self._process)
            self._socket.close()
        self._process = self._greeting = None
        self._helpers = []

    def _resume(self) -> None:
        self._signal_helpers(signal.SIGCONT)
        self._signal_child(signal.SIGCONT)

    def _signal_helpers(self, number: int) -> None:
        for helper in self._helpers:
            with suppress(psutil.Error):
                helper.send_signal(number)

    def _kill_child(self) -> None:
        self._signal_child(signal.SIGKILL)
        self.child = None

    def _signal_child(self, number: int) -> None:
        if self.child:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.child, number)

    def _receive(self, timeout: float) -> Message:
        message = self._read(timeout)
        if "fault" in message:
            raise TorchhoundError(f"Cannot measure: {scrub(message['fault'])}.")
        if "failed" in message:
            detail = scrub(message["detail"])[:_DETAIL_CHARACTERS]
            raise CaseFailedError(message["failed"], detail + _place(message.get("frames", ())))
        if "ended" in message:
            self._kill_child()
            raise self._crash(message["ended"])
        return message

    def _read(self, timeout: float) -> Message:
        deadline = time.monotonic() + timeout
        while b"\n" not in self._unread:
            assert self._process
            if self._log.stat().st_size > _MOST_LOG_BYTES:
                os.truncate(self._log, 0)
            try:
                received = self._socket.recv(1 << 16)
            except TimeoutError:
                received = None
            except ConnectionError:
                received = b""
            self._unread += received or b""
            # If the guard was killed, the processes below it may hold the socket open.
            if not received and (status := self._process.poll()) is not None:
                self.close()
                raise self._crash(status)
            if not received and time.monotonic() > deadline:
                self.close()
                raise CaseFailedError("timeout", f"no answer in {timeout:.3g} s")
        line, _, self._unread = self._unread.partition(b"\n")
        message: Message = json.loads(line)
        if "died" in message:
            self.close()
            raise self._crash(message["died"])
        return message

    def _crash(self, status: int) -> CaseFailedError:
        killer = _SIGNAL_NAMES.get(-status, f"signal {-status}")
        how = f"was killed by {killer}" if status < 0 else f"exited with status {status}"
        with self._log.open("rb") as log:
            log.seek(max(self._log.stat().st_size - _TAIL_BYTES, 0))
            output, _, stack = (
                log.read(_TAIL_BYTES).decode(errors="replace").partition("Fatal Python error: ")
            )
        said = last_lines(output, lines=2)
        detail = f"the process {how}" + (f": {said}" if said else "") + _place(_FRAME.findall(stack))
        # SIGKILL is how the kernel ends a process that has run out of memory.
        return CaseFailedError("out_of_memory" if status == -signal.SIGKILL else "crash", detail)


def _place(frames: Iterable[Sequence[Any]]) -> str:
    """Where in the installed packages a failure arose, from frames with the innermost first."""
    for path, line, function in frames:
        if Path(path).parent != _WORKER.parent and (
            inside := re.search(r"(?:site|dist)-packages/(.+)", path)
        ):
            return f", in {function} ({inside[1]}:{line})"
    return ""

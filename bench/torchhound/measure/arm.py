"""Starts, pauses and stops one build's worker process, and sends requests to it."""

import json
import os
import re
import select
import signal
import socket
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import psutil

from torchhound.base.errors import TorchhoundError
from torchhound.base.programs import Process, last_lines, start, stop, tail_of
from torchhound.base.secrets import scrub
from torchhound.base.stopping import check_stop
from torchhound.builds.environments import Environment
from torchhound.measure.layout import Layout
from torchhound.measure.temp_folder import TempFolder
from torchhound.measure.variables import folder_variables, worker_variables
from torchhound.measure.worker.system import children, descendants, threads
from torchhound.records.results import ArmStatus
from torchhound.records.settings import Measuring
from torchhound.suites.shipping import SuiteFiles

Message = dict[str, Any]

_WORKER = Path(__file__).with_name("worker") / "__main__.py"
_FRAME = re.compile(r'File "(.*)", line (\d+) in (\S+)')  # as faulthandler writes one
_DETAIL_CHARACTERS = 500
_POLL_SECONDS, _MOMENT_SECONDS = 0.25, 0.01
_MOST_LOG_BYTES = 1 << 24
_SIGNAL_NAMES = {each.value: each.name for each in signal.Signals}


class CaseFailedError(Exception):
    """The build or the case failed. That is a result to record, whereas a TorchhoundError stops the job."""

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

    def with_threads(self, threads: int | None) -> "Workload":
        """For cases that set their threads. They need other workers: libraries read the number on import."""
        return replace(self, measuring=self.measuring.with_threads(threads))


@dataclass(frozen=True)
class Launch:
    """How one build's worker starts."""

    environment: Environment
    framework: str | None = None
    """The module that cases get as `torch`. The default is torch if it is installed, or else the build's."""
    compile_cache: Path | None = None
    """The folder for compiled code. The default is a new, empty one."""
    only_listing: bool = False
    """If true, the worker only lists the cases, and does not import the framework."""
    wrapper: tuple[str, ...] = ()
    """A command that Python runs under."""
    variables: Mapping[str, str] = field(default_factory=dict)
    layout: Layout = field(default_factory=Layout)
    job_folder: Path | None = None
    """A folder that all of this build's workers share, until the job ends."""


@dataclass(frozen=True)
class Imports:
    """What a worker's imports took."""

    cpu_seconds: float = 0
    resident: int = 0
    bytecode: int = 0
    """The bytes that were compiled."""
    forks: bool = False
    is_quiet: bool = False
    """They started no thread or process, and wrote nothing but bytecode."""


class Arm:
    """One build's worker. It is started again if it dies, or if it cannot fork and has run a case itself."""

    def __init__(
        self, launch: Launch, workload: Workload, cases: list[str] | None, hash_seed: int, folder: Path
    ) -> None:
        """`cases` are those whose modules are preloaded. None stands for all."""
        self.imports = Imports()
        self.folder = folder
        self.framework: str | None = None
        self.failed_modules: dict[str, str] = {}
        """The error of each module of an adapted suite that the build cannot import."""
        self._has_teardown = False
        self.worker_pid = 0
        self.case_pid: int | None = None
        """The case's process, which leads a process group. `_outside_group` has the worker's other ones."""
        self._outside_group: list[psutil.Process] = []
        self._log = folder / "log"
        environment = launch.layout.linked(launch.environment, folder.parent, folder.name)
        self._link = str(environment.folder), str(launch.environment.folder)
        self._command = [*launch.wrapper, str(environment.python), "-u", str(_WORKER)]
        self._variables = worker_variables(environment, workload.measuring, hash_seed)
        self._variables |= launch.layout.variables
        self._variables |= folder_variables(folder, launch.compile_cache or folder) | dict(launch.variables)
        self._variables |= environment.variables
        self._config_file = folder / "config.json"  # thousands of case names do not fit in an argument
        self._log.touch()
        self._config_file.touch()
        self._temp_folder = TempFolder(folder)
        self._suite = suite = workload.suite
        self._config: Message = {
            "suite": str(suite.path),
            "source": str(suite.source),
            "copies": suite.copies and str(suite.copies),
            "device": workload.device,
            "module": environment.module,
            "framework": launch.framework,
            "python": str(launch.environment.python),
            "layout_seed": launch.layout.seed,
            "cases": cases,
            "job_folder": str(launch.job_folder or folder),
            "only_listing": launch.only_listing,
            "steady_allocator": workload.measuring.steady_allocator,
        }
        self._timeout = workload.measuring.timeout
        self._process: Process | None = None
        self._loaded: Message | None = None
        self._import_failure: CaseFailedError | None = None

    def launch(self) -> None:
        """Start the worker without waiting for it, so that both arms import at once."""
        if self._process or self._import_failure:
            return
        self._suite.check_unchanged()
        self._temp_folder.empty()
        self.imports = Imports(is_quiet=True)
        self._socket, theirs = socket.socketpair()
        self._socket.settimeout(_POLL_SECONDS)
        self._unread = b""
        self._config_file.write_text(json.dumps(self._config | {"channel": theirs.fileno()}))
        with theirs, self._log.open("ab") as log:
            self._process = start(
                [*self._command, str(self._config_file), str(self._suite.path)],  # the suite is for `ps`
                env=self._variables,
                stdout=log,
                stderr=log,
                pass_fds=[theirs.fileno()],
                dies_with_parent=False,  # the supervisor must outlive this process to clean up
            )

    def cases(self) -> list[Message]:
        """Wait until the suite is loaded, and return its cases' names and options."""
        if self._import_failure:
            raise self._import_failure
        self.launch()
        try:
            if not self._loaded:
                self._loaded = self.receive(self._timeout)
                self._temp_folder.keep()
                self._note_imports(self._loaded)
        except CaseFailedError as failure:
            self._import_failure = CaseFailedError(failure.status, f"on import: {failure.detail}")
            self.imports = Imports()
            self.close()
            raise self._import_failure from None
        self.framework, self.worker_pid = self._loaded["framework"], self._loaded["pid"]
        self.failed_modules = self._loaded["failed_modules"]
        return list(self._loaded["cases"])

    def preload(self, cases: list[str]) -> None:
        """Start to import the modules that further cases need. `cases` waits for that."""
        if self._config["cases"] is None or not (new := sorted({*cases} - {*self._config["cases"]})):
            return
        self._config["cases"] = [*self._config["cases"], *new]
        if self._process:
            self.cases()
            self._loaded = None
            with suppress(ConnectionError):  # `cases` reports a dead worker as such
                self._socket.sendall(json.dumps({"preload": new}).encode() + b"\n")

    def move_to(self, cores: Collection[int]) -> None:
        """Parents go first, so that a process that starts meanwhile inherits the cores."""
        parents = [self._process.pid] if self._process else []
        for pid in parents:
            for thread in threads(pid):
                with suppress(ProcessLookupError):
                    os.sched_setaffinity(thread, cores)
            parents += children(pid)

    def begin(self, case: str, is_shared: bool = False) -> None:
        """Start a process for the case, and leave it paused. A shared one goes on to run other cases."""
        self.cases()
        self._temp_folder.reset()
        os.truncate(self._log, 0)
        started = self.ask(self._timeout, case=case, is_shared=is_shared)
        self.case_pid, self._has_teardown = started["pid"], started["has_teardown"]
        self.find_and_pause()

    def ask(self, timeout: float, **request: Any) -> Message:
        """Send a request, resume the paused processes, and wait for the reply."""
        self.send(**request)
        return self.receive(timeout)

    def send(self, **request: Any) -> None:
        with suppress(ConnectionError):  # `receive` reports a dead worker as such
            self._socket.sendall(json.dumps(request).encode() + b"\n")
        self._signal_all(signal.SIGCONT)

    def has_replied(self) -> bool:
        """Wait a moment for the reply to `send`, or for the worker's death."""
        assert self._process
        check_stop()
        self._trim_log()
        is_ready = b"\n" in self._unread or select.select([self._socket], [], [], _MOMENT_SECONDS)[0]
        return bool(is_ready) or self._process.poll() is not None

    def find_and_pause(self) -> None:
        """Pause the case, and also the processes that the imports started or that have left its group."""
        self._outside_group = []
        for pid in descendants(self.worker_pid):
            with suppress(ProcessLookupError, psutil.Error):
                if os.getpgid(pid) != self.case_pid:
                    self._outside_group.append(psutil.Process(pid))
        self.pause()

    def pause(self) -> None:
        """Stop every thread and process, so that none can slow the other arm by working between calls."""
        self._signal_all(signal.SIGSTOP)

    def tear_down(self, timeout: float) -> None:
        """Let a case that has a teardown run to its end. A test's checks of its result may fail here."""
        if self.case_pid and self._has_teardown:
            self._has_teardown = False
            self.ask(timeout, do="tear_down")

    def end(self) -> None:
        """End the case's process and all that it started. The worker stays if it can fork again."""
        with suppress(CaseFailedError):
            self.tear_down(self._timeout)
        if self.case_pid and self._loaded and self._loaded["forks"]:
            self._kill_case()
            with suppress(CaseFailedError):
                while "ended" not in self._read(self._timeout):
                    pass
        elif self.case_pid:
            self.close()

    def ask_to_close(self) -> None:
        """`close` is quicker afterwards, since the kernel has had time to free the worker's memory."""
        self._kill_case()
        if self._process:
            self._process.terminate()

    def close(self) -> None:
        self._kill_case()
        if self._process:
            stop(self._process, self._timeout)  # the supervisor ends every process, even outside the group
            self._socket.close()
        self._process = self._loaded = None
        self._outside_group = []

    def _note_imports(self, loaded: Message) -> None:
        is_quiet = loaded["forks"] and not (loaded["has_written"] or children(loaded["pid"]))
        self.imports = Imports(
            cpu_seconds=loaded["cpu_seconds"],
            resident=loaded["resident"],
            bytecode=self.imports.bytecode + loaded["bytecode"],
            forks=loaded["forks"],
            is_quiet=self.imports.is_quiet and is_quiet,
        )

    def _signal_all(self, number: int) -> None:
        for process in self._outside_group:
            with suppress(psutil.Error):
                process.send_signal(number)
        self._signal_case(number)  # last, so that a resumed case finds the others running

    def _kill_case(self) -> None:
        self._signal_case(signal.SIGKILL)
        self.case_pid = None

    def _signal_case(self, number: int) -> None:
        if self.case_pid:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.case_pid, number)

    def receive(self, timeout: float, since: float | None = None) -> Message:
        """The timeout runs from now, or from an earlier reading of the monotonic clock."""
        message = self._read(timeout, since)
        if "fault" in message:
            raise TorchhoundError(f"Cannot measure: {scrub(message['fault'])}.")
        if "failed" in message:
            self._has_teardown = False  # it has run
            detail = scrub(message["detail"].replace(*self._link))[:_DETAIL_CHARACTERS]
            raise CaseFailedError(message["failed"], detail + _place(message.get("frames", ())))
        if "ended" in message:
            self._kill_case()
            raise self._crash(message["ended"])
        return message

    def _read(self, timeout: float, since: float | None = None) -> Message:
        deadline = (since or time.monotonic()) + timeout
        while b"\n" not in self._unread:
            assert self._process
            check_stop()
            self._trim_log()
            try:
                received = self._socket.recv(1 << 16)
            except TimeoutError:
                received = None
            except ConnectionError:
                received = b""
            self._unread += received or b""
            # If the supervisor was killed, the processes below it may hold the socket open.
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

    def _trim_log(self) -> None:
        if self._log.stat().st_size > _MOST_LOG_BYTES:
            os.truncate(self._log, 0)

    def _crash(self, status: int) -> CaseFailedError:
        killer = _SIGNAL_NAMES.get(-status, f"signal {-status}")
        how = f"was killed by {killer}" if status < 0 else f"exited with status {status}"
        with self._log.open("rb") as log:
            output, _, stack = tail_of(log).partition("Fatal Python error: ")
        printed = last_lines(output.replace(*self._link), lines=2)
        detail = f"the process {how}" + (f": {printed}" if printed else "") + _place(_FRAME.findall(stack))
        # SIGKILL is how the kernel ends a process that has run out of memory.
        return CaseFailedError("out_of_memory" if status == -signal.SIGKILL else "crash", detail)


def _place(frames: Iterable[Sequence[Any]]) -> str:
    """Name the innermost frame that is in an installed package. `frames` starts with the innermost."""
    for path, line, function in frames:
        if Path(path).parent != _WORKER.parent and (
            inside := re.search(r"(?:site|dist)-packages/(?!_pytest/|pluggy/)(.+)", path)
        ):
            return f", in {function} ({inside[1]}:{line})"
    return ""

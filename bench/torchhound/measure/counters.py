"""Chooses what counts instructions on this machine: the processor's counters, or else Valgrind."""

import errno
import os
import platform
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from torchhound.base.errors import TorchhoundError
from torchhound.base.programs import run
from torchhound.measure.worker import SetUpError
from torchhound.measure.worker.instructions import CLIENT_REQUEST, HardwareCounter
from torchhound.records.jobs import Job
from torchhound.records.machine import HARDWARE_COUNTERS, VALGRIND
from torchhound.records.settings import CounterKind

INSTALL_VALGRIND = "Install Valgrind, with `apt-get install valgrind` or from conda-forge."

_NO_ACCESS = "this user may not read them (see kernel.perf_event_paranoid, and a container's seccomp profile)"
_CAUSES = {errno.EACCES: _NO_ACCESS, errno.EPERM: _NO_ACCESS}
_CAUSES |= dict.fromkeys((errno.ENOENT, errno.ENOSYS, errno.EOPNOTSUPP), "this machine has none")
_TEST_LOOPS = 10_000

# A thread that spins while it waits would count the wait.
_NO_SPINNING = {"OMP_WAIT_POLICY": "passive", "GOMP_SPINCOUNT": "0", "KMP_BLOCKTIME": "0"}
# Python's own allocator runs up to 2% more instructions in some processes than in others.
_PLAIN_MALLOC = {"PYTHONMALLOC": "malloc"}
# Valgrind emulates no AVX-512 or SVE, but a compiler that the case starts sees the real processor.
_EMULATED = {"x86_64": "haswell", "aarch64": "armv8-a"}
_VALGRIND_OPTIONS = (
    *("--command-line-only=yes", "--tool=callgrind", "--instr-atstart=no", "--quiet", "--vgdb=no"),
    *("--fair-sched=try", "--sigill-diagnostics=yes"),
    "--skip-plt=no",  # Callgrind does not zero what it has counted in skipped code
)
_VALGRIND_FAILED = re.compile(r"unhandled instruction.*|the 'impossible' happened|Assertion '.*' failed")


@dataclass(frozen=True)
class InstructionCounter:
    name: str
    """It is part of the machine class, so that the counts of two counters never lie on one series."""
    valgrind: str | None = None
    """The program's path. None for the hardware counters."""

    @property
    def kind(self) -> CounterKind:
        return "valgrind" if self.valgrind else "hardware"

    @property
    def slowdown(self) -> int:
        """The factor by which time limits grow."""
        return 20 if self.valgrind else 1

    @property
    def variables(self) -> dict[str, str]:
        if not self.valgrind:
            return _NO_SPINNING | _PLAIN_MALLOC
        no_downloads = {"DEBUGINFOD_URLS": ""}
        return (
            _NO_SPINNING
            | _PLAIN_MALLOC
            | no_downloads
            | {"TORCHINDUCTOR_CPP_MARCH": _EMULATED[platform.machine()]}
        )

    def wrapper(self, folder: Path) -> tuple[str, ...]:
        """The command that a worker runs under. It writes its files in `folder`."""
        if not self.valgrind:
            return ()
        escaped = str(folder).replace("%", "%%")
        files = f"--callgrind-out-file={escaped}/dump.%p", f"--log-file={escaped}/log.%p"
        return self.valgrind, *_VALGRIND_OPTIONS, *files

    def dumps(self, folder: Path) -> str | None:
        return str(folder / "dump") if self.valgrind else None

    def own_failure(self, folder: Path) -> str:
        """Why Valgrind ended a process, if the build is not to blame. Each log is read only once."""
        causes = []
        for log in folder.glob("log.*"):
            causes += _VALGRIND_FAILED.findall(log.read_text(errors="replace"))
            os.truncate(log, 0)
        return f"{self.name} cannot run it: {causes[0].strip()}" if causes else ""


def counter_for(job: Job) -> InstructionCounter | None:
    """None for a job that measures time."""
    return find_counter(job.measuring.counter, job.device) if job.instructions else None


@cache  # so that all of a process's steps agree
def find_counter(kind: CounterKind, device: str = "cpu") -> InstructionCounter:
    if device != "cpu":
        raise TorchhoundError(f"Instructions are counted only on the cpu: they miss the work of {device}.")
    problem = "" if kind == "valgrind" else hardware_problem()
    if kind != "valgrind" and not problem:
        return InstructionCounter(HARDWARE_COUNTERS)
    if kind == "hardware":
        raise TorchhoundError(
            f"Cannot count instructions with hardware counters: {problem}. "
            "Counts that were started with them cannot continue with Valgrind. For new ones, set "
            'measuring.counter = "auto".'
        )
    without = f"Hardware counters cannot be used: {problem}. " if problem else ""
    if platform.machine() not in CLIENT_REQUEST:
        raise TorchhoundError(f"{without}Counting with Valgrind needs x86-64 or ARM64.")
    if (program := shutil.which("valgrind")) is None:
        raise TorchhoundError(f"Counting instructions needs Valgrind here. {without}{INSTALL_VALGRIND}")
    printed = run([program, "--command-line-only=yes", "--tool=callgrind", "--version"], f"{program} fails")
    return InstructionCounter(f"{VALGRIND} {printed.strip().removeprefix('valgrind-')}", program)


def hardware_problem() -> str:
    """Why the hardware counters cannot be used, if they cannot. They must work on every core."""

    def try_cores() -> str:
        with closing(HardwareCounter([0])) as counter:
            for core in sorted(os.sched_getaffinity(0)):
                os.sched_setaffinity(0, [core])
                with counter:
                    sum(range(_TEST_LOOPS))
                if counter.take() < _TEST_LOOPS:  # some hypervisors offer counters that stay at zero
                    return f"they do not count on core {core}"
        return ""

    with ThreadPoolExecutor(1) as pool:  # a thread of its own, because it is moved between the cores
        try:
            return pool.submit(try_cores).result()
        except OSError as error:
            return _CAUSES.get(error.errno or 0, str(error.strerror))
        except SetUpError:
            return "they are in use, or some cores have other counters"

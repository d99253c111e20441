"""Checks this machine's disk, GPU and sources of noise. A file that /sys lacks is not reported."""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from torchhound.base.errors import TorchhoundError
from torchhound.doctor.findings import Diagnostic, attempt
from torchhound.measure.counters import find_counter
from torchhound.measure.machine import this_machine
from torchhound.settings.model import Settings

_CPU = "sys/devices/system/cpu"
_LEAST_FREE_GB = 15  # two CUDA environments, with their wheels
_TURBO = "Turbo boost is on, so the CPU's clock varies with its temperature"
# Each has a file, the value that causes least noise, the warning for any other value, and the advice.
_SWITCHES = (
    (
        f"{_CPU}/cpu0/cpufreq/scaling_governor",
        "performance",
        "The CPU's clock varies with its load",
        "Run `cpupower frequency-set --governor performance`.",
    ),
    (f"{_CPU}/intel_pstate/no_turbo", "1", _TURBO, f"Write 1 to /{_CPU}/intel_pstate/no_turbo."),
    (f"{_CPU}/cpufreq/boost", "0", _TURBO, f"Write 0 to /{_CPU}/cpufreq/boost."),
    (
        f"{_CPU}/smt/active",
        "0",
        "SMT is on, so a benchmark may share its core with another thread",
        f"Keep the machine idle, or write off to /{_CPU}/smt/control.",
    ),
)


def check_machine(settings: Settings) -> Iterator[Diagnostic]:
    yield from attempt("disk", _disk(settings), "Set TORCHHOUND_HOME to a folder that you can write.")
    if settings.runner != "local":
        advice = "Run `torchhound doctor` in a pod on each kind of node."
        yield Diagnostic("skipped", "noise", "Cases run in pods, and not on this machine", advice)
        return
    for device in sorted({target.device for target in settings.targets.values()} - {"cpu"}):
        yield from attempt("gpu", _gpu(device), "See whether `nvidia-smi` works.")
    yield from _counter(settings)
    yield from attempt("noise", noise(), "Run it again where /proc and /sys can be read.")


def noise(root: Path = Path("/")) -> Iterator[Diagnostic]:
    found = []
    for name, quiet, fact, next_step in _SWITCHES:
        with suppress(OSError):
            if (root / name).read_text().strip() != quiet:
                found.append(Diagnostic("warning", "noise", fact, next_step))
    if (load := os.getloadavg()[0]) > (os.cpu_count() or 1) / 2:
        fact = f"The load is {load:.1f} on {os.cpu_count()} cores, so measuring will take longer"
        found.append(Diagnostic("warning", "noise", fact, "Stop other work while measuring."))
    if (battery := psutil.sensors_battery()) and battery.power_plugged is False:
        found.append(Diagnostic("warning", "noise", "The machine runs on battery power", "Plug it in."))
    yield from found or [Diagnostic("ok", "noise", "No known source of noise")]


def _disk(settings: Settings) -> Iterator[Diagnostic]:
    existing = next(folder for folder in (settings.cache, *settings.cache.parents) if folder.exists())
    if not (existing.is_dir() and os.access(existing, os.W_OK)):
        raise OSError(f"{existing} is not a folder that can be written")
    free = shutil.disk_usage(existing).free / 1e9
    fact = f"{free:.0f} GB free for {settings.cache}"
    if free < _LEAST_FREE_GB:
        yield Diagnostic("warning", "disk", fact, "Free space, lower `cache_gb`, or move TORCHHOUND_HOME.")
    else:
        yield Diagnostic("ok", "disk", fact)


def _counter(settings: Settings) -> Iterator[Diagnostic]:
    """Having none is a problem only for a target that counts instructions."""
    try:
        yield Diagnostic(
            "ok", "counter", f"Instructions are counted with {find_counter(settings.measuring.counter).name}"
        )
    except TorchhoundError as error:
        is_needed = any(target.instructions for target in settings.targets.values())
        yield Diagnostic(
            "problem" if is_needed else "skipped", "counter", "Instructions cannot be counted", str(error)
        )


def _gpu(device: str) -> Iterator[Diagnostic]:
    machine = this_machine(device)
    if machine.gpu:
        yield Diagnostic("ok", "gpu", f"{device} is {machine.gpu}, with the driver {machine.gpu_driver}")
    else:
        advice = "Install NVIDIA's driver, or change the target's `device`."
        yield Diagnostic("problem", "gpu", f"This machine has no {device}", advice)

"""Reads an NVIDIA GPU through NVML. Only the driver does, so that workers need no extra package."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import pynvml

from torchhound.measure.worker.system import descendants
from torchhound.records.results import Pair

_MEGAHERTZ = 1e6
# The power cap is left out: a busy GPU reaches it all the time, and it affects both arms alike.
_THROTTLES = (
    pynvml.nvmlClocksEventReasonHwSlowdown
    | pynvml.nvmlClocksEventReasonSwThermalSlowdown
    | pynvml.nvmlClocksEventReasonHwThermalSlowdown
    | pynvml.nvmlClocksEventReasonHwPowerBrakeSlowdown
)
_SENSORS: dict[str, Callable[[Any], float]] = {
    "gpu_clock": lambda gpu: pynvml.nvmlDeviceGetClockInfo(gpu, pynvml.NVML_CLOCK_SM) * _MEGAHERTZ,
    "gpu_memory_clock": lambda gpu: pynvml.nvmlDeviceGetClockInfo(gpu, pynvml.NVML_CLOCK_MEM) * _MEGAHERTZ,
    "gpu_temperature": lambda gpu: pynvml.nvmlDeviceGetTemperature(gpu, pynvml.NVML_TEMPERATURE_GPU),
    "gpu_clock_reasons": lambda gpu: pynvml.nvmlDeviceGetCurrentClocksEventReasons(gpu),
}


class Gpu:
    def __init__(self, handle: Any) -> None:
        self._handle = handle
        self.name: str = pynvml.nvmlDeviceGetName(handle)
        self.driver: str = pynvml.nvmlSystemGetDriverVersion()

    def sensors(self) -> dict[str, float]:
        """Read the sensors that this device and driver have."""
        readings = {}
        for metric, read in _SENSORS.items():
            with suppress(pynvml.NVMLError):
                readings[metric] = read(self._handle)
        return readings

    def processes(self) -> dict[int, int | None]:
        """The bytes that each process holds, or None if NVML does not report them."""
        with suppress(pynvml.NVMLError):
            listed = pynvml.nvmlDeviceGetComputeRunningProcesses(self._handle)
            return {process.pid: process.usedGpuMemory for process in listed}
        return {}

    def processes_of(self, pid: int, before: dict[int, int | None]) -> dict[int, int | None]:
        """The processes of a case that has just set up. In a container pids differ, so take the new ones."""
        now = self.processes()
        own = {pid, *descendants(pid)} if pid in now else now.keys() - before
        return {each: held for each, held in now.items() if each in own}


def find_gpu(device: str) -> Gpu | None:
    kind, _, number = device.partition(":")
    if kind != "cuda":
        return None
    index = int(number or 0)
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")  # which NVML ignores
    with suppress(pynvml.NVMLError, IndexError):
        pynvml.nvmlInit()
        chosen = visible.split(",")[index].strip() if visible else str(index)
        if chosen.isdigit():
            return Gpu(pynvml.nvmlDeviceGetHandleByIndex(int(chosen)))
        return Gpu(pynvml.nvmlDeviceGetHandleByUUID(chosen))
    return None


def was_throttled(pair: Pair) -> bool:
    arms = pair.control, pair.treatment
    return any(int(mask) & _THROTTLES for arm in arms for mask in arm.samples.get("gpu_clock_reasons", ()))

"""Reads an NVIDIA GPU through NVML. Only the driver does, so that workers need no extra package."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import pynvml

from torchhound.base.errors import InputError, TorchhoundError
from torchhound.measure.worker.system import descendants
from torchhound.records.results import Pair

_NO_GPU = "this machine has no such NVIDIA GPU"
_MEGAHERTZ = 1e6
_CONTEXT_BYTES = 256 << 20  # about the least that a process holds once it has started CUDA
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


class NoGpuError(TorchhoundError):
    """The machine lacks the GPU, or its driver does not work."""


class _NoSuchGpuError(NoGpuError, InputError):
    """The driver works and knows no such GPU, so the device was named by mistake."""


class Gpu:
    def __init__(self, handle: Any, board: Any) -> None:
        """The two differ for a MIG slice, which has its own name and processes, and its board's sensors."""
        self._handle, self._board = handle, board
        self.name: str = pynvml.nvmlDeviceGetName(handle)
        self.driver: str = pynvml.nvmlSystemGetDriverVersion()

    def newest_cuda(self) -> int:
        """The newest major version of CUDA that the driver can run."""
        return int(pynvml.nvmlSystemGetCudaDriverVersion()) // 1000

    def compute_mode(self) -> int | None:
        with suppress(pynvml.NVMLError):
            return int(pynvml.nvmlDeviceGetComputeMode(self._board))
        return None

    def sensors(self) -> dict[str, float]:
        """Read the sensors that this device and driver have."""
        readings = {}
        for metric, read in _SENSORS.items():
            with suppress(pynvml.NVMLError):
                readings[metric] = read(self._board)
        return readings

    def processes(self) -> dict[int, int | None]:
        """The bytes that each process holds, or None if NVML does not report them."""
        with suppress(pynvml.NVMLError):
            return self._listed()
        return {}

    def neighbours(self, ours: set[int]) -> int | None:
        """How many other processes use the GPU, or None if NVML does not say.

        A container is shown only its own processes. Memory that none of them holds counts as one neighbour.
        """
        try:
            listed = self._listed()
        except pynvml.NVMLError:
            return None
        held, has_hidden = [size for size in listed.values() if size is not None], False
        if listed and len(held) == len(listed):
            with suppress(pynvml.NVMLError):  # version 2 leaves out what the driver reserves
                used = pynvml.nvmlDeviceGetMemoryInfo(self._handle, pynvml.nvmlMemory_v2).used
                has_hidden = used - sum(held) > _CONTEXT_BYTES
        return len(listed.keys() - ours) + has_hidden

    def processes_of(self, pid: int, before: dict[int, int | None]) -> dict[int, int | None]:
        """The processes of a case that has just set up. In a container pids differ, so take the new ones."""
        now = self.processes()
        own = {pid, *descendants(pid)} if pid in now else now.keys() - before
        return {each: held for each, held in now.items() if each in own}

    def _listed(self) -> dict[int, int | None]:
        listed = pynvml.nvmlDeviceGetComputeRunningProcesses(self._handle)
        return {process.pid: process.usedGpuMemory for process in listed}


def find_gpu(device: str) -> Gpu | None:
    """None for the CPU. Raises NoGpuError if the device is a GPU that cannot be used."""
    kind, _, number = device.partition(":")
    if kind != "cuda":
        return None
    index = int(number or 0)
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")  # which NVML ignores
    try:
        pynvml.nvmlInit()
        return _named(str(index) if visible is None else visible.split(",")[index].strip())
    except (IndexError, pynvml.NVMLError_InvalidArgument, pynvml.NVMLError_NotFound):
        reason = _NO_GPU if visible is None else f"{_NO_GPU} in CUDA_VISIBLE_DEVICES={visible}"
    except (pynvml.NVMLError_LibraryNotFound, pynvml.NVMLError_DriverNotLoaded) as error:
        # Not bad input: a node's driver may be restarting, and a retry may get another node.
        raise NoGpuError(f"Cannot measure on {device}: {_NO_GPU}, or no driver for it ({error}).") from None
    except pynvml.NVMLError as error:
        raise NoGpuError(f"Cannot measure on {device}: NVIDIA's driver cannot be used ({error}).") from None
    raise _NoSuchGpuError(f"Cannot measure on {device}: {reason}.")


def _named(name: str) -> Gpu:
    """`name` is an index, a MIG slice's UUID, or the start of a GPU's UUID. Raises IndexError for no GPU."""
    if name.startswith("MIG-"):
        mig_slice = pynvml.nvmlDeviceGetHandleByUUID(name)
        return Gpu(mig_slice, pynvml.nvmlDeviceGetDeviceHandleFromMigDeviceHandle(mig_slice))
    if name.isdigit():
        board = pynvml.nvmlDeviceGetHandleByIndex(int(name))
    else:
        boards = map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount()))
        matching = [each for each in boards if pynvml.nvmlDeviceGetUUID(each).startswith(name)]
        if not name or len(matching) != 1:
            raise IndexError(name)
        board = matching[0]
    return Gpu(next(_slices(board), board), board)


def _slices(board: Any) -> Iterator[Any]:
    """The MIG slices that this process can see. CUDA uses the first, and a pod sees only its own."""
    with suppress(pynvml.NVMLError):  # most GPUs have no MIG
        for index in range(pynvml.nvmlDeviceGetMaxMigDeviceCount(board)):
            with suppress(pynvml.NVMLError):
                yield pynvml.nvmlDeviceGetMigDeviceHandleByIndex(board, index)


def was_throttled(pair: Pair) -> bool:
    arms = pair.control, pair.treatment
    return any(int(mask) & _THROTTLES for arm in arms for mask in arm.samples.get("gpu_clock_reasons", ()))

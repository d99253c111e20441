"""Detects leaks: memory that grows with every call."""

import gc
import os
from collections.abc import Callable
from typing import NamedTuple

from . import Message
from .allocator import allocated, memory_in_use
from .device import Device
from .system import descendants, memory, resident

# A smaller rise between two readings is noise: free lists for live blocks, and holes for resident memory.
_ALLOCATED_NOISE, _RESIDENT_NOISE = 12 << 10, 128 << 10
_LEAST_RATE = 512  # bytes a call
# Each window's calls, as a multiple of the turns' calls, and the generation that is collected around it.
# The first is cheap, and dismisses most false alarms. The long one lets a cache fill before the last.
_WINDOWS = ((0.5, 1), (8, 2), (1, 2))
_WINDOW_BYTES = 1 << 24


class Usage(NamedTuple):
    calls: int
    resident: int
    """With the case's child processes."""
    allocated: int
    device: int


def _clear_rises(start: Usage, end: Usage) -> list[tuple[int, int]]:
    """Each rise in host memory that exceeds its noise level, paired with that level."""
    rises = (
        (end.resident - start.resident, _RESIDENT_NOISE),
        (end.allocated - start.allocated, _ALLOCATED_NOISE),
    )
    return [(rise, noise) for rise, noise in rises if rise >= noise]


class Growth:
    """Takes a few cheap readings between the turns. Only if memory rose does it make more calls to check."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._readings: list[Usage] = []
        self._suspected: dict[str, float] = {}
        self._least_window = 2

    def note(self, calls: int) -> None:
        """Take a reading whenever the number of calls has doubled."""
        if not self._readings or calls >= 2 * self._readings[-1].calls:
            self._readings.append(self._read(calls))

    def end_turns(self, calls: int) -> None:
        """See how much memory rose in at least the later half of the turns."""
        earlier = [each for each in self._readings if 2 * each.calls <= calls]
        if earlier:
            start, end = earlier[-1], self._read(calls)
            self._suspected = self._rates(start, end)
            # A window must be long enough for this rate to rise well over the noise, or it would read as 0.
            shares = [2 * noise / rise for rise, noise in _clear_rises(start, end)]
            self._least_window = max(2, int(min(shares, default=0) * (end.calls - start.calls)))

    def per_call(self, calls: int, repeat: Callable[[int], object], affordable: float) -> Message:
        """Bytes per call. It is the least over several windows of further calls, so warming up never counts.

        `calls` is how many the turns made, and `affordable` how many there is time for in one window.
        """
        rates = self._suspected
        for share, generation in _WINDOWS:
            fastest = max(rates.values(), default=0)
            if fastest < _LEAST_RATE:
                break
            window = int(min(share * calls, max(calls, affordable), _WINDOW_BYTES / fastest))
            found = self._window(max(window, self._least_window), repeat, generation)
            rates = {name: min(rate, found[name]) for name, rate in rates.items()}
        return {name: rate if rate >= _LEAST_RATE else 0 for name, rate in rates.items()}

    def _window(self, calls: int, repeat: Callable[[int], object], generation: int) -> dict[str, float]:
        memory_in_use(generation)
        start = self._read(0)
        repeat(calls)
        memory_in_use(generation)
        return self._rates(start, self._read(calls))

    def _read(self, calls: int) -> Usage:
        gc.collect(1)
        children = sum(map(resident, descendants(os.getpid())))
        return Usage(calls, memory() + children, allocated(), self._device.allocated())

    def _rates(self, start: Usage, end: Usage) -> dict[str, float]:
        grown = {"memory_growth": max((rise for rise, _ in _clear_rises(start, end)), default=0)}
        if self._device.cuda:
            grown["device_memory_growth"] = max(end.device - start.device, 0)
        return {name: size / (end.calls - start.calls) for name, size in grown.items()}

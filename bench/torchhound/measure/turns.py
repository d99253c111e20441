"""Short turns in random order, for the sides that are loaded."""

import math
import random
import time

from torchhound.measure.arm import Message, Workload
from torchhound.measure.arm_case import ArmCase
from torchhound.measure.gpu import Gpu

# Long enough to drown the clock and the hand-over. A GPU also switches contexts between turns.
_TURN_SECONDS = {"cpu": 0.0005, "cuda": 0.005}
# Busy threads and processes take the GIL or the core for some milliseconds at a time, so a short turn would
# slip between them. A shorter trial turn shows whether any is busy. Preparing inputs may limit both.
_BUSY_TURN_SECONDS, _TRIAL_TURN_SECONDS, _LONGEST_TURN_SECONDS = 0.05, 0.02, 0.25
_MOST_LENGTHENINGS = 8
_LEAST_TURNS, _MOST_TURNS = 5, 300
# A pair is one observation however long it is, so a quick case ends early, and takes more pairs if in doubt.
_AMPLE_TURNS, _AMPLE_SHARE = 30, 0.4
# A long pair is there to meet stalls that come only once in many calls, and to let a small leak add up.
_LONG_TURNS, _LONG_CALLS, _LONG_SHARE = 10, 512, 4
_LEAK_SHARE = 2
_WARM_UP_SHARE = 0.1
_SENSOR_SECONDS = 0.1


def is_enough(turns: int, share_of_time: float) -> bool:
    return turns >= _LEAST_TURNS and share_of_time > (_AMPLE_SHARE if turns >= _AMPLE_TURNS else 1)


def is_long_enough(turns: int, loops: int, share_of_time: float) -> bool:
    return turns >= _LONG_TURNS and (turns * loops >= _LONG_CALLS or share_of_time > _LONG_SHARE)


class Turns:
    """A lone survivor goes on too, or a failure that both arms share would be blamed on one."""

    def __init__(self, sides: list[ArmCase], workload: Workload, gpu: Gpu | None) -> None:
        self._sides = sides
        self._workload = workload
        self._gpu = gpu
        self._random = random.Random()

    def measure(self, long: bool) -> None:
        seconds = self._workload.measuring.seconds * len(self._sides) / 2
        before = [side.background() for side in self._sides]
        loops = self._calibrate()
        busy_loops = self._calibrate_if_busy(loops)
        self._record({"loops": busy_loops or loops})
        self._take_all(busy_loops or loops, seconds, long)
        if busy_loops:
            for side, since in zip(self._sides, before, strict=True):
                side.charge_processes(since)

    def _take_all(self, loops: int, seconds: float, long: bool) -> None:
        end = time.monotonic() + seconds * _WARM_UP_SHARE
        for _ in range(_MOST_TURNS):
            if time.monotonic() > end or not self.take(loops):
                break
        start, sensors_due = time.monotonic(), 0.0
        for turn in range(max(_MOST_TURNS, _LONG_CALLS // loops if long else 0)):
            share = (time.monotonic() - start) / seconds
            is_done = is_enough(turn, share) and (not long or is_long_enough(turn, loops, share))
            if is_done or not (replies := self._ask(loops)):
                return
            for side, reply in replies.items():
                side.record({name: reply[name] for name in ("latency", "cpu_time")})
            if time.monotonic() > sensors_due:
                self._read_sensors()
                sensors_due = time.monotonic() + _SENSOR_SECONDS

    def finish(self) -> None:
        self._read_sensors()
        if self._gpu:
            ours = {pid for side in self._sides for pid in side.on_gpu}
            self._record({"gpu_neighbours": len(self._gpu.processes().keys() - ours)})
        for side in self._sides:
            side.call_last()
        for side in self._sides:
            side.finish(_LEAK_SHARE * self._workload.measuring.seconds)

    def take(self, loops: int) -> list[float]:
        """One turn each, outside `latency`. Gives the seconds that a call took, with its preparation."""
        return [reply["elapsed"] / loops for reply in self._ask(loops).values()]

    def _calibrate(self) -> int:
        """The calls in a turn: the same for both arms, and enough for the slower one to fill it."""
        target = _TURN_SECONDS.get(self._workload.device.partition(":")[0], _TURN_SECONDS["cuda"])
        loops, filled = 1, 0
        while filled < 2 and (latencies := self.take(loops)):  # one full turn may be a hiccup
            filled = filled + 1 if max(latencies) * loops >= target else 0
            if not filled:
                loops = max(loops + 1, math.ceil(min(target / max(*latencies, 1e-9), 10 * loops)))
        return loops

    def _calibrate_if_busy(self, loops: int) -> int | None:
        """The calls in a longer turn, if another thread or process of either arm uses the CPU."""
        before = [side.background() for side in self._sides]
        if not any(each.exists for each in before):
            return None
        loops = self._lengthen(loops, _TRIAL_TURN_SECONDS)
        pairs = zip(self._sides, before, strict=True)
        is_busy = any(side.background().worked_since(since) for side, since in pairs)
        return self._lengthen(loops, _BUSY_TURN_SECONDS) if is_busy else None

    def _lengthen(self, loops: int, target: float) -> int:
        """Take turns until the timed calls of the slower arm about fill `target`."""
        for _ in range(_MOST_LENGTHENINGS):
            if not (replies := self._ask(loops).values()):
                break
            timed = max(*(reply["own_time"] * loops for reply in replies), 1e-9)
            elapsed = max(*(reply["elapsed"] for reply in replies), 1e-9)
            factor = min(target / timed, _LONGEST_TURN_SECONDS / elapsed)
            if factor < 1.25 or round(loops * factor) == loops:
                break
            loops = round(loops * factor)
        return loops

    def _ask(self, loops: int) -> dict[ArmCase, Message]:
        order = self._random.sample(self._sides, len(self._sides))
        return {side: reply for side in order if (reply := side.ask(do="turn", loops=loops))}

    def _read_sensors(self) -> None:
        if self._gpu:
            self._record(self._gpu.sensors())

    def _record(self, values: dict[str, float]) -> None:
        for side in self._sides:
            side.record(values)

"""Short turns in random order, for the sides that are loaded."""

import math
import random
import time

from torchhound.measure.arm import Message, Workload
from torchhound.measure.gpu import Gpu
from torchhound.measure.side import Side

# Long enough to drown the clock and the hand-over. A GPU also switches contexts between turns.
_TURN_SECONDS = {"cpu": 0.0005, "cuda": 0.005}
_LEAST_TURNS, _MOST_TURNS = 5, 300
# A pair is one observation however long it is, so a quick case ends early, and takes more pairs if in doubt.
_AMPLE_TURNS, _AMPLE_SHARE = 30, 0.4
_WARM_UP_SHARE = 0.1
_SENSOR_SECONDS = 0.1


def is_enough(turns: int, share_of_time: float) -> bool:
    return turns >= _LEAST_TURNS and share_of_time > (_AMPLE_SHARE if turns >= _AMPLE_TURNS else 1)


class Turns:
    """A lone survivor goes on too, or a failure that both arms share would be blamed on one."""

    def __init__(self, sides: list[Side], workload: Workload, gpu: Gpu | None) -> None:
        self._sides = sides
        self._workload = workload
        self._gpu = gpu
        self._random = random.Random()

    def measure(self) -> None:
        seconds = self._workload.measuring.seconds * len(self._sides) / 2
        loops = self._calibrate()
        self._record({"loops": loops})
        end = time.monotonic() + seconds * _WARM_UP_SHARE
        for _ in range(_MOST_TURNS):
            if time.monotonic() > end or not self.take(loops):
                break
        start, sensors_due = time.monotonic(), 0.0
        for turn in range(_MOST_TURNS):
            if is_enough(turn, (time.monotonic() - start) / seconds) or not (replies := self._ask(loops)):
                return
            for side, reply in replies.items():
                side.record(reply)
            if time.monotonic() > sensors_due:
                self._read_sensors()
                sensors_due = time.monotonic() + _SENSOR_SECONDS

    def finish(self) -> None:
        self._read_sensors()
        if self._gpu:
            ours = {pid for side in self._sides for pid in side.on_gpu}
            self._record({"gpu_neighbours": len(self._gpu.processes().keys() - ours)})
        for side in self._sides:
            side.record(side.ask(do="finish"))

    def take(self, loops: int) -> list[float]:
        """One turn each that is not recorded. Gives the latencies."""
        return [reply["latency"] for reply in self._ask(loops).values()]

    def _calibrate(self) -> int:
        """The calls in a turn: the same for both arms, and enough for the slower one to fill it."""
        target = _TURN_SECONDS.get(self._workload.device.partition(":")[0], _TURN_SECONDS["cuda"])
        loops, filled = 1, 0
        while filled < 2 and (latencies := self.take(loops)):  # one full turn may be a hiccup
            filled = filled + 1 if max(latencies) * loops >= target else 0
            if not filled:
                loops = max(loops + 1, math.ceil(min(target / max(*latencies, 1e-9), 10 * loops)))
        return loops

    def _ask(self, loops: int) -> dict[Side, Message]:
        order = self._random.sample(self._sides, len(self._sides))
        return {side: reply for side in order if (reply := side.ask(do="turn", loops=loops))}

    def _read_sensors(self) -> None:
        if self._gpu:
            self._record(self._gpu.sensors())

    def _record(self, values: dict[str, float]) -> None:
        for side in self._sides:
            side.record(values)

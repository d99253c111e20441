"""Pairs: one fresh process per arm, taking short turns in random order on the same cores."""

import math
import os
import random
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import psutil

from torchhound.builds.environments import Environment
from torchhound.errors import TorchhoundError
from torchhound.measure.arm import Arm, CaseFailedError, Message, Workload
from torchhound.measure.outputs import Tensor, agreement, read_output
from torchhound.measure.results import ArmResult, Case, Pair
from torchhound.suites.files import cases_from

# Long enough to drown the clock and the hand-over. A GPU also switches contexts between turns.
_TURN_SECONDS = {"cpu": 0.0005, "cuda": 0.005}
_LEAST_TURNS, _MOST_TURNS = 5, 300
_WARM_UP_SHARE = 0.1
# An arm has hung once it takes this long, and this many times as long as the other did.
_HUNG_SECONDS, _HUNG_FACTOR = 20, 50
_CUDA_CORES = 4  # the autograd engine and the driver have threads of their own


class Bench:
    """Two builds' environments, ready to be compared."""

    def __init__(self, control: Environment, treatment: Environment, workload: Workload) -> None:
        self._environments = control, treatment
        self._workload = workload
        self._random = random.Random()
        self._first_outputs: dict[str, list[Tensor] | None] = {}

    def cases(self) -> list[Case]:
        """The cases that either build has. Loading them also writes the bytecode that pairs will need."""
        described: dict[str, Message] = {}
        failures = []
        with self._arms([]) as arms:
            for arm in arms:
                try:
                    described |= {case["name"]: case for case in arm.cases()}
                except CaseFailedError as failure:
                    failures.append(failure)
        if len(failures) == len(arms):
            raise TorchhoundError(f"The suite {self._workload.suite} fails with both builds, {failures[-1]}")
        return cases_from(self._workload.suite, described.values())

    def pair(self, cases: Sequence[Case]) -> dict[str, Pair]:
        """One more pair for each case, by name."""
        with self._arms([case.name for case in cases]) as arms:
            pairs = {}
            for case in self._random.sample(cases, len(cases)):
                start = time.monotonic()
                pairs[case.name] = replace(self._measure(case, arms), seconds=time.monotonic() - start)
            return pairs

    def profile(
        self, case: Case, traces: tuple[Path, Path], of_set_up: bool = False
    ) -> list[dict[str, dict[str, float]]] | None:
        """Each arm's operators, with `seconds`, `count` and `bytes` a call. None where they cannot be had.

        `of_set_up` gives totals for the set-up and the first two calls instead, as peak memory does.
        """
        with self._arms([case.name]) as arms, self._sides(case, arms, set_up=not of_set_up) as sides:
            calls = 0 if of_set_up else min(20, math.ceil(1 / max(self._turn(sides, 1), default=1)))
            replies = [
                side.ask(do="profile", calls=calls, trace=str(trace))
                for side, trace in zip(sides, traces, strict=True)
            ]
            return None if any(side.failure for side in sides) else [reply["operators"] for reply in replies]

    @contextmanager
    def _arms(self, cases: list[str]) -> Iterator[list[Arm]]:
        hash_seed = self._random.randrange(1, 1 << 32)  # one for both, so that it cancels
        with tempfile.TemporaryDirectory(prefix="torchhound-") as folder:
            arms = [
                Arm(environment, self._workload, cases, hash_seed, Path(folder, str(number)))
                for number, environment in enumerate(self._environments)
            ]
            try:
                for arm in self._random.sample(arms, len(arms)):
                    arm.launch()
                yield arms
            finally:
                for arm in arms:
                    arm.close()

    @contextmanager
    def _sides(self, case: Case, arms: list[Arm], set_up: bool = True) -> Iterator[list["_Side"]]:
        """The case, in a process of its own in both arms."""
        for arm in arms:
            arm.launch()
        for arm in arms:
            with suppress(CaseFailedError):  # the side reports it
                arm.cases()
        sides = [_Side(arm, case.timeout or self._workload.measuring.timeout) for arm in arms]
        sides[0].other, sides[1].other = sides[1], sides[0]
        cores = self._cores()
        for side in self._random.sample(sides, len(sides)):
            side.begin(case.name)
            if set_up:
                side.set_up(cores)
        yield sides
        for arm in arms:
            arm.end()

    def _measure(self, case: Case, arms: list[Arm]) -> Pair:
        seconds = self._workload.measuring.seconds
        with self._sides(case, arms) as sides:
            loops = self._calibrate(sides)
            self._take_turns(sides, loops, seconds * _WARM_UP_SHARE, least=0)
            for side in sides:
                side.turns.clear()
            self._take_turns(sides, loops, seconds, least=_LEAST_TURNS)
            control, treatment = (side.finish() for side in sides)
        if control.status != "ok" or treatment.status != "ok":
            return Pair(control, treatment)
        earlier = self._first_outputs.setdefault(case.name, sides[0].output)
        return Pair(control, treatment, *agreement(sides[0].output, sides[1].output, earlier))

    def _calibrate(self, sides: list["_Side"]) -> int:
        """The calls in a turn: the same for both arms, and enough for the slower one to fill it."""
        target = _TURN_SECONDS.get(self._workload.device.partition(":")[0], _TURN_SECONDS["cuda"])
        loops, filled = 1, 0
        while filled < 2 and (latencies := self._turn(sides, loops)):  # one full turn may be a hiccup
            filled = filled + 1 if max(latencies) * loops >= target else 0
            if not filled:
                loops = max(loops + 1, math.ceil(min(target / max(*latencies, 1e-9), 10 * loops)))
        return loops

    def _take_turns(self, sides: list["_Side"], loops: int, seconds: float, least: int) -> None:
        """A lone survivor goes on too, or a failure that both arms share would be blamed on one."""
        end = time.monotonic() + seconds
        for turn in range(_MOST_TURNS):
            if (turn >= least and time.monotonic() > end) or not self._turn(sides, loops):
                return

    def _turn(self, sides: list["_Side"], loops: int) -> list[float]:
        replies = [side.turn(loops) for side in self._random.sample(sides, len(sides))]
        return [reply["latency"] for reply in replies if reply]

    def _cores(self) -> list[int]:
        """Cores from the one that we are on, which the kernel has just found to be free."""
        measuring = self._workload.measuring
        if not measuring.pin or not hasattr(os, "sched_getaffinity"):
            return []
        here = psutil.Process().cpu_num()
        allowed = sorted(os.sched_getaffinity(0), key=lambda core: (core < here, core))
        return allowed[
            : measuring.threads if self._workload.device == "cpu" else max(measuring.threads, _CUDA_CORES)
        ]


class _Side:
    """One arm's part in one case. After a failure it does nothing more."""

    other: "_Side"

    def __init__(self, arm: Arm, timeout: float) -> None:
        self.failure: CaseFailedError | None = None
        self.output: list[Tensor] | None = None
        self.turns: list[Message] = []
        self._arm = arm
        self._timeout = timeout
        self._longest: dict[str, float] = {}

    def begin(self, case: str) -> None:
        try:
            self._arm.begin(case)
        except CaseFailedError as failure:
            self.failure = failure

    def set_up(self, cores: list[int]) -> None:
        if reply := self.ask(do="set_up", cores=cores, output=str(self._arm.output)):
            self.output = read_output(reply["tensors"], self._arm.output)

    def turn(self, loops: int) -> Message:
        self.turns.append(self.ask(do="turn", loops=loops))
        return self.turns[-1]

    def finish(self) -> ArmResult:
        totals = self.ask(do="finish")
        if self.failure:
            return ArmResult(self.failure.status, self.failure.detail)
        per_turn = {metric: tuple(turn[metric] for turn in self.turns) for metric in ("latency", "cpu_time")}
        return ArmResult(samples=per_turn | {metric: (float(value),) for metric, value in totals.items()})

    def ask(self, do: str, **arguments: Any) -> Message:
        if self.failure:
            return {}
        patience = max(_HUNG_SECONDS, _HUNG_FACTOR * self.other._longest.get(do, math.inf))
        start = time.monotonic()
        try:
            reply = self._arm.ask(min(self._timeout, patience), do=do, **arguments)
        except CaseFailedError as failure:
            self.failure = failure
            return {}
        self._longest[do] = max(self._longest.get(do, 0), time.monotonic() - start)
        return reply

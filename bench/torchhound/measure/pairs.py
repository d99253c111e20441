"""Pairs: one fresh process per arm, taking short turns in random order on the same cores."""

import logging
import math
import os
import random
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path

import psutil

from torchhound.builds.environments import Environment
from torchhound.errors import TorchhoundError
from torchhound.judge.observations import is_sound
from torchhound.measure.arm import Arm, CaseFailedError, Launch, Message, Workload
from torchhound.measure.gpu import find_gpu, was_throttled
from torchhound.measure.outputs import Tensor, agreement
from torchhound.measure.results import ArmResult, Case, Frameworks, Pair, are_different
from torchhound.measure.side import Side
from torchhound.measure.turns import Turns
from torchhound.suites.files import cases_from

log = logging.getLogger(__name__)

_CUDA_CORES = 4  # the autograd engine and the driver have threads of their own
_THROTTLED_RETRIES = 2
_COOLING_SECONDS = 5.0


class Bench:
    """Two builds' environments, ready to be compared."""

    def __init__(
        self,
        control: Environment,
        treatment: Environment,
        workload: Workload,
        frameworks: Frameworks = (None, None),
        compile_caches: tuple[Path | None, Path | None] = (None, None),
    ) -> None:
        self.frameworks: Frameworks = (None, None)
        """What the cases got as `torch`, once the suite has been loaded."""
        self._launches = list(map(Launch, (control, treatment), frameworks, compile_caches))
        self._workload = workload
        self._gpu = find_gpu(workload.device)
        self._random = random.Random()
        self._disputed_outputs: dict[str, list[Tensor] | None] = {}
        self._too_big: set[str] = set()
        self._warmed: set[str] = set()
        self._stays_throttled = self._has_neighbours = False

    def cases(self) -> list[Case]:
        """The cases that either build has. Loading them also writes the bytecode that pairs will need."""
        described: dict[str, Message] = {}
        failures = []
        with self._arms([]) as arms:
            self._load(arms)
            for arm in arms:
                try:
                    described |= {case["name"]: case for case in arm.cases()}
                except CaseFailedError as failure:
                    failures.append(failure)
            self.frameworks = arms[0].framework, arms[1].framework
        if len(failures) == len(arms):
            raise TorchhoundError(f"The suite {self._workload.suite} fails with both builds, {failures[-1]}")
        return cases_from(self._workload.suite, described.values())

    def pair(self, cases: Sequence[Case]) -> dict[str, Pair]:
        """One more pair for each case, by name."""
        sharing = [case.name for case in cases if not case.cold and case.name not in self._too_big]
        with self._arms(sharing) as arms:
            if sharing:
                self._load(arms)  # or the first case would be charged for the imports
            pairs = {}
            for case in self._random.sample(cases, len(cases)):
                start = time.monotonic()
                pairs[case.name] = replace(self._warm(case, arms), seconds=time.monotonic() - start)
                self._warn_of_neighbours(pairs[case.name])
            return pairs

    def profile(
        self, case: Case, traces: tuple[Path, Path], of_set_up: bool = False
    ) -> list[dict[str, dict[str, float]]] | None:
        """Each arm's operators, with `seconds`, `count` and `bytes` a call. None where they cannot be had.

        `of_set_up` gives totals for the set-up and the first two calls instead, as peak memory does.
        """
        if case.cold:
            return None
        with self._arms([case.name]) as arms:
            sides = self._sides(case, arms)
            with self._loaded(case, sides, set_up=not of_set_up) as turns:
                calls = 0 if of_set_up else min(20, math.ceil(1 / max(turns.take(1), default=1)))
                replies = [
                    side.ask(do="profile", calls=calls, trace=str(trace))
                    for side, trace in zip(sides, traces, strict=True)
                ]
        return None if any(side.failure for side in sides) else [reply["operators"] for reply in replies]

    def _warm(self, case: Case, arms: list[Arm]) -> Pair:
        """A first pair that compiled is measured again: that raises the peak, most often of one arm."""
        if case.cold or case.name in self._warmed:
            return self._unthrottled(case, arms)
        self._warmed.add(case.name)
        before = self._compiled_files()
        pair = self._unthrottled(case, arms)
        return self._unthrottled(case, arms) if is_sound(pair) and self._compiled_files() > before else pair

    def _compiled_files(self) -> int:
        caches = {launch.compile_cache for launch in self._launches if launch.compile_cache}
        return sum(len(files) for cache in caches for _, _, files in os.walk(cache))

    def _unthrottled(self, case: Case, arms: list[Arm]) -> Pair:
        """A pair that was throttled is measured again, unless that did not help the last time."""
        pair, discarded = self._fitting(case, arms), 0
        while was_throttled(pair) and is_sound(pair) and not self._stays_throttled:
            if discarded == _THROTTLED_RETRIES:
                log.warning("The GPU stays throttled, so such pairs are kept. Check its cooling and power.")
                break
            time.sleep(_COOLING_SECONDS)
            pair, discarded = self._fitting(case, arms), discarded + 1
        if is_sound(pair):
            self._stays_throttled = was_throttled(pair)
        return _noting(pair, "throttled_attempts", discarded) if discarded else pair

    def _fitting(self, case: Case, shared: list[Arm]) -> Pair:
        """A shortage of memory is believed only of an arm that had the machine to itself."""
        if case.name not in self._too_big:
            with self._arms([case.name], cold=True) if case.cold else nullcontext(shared) as arms:
                sides = self._sides(case, arms)
                self._measure(case, sides)
            if not any(_was_short_of_memory(side.result()) for side in sides):
                return self._pair_of(case, sides)
            log.info("%s was short of memory: its arms now run one after the other", case.name)
            self._too_big.add(case.name)
        for arm in shared:
            arm.close()
        with self._arms([case.name], cold=case.cold) as arms:
            sides = self._sides(case, arms)
            for side in self._random.sample(sides, len(sides)):
                self._measure(case, [side])
                side.arm.close()
        return _noting(self._pair_of(case, sides), "alone", 1)

    def _measure(self, case: Case, sides: list[Side]) -> None:
        with self._loaded(case, sides) as turns:
            if not case.cold:
                turns.measure()
            turns.finish()

    def _pair_of(self, case: Case, sides: list[Side]) -> Pair:
        control, treatment = sides
        pair = Pair(control.result(), treatment.result())
        if not is_sound(pair) or are_different(self.frameworks):  # which draw other numbers from one seed
            return pair
        output, detail = agreement(control.output, treatment.output, self._disputed_outputs.get(case.name))
        if output == "different":
            self._disputed_outputs.setdefault(case.name, control.output)
        return replace(pair, output=output, output_detail=detail)

    def _warn_of_neighbours(self, pair: Pair) -> None:
        if not self._has_neighbours and any(pair.control.samples.get("gpu_neighbours", ())):
            log.warning("Another process is using the GPU. Expect wider intervals until it ends.")
            self._has_neighbours = True

    @contextmanager
    def _arms(self, cases: list[str], cold: bool = False) -> Iterator[list[Arm]]:
        hash_seed = self._random.randrange(1, 1 << 32)  # one for both, so that it cancels
        launches = [replace(each, compile_cache=None) if cold else each for each in self._launches]
        with tempfile.TemporaryDirectory(prefix="torchhound-") as folder:
            arms = [
                Arm(launch, self._workload, cases, hash_seed, Path(folder, str(number)))
                for number, launch in enumerate(launches)
            ]
            try:
                yield arms
            finally:
                for arm in arms:
                    arm.close()

    def _sides(self, case: Case, arms: list[Arm]) -> list[Side]:
        sides = [Side(arm, case, case.timeout or self._workload.measuring.timeout) for arm in arms]
        sides[0].other, sides[1].other = sides[1], sides[0]
        return sides

    def _load(self, arms: list[Arm]) -> None:
        for arm in self._random.sample(arms, len(arms)):
            arm.launch()
        for arm in arms:
            with suppress(CaseFailedError):  # it is raised again to whoever asks the arm
                arm.cases()

    @contextmanager
    def _loaded(self, case: Case, sides: list[Side], set_up: bool = True) -> Iterator[Turns]:
        """The case, in a process of its own on each side."""
        self._load([side.arm for side in sides])
        cores = self._cores(case)
        for side in self._random.sample(sides, len(sides)):
            side.begin()
            if set_up:
                side.set_up(cores, self._gpu)
        yield Turns(sides, self._workload, self._gpu)
        for side in sides:
            side.arm.end()

    def _cores(self, case: Case) -> list[int]:
        """Cores from the one that we are on, which the kernel has just found to be free."""
        measuring = self._workload.measuring
        if not measuring.pin or not hasattr(os, "sched_getaffinity"):
            return []
        here = psutil.Process().cpu_num()
        allowed = sorted(os.sched_getaffinity(0), key=lambda core: (core < here, core))
        least = 1 if self._workload.device == "cpu" else _CUDA_CORES
        return allowed[: max(measuring.threads, case.cores or 1, least)]


def _was_short_of_memory(arm: ArmResult) -> bool:
    """An allocator that had to free its cache and try again has survived, but was slowed."""
    return arm.status == "out_of_memory" or any(arm.samples.get("device_retries", ()))


def _noting(pair: Pair, metric: str, value: float) -> Pair:
    control, treatment = (
        replace(arm, samples={**arm.samples, metric: (float(value),)}) if arm.samples else arm
        for arm in (pair.control, pair.treatment)
    )
    return replace(pair, control=control, treatment=treatment)

"""Pairs: one fresh process per arm, taking short turns in random order on the same cores."""

import logging
import math
import os
import random
import tempfile
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path

import psutil

from torchhound.base.errors import TorchhoundError
from torchhound.builds.environments import Environment
from torchhound.judge.observations import both_ran
from torchhound.judge.readings import NEED_LONG_PAIRS
from torchhound.measure.arm import Arm, CaseFailedError, Launch, Message, Workload
from torchhound.measure.arm_case import ArmCase
from torchhound.measure.gpu import find_gpu, was_throttled
from torchhound.measure.returned import OutputChecker
from torchhound.measure.turns import Turns
from torchhound.records.results import ArmResult, Case, Frameworks, Pair, are_different
from torchhound.suites.files import cases_from

log = logging.getLogger(__name__)

_CUDA_CORES = 4  # the autograd engine and the driver have threads of their own
_THROTTLED_RETRIES = 2
_COOLING_SECONDS = 5.0
_FAULT_BATCHES, _SLOW_CALL_SECONDS = 3, 0.25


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
        self._referees: defaultdict[str, OutputChecker] = defaultdict(OutputChecker)
        self._closer: Mapping[str, Collection[str]] = {}
        self._apart: set[str] = set()
        """The cases whose arms cannot run together."""
        self._no_clash: set[str] = set()
        self._warmed: set[str] = set()
        self._stays_throttled = self._has_neighbours = False

    def cases(self) -> list[Case]:
        """The cases that either build has. Loading them also writes the bytecode that pairs will need."""
        described: dict[str, Message] = {}
        failures, suite = [], self._workload.suite
        with self._arms([]) as arms:
            self._load(arms)
            for arm in arms:
                try:
                    described |= {case["name"]: case for case in arm.cases()}
                except CaseFailedError as failure:
                    failures.append(failure)
            self.frameworks = arms[0].framework, arms[1].framework
        if len(failures) == len(arms):
            raise TorchhoundError(f"The suite {suite.path} fails with both builds, {failures[-1]}")
        return cases_from(suite.source, described.values())

    def pair(
        self, cases: Sequence[Case], closer: Mapping[str, Collection[str]] | None = None
    ) -> dict[str, Pair]:
        """One more pair for each case, by name.

        `closer` names the metrics of each case that deserve a closer look, which takes time: a longer pair
        for `NEED_LONG_PAIRS`, and another process in each arm for `page_faults`.
        """
        self._closer = closer or {}
        sharing = [case.name for case in cases if not case.cold and case.name not in self._apart]
        with self._arms(sharing) as arms:
            if sharing:
                self._load(arms)  # or the first case would be charged for the imports
            pairs = {}
            for case in self._random.sample(cases, len(cases)):
                start = time.monotonic()
                pair = self._with_page_faults(self._warm(case, arms), case, arms)
                pairs[case.name] = replace(pair, seconds=time.monotonic() - start)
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

    def executed_files(self, case: Case) -> set[str]:
        """The installed Python files that the set-up or a call runs in either arm, as paths in a wheel."""
        with self._arms([case.name]) as arms:
            sides = self._sides(case, arms)
            with self._loaded(case, sides, set_up=False):
                paths = [path for side in sides for path in side.ask(do="executed_files").get("paths", ())]
        return {path.rpartition("-packages/")[2] for path in paths if "-packages/" in path}

    def _with_page_faults(self, pair: Pair, case: Case, arms: list[Arm]) -> Pair:
        """The steady allocator cannot be undone, so the faults that users pay take a process of their own."""
        is_wanted = "page_faults" in self._closer.get(case.name, ()) and not case.cold
        if not (is_wanted and self._workload.measuring.steady_allocator and both_ran(pair)):
            return pair
        self._load(arms)
        is_slow = min(pair.control.samples["latency"]) > _SLOW_CALL_SECONDS
        sides, counted = self._sides(case, arms), {}
        for side in self._random.sample(sides, len(sides)):
            side.begin()
            counted[side] = side.count_faults(self._cores(case), 1 if is_slow else _FAULT_BATCHES)
            side.arm.end()
        failures = [side.failure.status for side in sides if side.failure]
        if len(failures) == len(sides) or "timeout" in failures:
            return pair
        # A use of freed memory may crash only here, where the memory has gone back to the system.
        control, treatment = (
            side.result() if side.failure else _with_samples(timed, counted[side])
            for side, timed in zip(sides, (pair.control, pair.treatment), strict=True)
        )
        return replace(pair, control=control, treatment=treatment)

    def _warm(self, case: Case, arms: list[Arm]) -> Pair:
        """A first pair that compiled is measured again: that raises the peak, most often of one arm."""
        if case.cold or case.name in self._warmed:
            return self._unthrottled(case, arms)
        self._warmed.add(case.name)
        before = self._compiled_files()
        pair = self._unthrottled(case, arms)
        return self._unthrottled(case, arms) if both_ran(pair) and self._compiled_files() > before else pair

    def _compiled_files(self) -> int:
        caches = {launch.compile_cache for launch in self._launches if launch.compile_cache}
        return sum(len(files) for cache in caches for _, _, files in os.walk(cache))

    def _unthrottled(self, case: Case, arms: list[Arm]) -> Pair:
        """A pair that was throttled is measured again, unless that did not help the last time."""
        pair, discarded = self._fitting(case, arms), 0
        while was_throttled(pair) and both_ran(pair) and not self._stays_throttled:
            if discarded == _THROTTLED_RETRIES:
                log.warning("The GPU stays throttled, so such pairs are kept. Check its cooling and power.")
                break
            time.sleep(_COOLING_SECONDS)
            pair, discarded = self._fitting(case, arms), discarded + 1
        if both_ran(pair):
            self._stays_throttled = was_throttled(pair)
        return _noting(pair, "throttled_attempts", discarded) if discarded else pair

    def _fitting(self, case: Case, shared: list[Arm]) -> Pair:
        """A shortage of memory, or of a port or a lock, is believed only of an arm that ran by itself."""
        if case.name not in self._apart:
            with self._arms([case.name], cold=True) if case.cold else nullcontext(shared) as arms:
                sides = self._sides(case, arms)
                refused = self._measure(case, sides)
                is_short = any(_was_short_of_memory(side.result()) for side in sides)
                if not (is_short or (refused and self._clashes(case, refused))):
                    return self._pair_of(case, sides)
            reason = "was short of memory" if is_short else "cannot be set up twice at once"
            log.info("%s %s: its arms now run one after the other", case.name, reason)
            self._apart.add(case.name)
        for arm in shared:
            arm.close()
        with self._arms([case.name], cold=case.cold) as arms:
            sides = self._sides(case, arms)
            for side in self._random.sample(sides, len(sides)):
                self._measure(case, [side])
                side.arm.close()
        return _noting(self._pair_of(case, sides), "alone", 1)

    def _clashes(self, case: Case, refused: ArmCase) -> bool:
        """Whether the other arm fails as well when it sets up second. Otherwise the failure is real."""
        if case.name in self._no_clash:
            return False
        self._no_clash.add(case.name)
        sides = self._sides(case, [refused.arm, refused.other.arm])
        with self._loaded(case, sides):
            refused_too = _refused(sides)
        return refused_too is not None

    def _measure(self, case: Case, sides: list[ArmCase]) -> ArmCase | None:
        """Gives the side that set up second, if it alone failed to."""
        sides = self._random.sample(sides, len(sides))
        with self._loaded(case, sides) as turns:
            refused = _refused(sides)
            if not case.cold:
                turns.measure(long=not NEED_LONG_PAIRS.isdisjoint(self._closer.get(case.name, ())))
            turns.finish()
        return refused

    def _pair_of(self, case: Case, sides: list[ArmCase]) -> Pair:
        control, treatment = sides
        pair = Pair(control.result(), treatment.result())
        if not both_ran(pair) or are_different(self.frameworks):  # which draw other numbers from one seed
            return pair
        output, detail = self._referees[case.name].compare(control.returned, treatment.returned)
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

    def _sides(self, case: Case, arms: list[Arm]) -> list[ArmCase]:
        sides = [ArmCase(arm, case, case.timeout or self._workload.measuring.timeout) for arm in arms]
        sides[0].other, sides[1].other = sides[1], sides[0]
        return sides

    def _load(self, arms: list[Arm]) -> None:
        for arm in self._random.sample(arms, len(arms)):
            arm.launch()
        for arm in arms:
            with suppress(CaseFailedError):  # it is raised again to whoever asks the arm
                arm.cases()

    @contextmanager
    def _loaded(self, case: Case, sides: list[ArmCase], set_up: bool = True) -> Iterator[Turns]:
        """The case, in a process of its own on each side. They set up in the order given."""
        self._load([side.arm for side in sides])
        cores = self._cores(case)
        for side in sides:
            side.begin()
        for side in sides:
            if set_up:
                side.set_up(cores, self._gpu)
            else:
                side.ask(do="open", cores=cores)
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


def _refused(sides: list[ArmCase]) -> ArmCase | None:
    """The second side, if only its set-up failed."""
    first, last = sides[0], sides[-1]
    if first.failure or not last.failure or last.failure.status == "unsupported":
        return None
    return None if last.failure.detail.startswith("on import: ") else last


def _was_short_of_memory(arm: ArmResult) -> bool:
    """An allocator that had to free its cache and try again has survived, but was slowed."""
    return arm.status == "out_of_memory" or any(arm.samples.get("device_retries", ()))


def _noting(pair: Pair, metric: str, value: float) -> Pair:
    control, treatment = (_with_samples(arm, {metric: value}) for arm in (pair.control, pair.treatment))
    return replace(pair, control=control, treatment=treatment)


def _with_samples(arm: ArmResult, values: Mapping[str, float]) -> ArmResult:
    more = {metric: (float(value),) for metric, value in values.items()}
    return replace(arm, samples={**arm.samples, **more}) if arm.samples else arm

"""Measures pairs. In a pair, one fresh process for each build takes short turns on the same cores."""

import logging
import random
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean

from torchhound.base.errors import TorchhoundError
from torchhound.builds.environments import Environment
from torchhound.builds.failures import mistake_or_outage
from torchhound.judge.observations import both_ran, observation
from torchhound.judge.readings import NEED_LONG_PAIRS
from torchhound.measure.arm import Arm, CaseFailedError, Launch, Message, Workload
from torchhound.measure.case_process import CaseProcess
from torchhound.measure.compile_cache import IMPORTS, CompileCache
from torchhound.measure.extra_readings import in_both_arms, with_counts, with_page_faults
from torchhound.measure.gpu import find_gpu, was_throttled
from torchhound.measure.listing import collection_failure
from torchhound.measure.output_checker import CallOutputs, OutputChecker
from torchhound.measure.screen import Screen
from torchhound.measure.thread_counts import by_threads, fit_threads
from torchhound.measure.turns import Turns, is_lopsided
from torchhound.measure.worker_supply import WorkerSupply
from torchhound.measure.workers import load
from torchhound.records.counts import Count, counts_in
from torchhound.records.metrics import METRICS, Policy
from torchhound.records.results import ArmResult, Case, CaseResult, Frameworks, Pair, are_different
from torchhound.suites.files import cases_from

log = logging.getLogger(__name__)

_THROTTLED_RETRIES = 2
_MOST_STRETCH = 4
_LARGE_CHANGE = 0.15
_COOLING_SECONDS = 5.0

Through = Callable[[Case, Callable[[], Pair]], Pair]
"""Gets a case and the function that measures its pair, and calls that function."""


def directly(case: Case, measure: Callable[[], Pair]) -> Pair:
    return measure()


class PairRunner:
    """Runs cases in the environments of two builds."""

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
        self._folders = [tempfile.TemporaryDirectory(prefix="torchhound-") for _ in range(2)]
        launches = zip(
            map(Launch, (control, treatment), frameworks, compile_caches), self._folders, strict=True
        )
        self._launches = [replace(launch, job_folder=Path(folder.name)) for launch, folder in launches]
        self._workload = workload
        self._gpu = find_gpu(workload.device)
        self._random = random.Random()
        self._output_checkers: defaultdict[str, OutputChecker] = defaultdict(OutputChecker)
        self._closer: Mapping[str, Collection[str]] = {}
        self._sequential: set[str] = set()
        """The cases whose arms must run one after the other."""
        self._clash_checked: set[str] = set()
        self._warmed: set[str] = set()
        self._stays_throttled = self._has_neighbours = False
        self._workers = WorkerSupply(self._launches, workload)
        self._caches = [CompileCache(folder) for folder in compile_caches if folder]
        self._log_ratios: defaultdict[str, list[float]] = defaultdict(list)
        self._request_seconds: defaultdict[str, tuple[dict[str, float], ...]] = defaultdict(lambda: ({}, {}))
        """By case and arm, how long its requests have taken. That limits how long the other arm may hang."""
        self._stretch = 1.0
        """How many times longer this round's pairs are, for cases that the usual pairs have left in doubt."""

    def close(self) -> None:
        self._workers.discard_waiting()
        for folder in self._folders:
            folder.cleanup()

    def cases(self) -> list[Case]:
        """The cases that either build has. The workers that list them are kept for the next pair."""
        described: dict[str, Message] = {}
        failures, suite = [], self._workload.suite
        workers = self._workers.take([], with_links=False)
        self._workers.keep(workers)
        load(arms := workers.arms)
        for arm in arms:
            try:
                for case in arm.cases():  # one that a build skips keeps the other's definition and timeout
                    if not (case.get("skipped") and case["name"] in described):
                        described[case["name"]] = case
            except CaseFailedError as failure:
                failures.append(failure)
        self.frameworks = arms[0].framework, arms[1].framework
        self._note_compiled(IMPORTS)
        if len(failures) == len(arms):
            # A crash or a timeout may be the machine's fault, and so is worth another try.
            error = mistake_or_outage if all(each.status == "error" for each in failures) else TorchhoundError
            raise error(f"The suite {suite.name} fails with both builds, {failures[-1]}")
        if cause := collection_failure(arms):
            hint = ". To install a package, use --with" if "ModuleNotFoundError" in cause else ""
            raise mistake_or_outage(f"The suite {suite.name} fails with both builds, {cause}{hint}")
        return fit_threads(cases_from(suite.source, described.values()))

    def pair(
        self,
        cases: Sequence[Case],
        closer: Mapping[str, Collection[str]] | None = None,
        through: Through = directly,
    ) -> dict[str, Pair]:
        """Measure one pair for each case, and return the pairs by case name.

        `closer` names, for each case, the metrics to measure with extra effort. Those in `NEED_LONG_PAIRS`
        make the pair longer, and `page_faults` and `counts` each take another process in each arm.
        """
        self._closer = closer or {}
        apart = [case for case in cases if case.cold or case.name in self._sequential]
        groups: dict[tuple[int, bool], list[Case]] = {}
        for case in self._random.sample(cases, len(cases)):
            if not (case.cold or case.name in self._sequential):
                with_links = case.name in self._warmed and self._may_move(case)
                groups.setdefault((case.threads or 0, with_links), []).append(case)
        pairs: dict[str, Pair] = {}
        rounds = sorted(groups.items())
        for number, ((_, with_links), group) in enumerate(rounds, start=1):
            upcoming = rounds[number % len(rounds)][1] if number < len(rounds) or not apart else []
            # The first round is long, and leaves time to import for several of the rounds that must follow.
            to_come = Policy.min_pairs - 1 - min(len(self._log_ratios[case.name]) for case in group)
            ahead = max(to_come, 1) if len(rounds) == 1 else 1
            pairs |= self._round(group, with_links, upcoming, ahead, through)
        for case in self._random.sample(apart, len(apart)):
            self._workers.discard_waiting()
            with self._arms([case.name], threads=case.threads) as arms:
                pairs[case.name] = through(case, partial(self._whole_pair, case, arms))
        return pairs

    def screen(
        self, cases: Sequence[Case], seen: Callable[[str], object] | None = None
    ) -> Iterator[CaseResult]:
        """The cases that look unchanged after a few calls, and so need no pairs."""
        return Screen(self._workers, self._workload, self._processes, self._note_compiled).passed(cases, seen)

    def visit(self, cases: Sequence[Case], use: Callable[[Case, list[CaseProcess]], object]) -> None:
        """Give `use` each case with a fresh process in each arm, which has not set the case up yet."""
        warm = by_threads(case for case in cases if not case.cold)
        for group in (*warm, *([case] for case in cases if case.cold)):
            with self._arms([case.name for case in group], group[0].cold, group[0].threads) as arms:
                for case in group:
                    processes = self._processes(case, arms)
                    with self._started(case, processes, set_up=False):
                        use(case, processes)

    def counts(self, case: Case) -> tuple[Count, ...]:
        """The exact counts of one call, with no timing."""
        if case.cold:
            return ()
        with self._arms([case.name], threads=case.threads) as arms:
            load(arms)
            counted = (process.counts() for process in self._processes(case, arms))
            return counts_in(*({name: [value] for name, value in each.items()} for each in counted))

    def executed_files(self, case: Case) -> set[str]:
        """The installed Python files that the set-up or a call runs in either arm, as paths in a wheel."""
        with self._arms([case.name], threads=case.threads) as arms:
            processes = self._processes(case, arms)
            with self._started(case, processes, set_up=False):
                paths = [path for each in processes for path in each.ask("executed_files").get("paths", ())]
        return {path.rpartition("-packages/")[2] for path in paths if "-packages/" in path}

    def _round(
        self, cases: list[Case], with_links: bool, upcoming: list[Case], ahead: int, through: Through
    ) -> dict[str, Pair]:
        """Measure cases with one fresh worker for each arm, while those for `ahead` more rounds start."""
        names = [case.name for case in cases]
        workers = self._workers.loaded(names, with_links, cases[0].threads)
        try:
            self._note_compiled(IMPORTS)
            # With few cases left, the imports cost the most, and fewer, longer pairs decide sooner.
            share = workers.slow_import_seconds / len(cases) / self._workload.measuring.seconds
            self._stretch = min(max(2 * share, 1), _MOST_STRETCH)
            self._workers.start_ahead(workers, cases, upcoming, all(map(self._may_move, upcoming)), ahead)
            return {case.name: through(case, partial(self._whole_pair, case, workers.arms)) for case in cases}
        finally:
            workers.close()

    def _may_move(self, case: Case) -> bool:
        """Whether the case can run under a new path. Compiled code would have to be compiled again there."""
        return not any(cache.is_used_by(name) for cache in self._caches for name in (IMPORTS, case.name))

    def _whole_pair(self, case: Case, arms: list[Arm]) -> Pair:
        start = time.monotonic()
        pair = self._warmed_pair(case, arms)
        if both_ran(pair) and not (case.cold or _is_lopsided(pair)):
            pair = self._with_extra_readings(pair, case, arms)
        if self._closer.get(case.name):
            self._note_compiled(case.name)
        if (log_ratio := observation(pair, "latency")) is not None:
            self._log_ratios[case.name].append(log_ratio)
        self._warn_of_neighbours(pair)
        return replace(pair, seconds=time.monotonic() - start)

    def _with_extra_readings(self, pair: Pair, case: Case, arms: list[Arm]) -> Pair:
        wanted = self._closer.get(case.name, ())
        if "page_faults" in wanted and self._workload.measuring.steady_allocator:
            load(arms)
            pair = with_page_faults(pair, self._processes(case, arms), self._workers.cores(case))
        if "counts" in wanted and both_ran(pair) and not are_different(self.frameworks):
            load(arms)
            pair = with_counts(pair, self._processes(case, arms))
        return pair

    def _warmed_pair(self, case: Case, arms: list[Arm]) -> Pair:
        """Repeat a pair that compiled code for the first time. That raises peak memory, often in one arm."""
        if case.cold:
            return self._unthrottled_pair(case, arms)
        self._tune_again(case, arms)
        may_repeat = case.name not in self._warmed or self._may_move(case)
        self._warmed.add(case.name)
        pair = self._unthrottled_pair(case, arms)
        if not (self._note_compiled(case.name) and may_repeat and both_ran(pair)):
            return pair
        pair = self._unthrottled_pair(case, arms)
        self._note_compiled(case.name)
        return pair

    def _tune_again(self, case: Case, arms: list[Arm]) -> None:
        """Draw autotuning's picks anew, in processes of their own, since tuning takes time and memory."""
        if not sum(cache.forget_picks(case.name) for cache in self._caches):
            return
        for process in self._processes(case, arms):
            process.begin()
            process.set_up(self._workers.cores(case), self._gpu)
            process.arm.end()
        self._note_compiled(case.name)

    def _note_compiled(self, name: str) -> bool:
        return sum(cache.note_additions(name) for cache in self._caches) > 0

    def _unthrottled_pair(self, case: Case, arms: list[Arm]) -> Pair:
        """Repeat a pair during which the GPU was throttled, unless repeating did not help the last time."""
        pair, discarded = self._run_pair(case, arms), 0
        while was_throttled(pair) and both_ran(pair) and not self._stays_throttled:
            if discarded == _THROTTLED_RETRIES:
                log.warning("The GPU stays throttled, so such pairs are kept. Check its cooling and power.")
                break
            time.sleep(_COOLING_SECONDS)
            pair, discarded = self._run_pair(case, arms), discarded + 1
        if both_ran(pair):
            self._stays_throttled = was_throttled(pair)
        return in_both_arms(pair, throttled_attempts=discarded) if discarded else pair

    def _run_pair(self, case: Case, shared: list[Arm]) -> Pair:
        """Run the arms together, or one after the other if they compete for memory, a port or a lock."""
        if case.name not in self._sequential:
            own = self._arms([case.name], cold=True, threads=case.threads)
            with own if case.cold else nullcontext(shared) as arms:
                processes = self._processes(case, arms)
                failed = self._measure(case, processes)
                is_short = any(_was_short_of_memory(process.result()) for process in processes)
                if not (is_short or (failed and self._clashes(case, arms, failed))):
                    return self._pair_of(case, processes)
            reason = "was short of memory" if is_short else "cannot be set up twice at once"
            log.info("%s %s: its arms now run one after the other", case.name, reason)
            self._sequential.add(case.name)
        for arm in shared:
            arm.close()
        self._workers.discard_waiting()
        with self._arms([case.name], case.cold, case.threads) as arms:
            processes = self._processes(case, arms)
            for process in self._random.sample(processes, len(processes)):
                self._measure(case, [process])
                process.arm.close()
        return in_both_arms(self._pair_of(case, processes), alone=1)

    def _clashes(self, case: Case, arms: list[Arm], failed: CaseProcess) -> bool:
        """Whether the other arm fails as well when it sets up second. Otherwise the failure is real."""
        if case.name in self._clash_checked:
            return False
        self._clash_checked.add(case.name)
        processes = sorted(self._processes(case, arms), key=lambda process: process.arm is not failed.arm)
        with self._started(case, processes):
            also_failed = _failed_second(processes)
        return also_failed is not None

    def _measure(self, case: Case, processes: list[CaseProcess]) -> CaseProcess | None:
        """Measure the processes. Return the one that set up second, if only its set-up failed."""
        processes = self._random.sample(processes, len(processes))
        with self._started(case, processes) as turns:
            failed = _failed_second(processes)
            if not case.cold:
                is_long = not NEED_LONG_PAIRS.isdisjoint(self._closer.get(case.name, ()))
                stretch = self._stretch if len(self._log_ratios[case.name]) >= Policy.min_pairs else 1
                turns.measure(is_long, self._known_change(case) if stretch == 1 else None, stretch)
            turns.finish()
        return failed

    def _known_change(self, case: Case) -> float | None:
        """The earlier pairs' log ratio, if it is so small or so large that brief pairs will do."""
        if not (earlier := self._log_ratios[case.name]):
            return None
        return None if METRICS["latency"].floor <= abs(change := fmean(earlier)) < _LARGE_CHANGE else change

    def _pair_of(self, case: Case, processes: list[CaseProcess]) -> Pair:
        control, treatment = processes
        pair = Pair(control.result(), treatment.result())
        return self._with_output(pair, case, control.returned, treatment.returned)

    def _with_output(self, pair: Pair, case: Case, control: CallOutputs, treatment: CallOutputs) -> Pair:
        if not both_ran(pair) or are_different(self.frameworks):  # their random inputs would differ
            return pair
        output, detail = self._output_checkers[case.name].compare(control, treatment)
        return replace(pair, output=output, output_detail=detail)

    def _warn_of_neighbours(self, pair: Pair) -> None:
        if not self._has_neighbours and any(pair.control.samples.get("gpu_neighbours", ())):
            log.warning("Another process is using the GPU. Expect wider intervals until it ends.")
            self._has_neighbours = True

    @contextmanager
    def _arms(self, cases: list[str], cold: bool = False, threads: int | None = None) -> Iterator[list[Arm]]:
        if cold:
            workers = self._workers.cold(cases, threads)
        else:
            workers = self._workers.take(cases, with_links=False, threads=threads)
        try:
            yield workers.arms
        finally:
            workers.close()

    def _processes(self, case: Case, arms: list[Arm]) -> list[CaseProcess]:
        timeout = case.timeout or self._workload.measuring.timeout
        processes = [
            CaseProcess(arm, case, timeout, longest)
            for arm, longest in zip(arms, self._request_seconds[case.name], strict=True)
        ]
        processes[0].other, processes[1].other = processes[1], processes[0]
        return processes

    @contextmanager
    def _started(self, case: Case, processes: list[CaseProcess], set_up: bool = True) -> Iterator[Turns]:
        """Start the processes, set them up in the order given, and end them afterwards."""
        load([process.arm for process in processes])
        cores = self._workers.cores(case)
        for process in processes:
            process.begin()
        for process in processes:
            if set_up:
                process.set_up(cores, self._gpu)
            else:
                process.ask("open", cores=cores)
        yield Turns(processes, self._workload, self._gpu)
        for process in processes:
            process.arm.end()


def _failed_second(processes: list[CaseProcess]) -> CaseProcess | None:
    """The second process, if only its set-up failed."""
    first, last = processes[0], processes[-1]
    if first.failure or not last.failure or last.failure.status == "unsupported":
        return None
    return None if last.failure.detail.startswith("on import: ") else last


def _is_lopsided(pair: Pair) -> bool:
    return is_lopsided([min(arm.samples["latency"]) for arm in (pair.control, pair.treatment)])


def _was_short_of_memory(arm: ArmResult) -> bool:
    """This includes a GPU allocator that had to free its cache and retry, which slows the case."""
    return arm.status == "out_of_memory" or any(arm.samples.get("device_retries", ()))

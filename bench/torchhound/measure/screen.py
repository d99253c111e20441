"""The screen: a few calls of every case of a large run, to find the cases that deserve pairs.

Many cases share one process in each arm, so a case may disturb the next. That cannot cause a signal, because
pairs start afresh.
"""

import logging
import random
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Literal

from torchhound.judge.screen import LEAST_TURNS, MOST_TURNS, glance, memory_differs
from torchhound.measure.arm import Arm, Workload
from torchhound.measure.case_process import CaseProcess, keep_output
from torchhound.measure.outputs import compare
from torchhound.measure.thread_counts import by_threads
from torchhound.measure.turns import Turns, is_lopsided
from torchhound.measure.worker_supply import WorkerSupply
from torchhound.measure.workers import load
from torchhound.records.results import Case, CaseResult, Screening

log = logging.getLogger(__name__)

# This limits what piles up in a process, such as cached kernels. A new one must open the GPU again.
_CASES_A_PROCESS = {"cpu": 100, "cuda": 400}
# Giving up too early only sends the case to pairs, which wait longer.
_HUNG_SECONDS = 3
_LEAST_SECONDS = 1e-12
_PROGRESS_SECONDS = 15

# A look costs far less than pairs, so a case gets further looks until its doubts add up to 1.
_Doubt = Literal["noisy", "changed", "needs_pairs"]
_DOUBTS: dict[_Doubt, float] = {"noisy": 0.25, "changed": 0.5, "needs_pairs": 1}
_Outcome = Screening | _Doubt


class Screen:
    def __init__(
        self,
        workers: WorkerSupply,
        workload: Workload,
        processes: Callable[[Case, list[Arm]], list[CaseProcess]],
        after_case: Callable[[str], object],
    ) -> None:
        self._workers = workers
        self._workload = workload
        self._processes = processes
        self._after_case = after_case

    def passed(
        self, cases: Sequence[Case], seen: Callable[[str], object] | None = None
    ) -> Iterator[CaseResult]:
        """The cases that look unchanged, at the first look or at a later one with new workers.

        `seen` is told the name of each case that has had a look.
        """
        action, doubts = "Screening", dict.fromkeys((case.name for case in cases), 0.0)
        while cases:
            doubtful, due = [], 0.0
            for number, (case, outcome) in enumerate(self._look_at_all(cases)):
                if seen:
                    seen(case.name)
                if time.monotonic() > due:
                    log.info("%s: %d of %d cases done", action, number, len(cases))
                    due = time.monotonic() + _PROGRESS_SECONDS
                if isinstance(outcome, Screening):
                    yield CaseResult(case, screening=outcome)
                    continue
                doubts[case.name] += _DOUBTS[outcome]
                if doubts[case.name] < 1:
                    doubtful.append(case)
            action, cases = "Looking again", doubtful

    def _look_at_all(self, cases: Sequence[Case]) -> Iterator[tuple[Case, _Outcome]]:
        for group in by_threads(cases):
            yield from self._look_at_group(group)

    def _look_at_group(self, cases: Sequence[Case]) -> Iterator[tuple[Case, _Outcome]]:
        names = [case.name for case in cases]
        with closing(self._workers.loaded(names, with_links=False, threads=cases[0].threads)) as workers:
            for batch in self._batches(cases):
                for case in batch:
                    start = time.monotonic()
                    processes = self._processes(case, workers.arms)
                    outcome = self._look(case, processes)
                    if any(process.failure for process in processes):
                        _end(workers.arms)  # in both arms, so that they have run the same cases
                    self._after_case(case.name)
                    if isinstance(outcome, Screening):
                        outcome = replace(outcome, seconds=time.monotonic() - start)
                    yield case, outcome
                _end(workers.arms)

    def _batches(self, cases: Sequence[Case]) -> Iterator[list[Case]]:
        """The order is random, so that no case always follows one that disturbs it."""
        size = _CASES_A_PROCESS[self._workload.device.partition(":")[0]]
        sharing = [case for case in random.sample(cases, len(cases)) if case.shares_process]
        yield from (sharing[start : start + size] for start in range(0, len(sharing), size))
        yield from ([case] for case in cases if not case.shares_process)

    def _look(self, case: Case, processes: list[CaseProcess]) -> _Outcome:
        load([process.arm for process in processes])
        cores, peaks = self._workers.cores(case), []
        for process in processes:  # the control goes first, and its time sets the treatment's limit
            process.hung_seconds = _HUNG_SECONDS
            if not process.arm.case_pid:
                process.begin(is_shared=True)
            process.ask("switch", case=case.name, cores=cores)
            path = process.arm.folder / "output"
            if not (reply := process.ask("set_up", outputs=[str(path)])):
                return "needs_pairs"
            keep_output(process.returned, reply["calls"][0], path)
            process.first_seconds = reply["calls"][0]["own_time"]
            peaks.append(reply["peaks"])
        old, new = (process.returned.outputs[0] for process in processes)
        outputs = compare(old, new, frozenset())
        if outputs.differences or outputs.is_one_sided:
            return "needs_pairs"
        if is_lopsided([process.first_seconds for process in processes]):
            return "needs_pairs"
        return "changed" if any(map(memory_differs, *peaks)) else self._take_turns(processes)

    def _take_turns(self, processes: list[CaseProcess]) -> _Outcome:
        turns = Turns(processes, self._workload, None)
        loops, screening = turns.calibrate(), Screening()
        for number in range(1, MOST_TURNS + 1):
            if len(replies := turns.ask(loops)) < len(processes):
                return "needs_pairs"
            control, treatment = (max(replies[each]["own_time"], _LEAST_SECONDS) for each in processes)
            screening = Screening((*screening.control, control), (*screening.treatment, treatment))
            if number >= LEAST_TURNS and glance(screening).is_clear:
                break
        for process in processes:
            process.tear_down()
        if any(process.failure for process in processes):
            return "needs_pairs"
        seen = glance(screening)
        return screening if seen.passes else "changed" if seen.looks_changed else "noisy"


def _end(arms: Sequence[Arm]) -> None:
    for arm in arms:
        arm.end()

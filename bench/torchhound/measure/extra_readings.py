"""Adds the readings that need processes of their own to a timed pair: exact counts, and page faults."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import replace

from torchhound.measure.case_process import CaseProcess
from torchhound.records.results import ArmResult, Pair

_FAULT_BATCHES, _SLOW_CALL_SECONDS = 3, 0.25


def with_counts(pair: Pair, processes: Sequence[CaseProcess]) -> Pair:
    """Counting would disturb the timed processes, so these are new. A failure only loses the counts."""
    control, treatment = (process.counts() for process in processes)
    return replace(
        pair, control=_with_samples(pair.control, control), treatment=_with_samples(pair.treatment, treatment)
    )


def with_page_faults(pair: Pair, processes: Sequence[CaseProcess], cores: list[int]) -> Pair:
    """Count page faults with glibc's defaults. That takes new processes, as mallopt cannot be undone."""
    is_slow = min(pair.control.samples["latency"]) > _SLOW_CALL_SECONDS
    counted = {}
    for process in random.sample(processes, len(processes)):
        process.begin()
        counted[process] = process.count_faults(cores, 1 if is_slow else _FAULT_BATCHES)
        process.arm.end()
    failures = [process.failure.status for process in processes if process.failure]
    if len(failures) == len(processes) or "timeout" in failures:
        return pair
    # A use of freed memory may crash only here, where the memory has gone back to the system.
    control, treatment = (
        process.result() if process.failure else _with_samples(timed, counted[process])
        for process, timed in zip(processes, (pair.control, pair.treatment), strict=True)
    )
    return replace(pair, control=control, treatment=treatment)


def in_both_arms(pair: Pair, **values: float) -> Pair:
    control, treatment = (_with_samples(arm, values) for arm in (pair.control, pair.treatment))
    return replace(pair, control=control, treatment=treatment)


def _with_samples(arm: ArmResult, values: Mapping[str, float]) -> ArmResult:
    more = {metric: (float(value),) for metric, value in values.items()}
    return replace(arm, samples={**arm.samples, **more}) if arm.samples else arm

"""Decides how many threads a case gets on this machine, if the case sets its own."""

import logging
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace

from torchhound.base.ids import digest
from torchhound.measure.spare import core_quota, physical_core
from torchhound.records.results import ALL_THREADS, Case

log = logging.getLogger(__name__)


def fit_threads(cases: Sequence[Case]) -> list[Case]:
    """No case gets more threads than there are cores: it would only measure how they wait for each other.

    The number that a case gets is part of its definition, so a series never mixes two numbers.
    """
    cores = os.sched_getaffinity(0)
    most = max(int(min(len(cores), core_quota())), 1)
    physical = min(len(set(map(physical_core, cores))), most)
    if cut := [case.name for case in cases if most < (case.threads or 0) < ALL_THREADS]:
        names = ", ".join(cut[:3]) + (f" and {len(cut) - 3} more" if cut[3:] else "")
        log.warning("The threads of %s are limited to %d, the number of cores here.", names, most)

    def fit(case: Case) -> Case:
        if case.threads is None:
            return case
        threads = physical if case.threads == ALL_THREADS else min(case.threads, most)
        return replace(case, threads=threads, definition=digest(case.definition, threads))

    return list(map(fit, cases))


def by_threads(cases: Iterable[Case]) -> list[list[Case]]:
    """Group the cases that can share workers. A worker's number of threads is fixed when it starts."""
    groups: dict[int | None, list[Case]] = {}
    for case in cases:
        groups.setdefault(case.threads, []).append(case)
    return list(groups.values())

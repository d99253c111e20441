"""Counts: quantities of one call that repeat exactly. A count alone is never a signal."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from torchhound.records.results import CaseResult

Samples = Mapping[str, Sequence[float]]

COUNT_UNITS = {
    "python_calls": "calls",
    "aten_operators": "operators",
    "allocated_bytes": "B",
    "kernel_launches": "launches",
    "device_synchronizations": "synchronizations",
    "graph_breaks": "breaks",
    "recompilations": "recompilations",
}


@dataclass(frozen=True)
class Count:
    count: str
    control: int
    treatment: int

    @property
    def changed(self) -> bool:
        return self.control != self.treatment

    @property
    def unit(self) -> str:
        return COUNT_UNITS[self.count]


def counts_in(control: Samples, treatment: Samples) -> tuple[Count, ...]:
    """The counts that both arms have."""
    names = (name for name in COUNT_UNITS if name in control and name in treatment)
    return tuple(Count(name, int(control[name][0]), int(treatment[name][0])) for name in names)


def counts_of(result: CaseResult) -> tuple[Count, ...]:
    """From the one pair that took them."""
    found = (counts_in(pair.control.samples, pair.treatment.samples) for pair in result.pairs)
    return next(filter(None, found), ())


def has_changed_count(result: CaseResult) -> bool:
    return any(each.changed for each in counts_of(result))

"""What the planner is told, and the steps that it answers with.

Positions run from 0, the good end, to `size - 1`, the bad end, along first parents.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

REFERENCE = 0


@dataclass(frozen=True)
class Evidence:
    """Everything that a bisection has learnt so far.

    An observation is one pair's harm: a log ratio that is positive when the treatment is worse or, with
    `failures`, the treatment's failure (1 or 0) less the control's.
    """

    size: int
    built: frozenset[int]
    untestable: frozenset[int]
    probes: Mapping[int, tuple[float, ...]]
    """Observations of each position against the reference."""
    confirmations: Mapping[tuple[int, int], tuple[float, ...]]
    """Fresh observations by (control, treatment), which play no part in selecting that gap."""
    floor: float = 0.02
    """The smallest change worth a culprit, as a fraction."""
    failures: bool = False
    ranks: tuple[int, ...] | None = None
    """How likely each position is to be the culprit. It orders the probes, and is no evidence."""
    is_compiled: bool = False
    """Whether a build costs a compilation, so that none is made only to be on the safe side."""
    reverts: Mapping[int, int] = field(default_factory=dict)
    """For a position that the history says was reverted, the position of its revert. A hint, not a proof."""


@dataclass(frozen=True)
class Budget:
    """Totals for the whole bisection, its ends included. `width` builds may run side by side.

    Only positions in `built` count as builds: the planner cannot tell which untestable ones were tried.
    """

    builds: int = 40
    pairs: int = 2000
    width: int = 1
    out_of_time: bool = False


@dataclass(frozen=True)
class BuildStep:
    """Add each position to `built`, or else to `untestable`."""

    positions: tuple[int, ...]


@dataclass(frozen=True)
class MeasureStep:
    """Add from one to `pairs` observations to the evidence, or else mark the treatment untestable."""

    control: int
    treatment: int
    pairs: int
    confirming: bool = False


@dataclass(frozen=True)
class Gap:
    """The commits from `good + 1` to `bad`.

    `harm` and its bounds are in the observations' unit, and come from the confirmation alone.
    """

    good: int
    bad: int
    probability: float
    harm: float | None
    low: float | None
    high: float | None
    confirmed: bool


@dataclass(frozen=True)
class StopStep:
    """The answer. `harm` is the estimate between the two ends; only `found` blames its `culprits`."""

    outcome: Literal["found", "not_reproduced", "inconclusive"]
    culprits: tuple[Gap, ...] = ()
    reason: str = ""
    harm: float | None = None


NextStep = BuildStep | MeasureStep | StopStep

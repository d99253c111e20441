"""How a search, or one gap of it, ended."""

from collections.abc import Callable
from dataclasses import dataclass

from torchhound.bisection.journal import Batch
from torchhound.planner.evidence import Gap
from torchhound.records.bisection import BisectionOutcome
from torchhound.records.build import Build

Arms = tuple[Build, Build]


@dataclass(frozen=True)
class Finding:
    outcome: BisectionOutcome
    reason: str = ""
    commits: tuple[str, ...] = ()
    before: str = ""
    """The last good commit."""
    sides: Arms | None = None
    """The builds without and with the change, on which it was confirmed."""
    other_sides: Arms | None = None
    """If those are probes: the same change on the other wheel."""
    wheels: Arms | None = None
    """For the outcome `environment`: the two wheels that differ."""
    gap: Gap | None = None
    confirmation: tuple[Batch, ...] = ()
    whole: float | None = None
    """The harm between the search's ends."""
    blocked: bool = False
    dependency: str = ""
    """The dependency that carries the change, with both its versions."""
    inside: tuple[str, ...] | None = None
    """For a merge: the merged commits that are to blame."""
    undo: Callable[[Build], Build | None] | None = None
    """Takes the change out of any wheel, or gives None if it conflicts. A native change has none."""
    revert: Callable[[Build], Build | None] | None = None
    """The same for a change that the probes did not confirm, so that it cannot be relied on to work."""
    reproduction: tuple[Build, Build, Build | None] | None = None
    """A control, a treatment and a base for `ab`, where `sides` cannot be written on a command line."""

    @property
    def harm(self) -> float:
        return (self.gap and self.gap.harm) or 0.0


def of_commits(arms: Arms, before: str, after: str) -> Arms:
    """Two builds, marked with the commits that they stand for."""
    return arms[0].model_copy(update={"commit": before}), arms[1].model_copy(update={"commit": after})

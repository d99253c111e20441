"""What a search found out. A search that finds several changes has a finding for each."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from torchhound.bisection.checks import PairedCheck
from torchhound.bisection.samplers import Arms
from torchhound.planner.contrast import CONFIDENCE
from torchhound.records.bisection import BisectionOutcome
from torchhound.records.build import Build


@dataclass(frozen=True)
class Finding:
    outcome: BisectionOutcome
    reason: str = ""
    commits: tuple[str, ...] = ()
    before: str = ""
    """The last good commit."""
    check: PairedCheck | None = None
    """The comparison of a build without the change and a build with it."""
    probability: float = CONFIDENCE
    other_arms: Arms | None = None
    """If the change was confirmed by swapping files or dependencies: the same swap on the other wheel."""
    wheels: Arms | None = None
    """For the outcome `environment`: the two wheels that differ."""
    total_harm: float | None = None
    """The harm between the search's ends."""
    blocked: bool = False
    dependency: str = ""
    """The dependency that causes the change, with both its versions."""
    inside: tuple[str, ...] | None = None
    """For a merge: the merged commits that are to blame."""
    revert: Callable[[Build], Build | None] | None = None
    """Reverts the change's files or dependencies on any wheel, or gives None if that conflicts."""
    reproduction: tuple[Build, Build, Build | None] | None = None
    """A control, a treatment and a base for `ab`, where `arms` cannot be written on a command line."""

    @property
    def arms(self) -> Arms:
        assert self.check
        return self.check.arms

    @property
    def harm(self) -> float:
        return self.check.harm if self.check else 0.0

    @property
    def is_revert_verified(self) -> bool:
        """False for a commit that had to be compiled: reverting its files may leave its harm in place."""
        return self.other_arms is not None


def untestable_end(end: str, why: str) -> Finding:
    return Finding("inconclusive", f"the {end} end cannot be tested: {why}", blocked=True)


def with_commits(finding: Finding) -> Finding:
    """The finding, with its two builds labelled with the commits that they represent."""
    assert finding.check
    control = finding.arms[0].model_copy(update={"commit": finding.before})
    treatment = finding.arms[1].model_copy(update={"commit": finding.commits[-1]})
    return replace(finding, check=replace(finding.check, arms=(control, treatment)))


def apply_reverts(build: Build, findings: Iterable[Finding]) -> tuple[Build, int]:
    """The build without those of the findings' changes that can be reverted, and how many those are."""
    count = 0
    for finding in findings:
        if reverted := finding.revert and finding.revert(build):
            build, count = reverted, count + 1
    return build, count

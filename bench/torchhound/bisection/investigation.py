"""What is known while one signal is followed from two builds down to a commit."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, pairwise

from torchhound.bisection.candidates import Candidates
from torchhound.bisection.checks import FEW_PAIRS, PairedCheck, check
from torchhound.bisection.findings import Finding
from torchhound.bisection.journal import Journal
from torchhound.bisection.loop import Loop, search_floor
from torchhound.bisection.samplers import SuiteSampler
from torchhound.bisection.state import Signal
from torchhound.builds.commits import Repo
from torchhound.builds.layouts import ChangeKind
from torchhound.builds.overlays import Overlays
from torchhound.builds.pin_moves import Move, joined, pin_moves
from torchhound.builds.workspace import Workspace
from torchhound.planner.models import SMALLEST_SHARE
from torchhound.planner.search import MOST_PAIRS
from torchhound.records.build import Build

# A part of the wheel is searched if it carries this share of the change, and so is what the culprits leave.
WORTH_A_SEARCH = 0.25


@dataclass
class Investigation:
    signal: Signal
    commits: Sequence[str]
    good: Build
    bad: Build
    """Both are locked."""
    whole: float
    """The harm to account for."""
    sampler: SuiteSampler
    journal: Journal
    workspace: Workspace
    open_repo: Callable[[], Repo]
    """Not called unless there are commits to search."""
    is_inside_merge: bool = False
    """The builds are then not those of the first and the last commit."""
    findings: list[Finding] = field(default_factory=list)
    """The causes that are confirmed."""
    suspects: dict[str, Finding | None] = field(default_factory=dict)
    """Commits to compile before any others, each with the search that led to it."""
    unfinished: list[Finding] = field(default_factory=list)
    """The answer, unless a later step gives a better one."""
    is_located: bool = False
    """The change is known to lie outside the native code, so compiling more would not find its commit."""

    @property
    def repo(self) -> Repo:
        return self.open_repo()

    @property
    def has_published_wheels(self) -> bool:
        """False if the two builds were compiled for this bisection."""
        request = self.journal.request
        return any(each.wheel == self.good.wheel for each in (*request.wheels, *request.bases))

    def search(self, line: Candidates) -> list[Finding]:
        return Loop(line, self.signal, self.sampler, self.journal).findings()

    def compare(
        self, control: Build, treatment: Build, share: float = WORTH_A_SEARCH, most_pairs: int = FEW_PAIRS
    ) -> PairedCheck:
        """Whether the treatment is worse by this share of the whole change."""
        # A failure is there or not, so nothing under half its rate needs to be ruled out.
        step = self.whole / 2 if self.signal.failures else max(self.floor, share * self.whole)
        return check((control, treatment), {self.signal: step}, self.sampler, self.journal, most_pairs)[
            self.signal
        ]

    def confirm(self, control: Build, treatment: Build, share: float = SMALLEST_SHARE) -> PairedCheck:
        return self.compare(control, treatment, share, MOST_PAIRS)

    @property
    def floor(self) -> float:
        return math.log1p(search_floor(self.signal))

    def parent(self, commit: str) -> str:
        return self.commits[self.commits.index(commit) - 1]

    def is_blamed(self, commits: Sequence[str]) -> bool:
        return any(set(commits) & set(finding.commits) for finding in self.findings)

    @property
    def rest(self) -> Build:
        """The bad build, without those of the confirmed causes that can be taken out of it."""
        return self._undone()[0]

    def is_explained(self) -> bool:
        """Whether the confirmed causes leave nothing that is worth a search."""
        if not self.findings:
            return False
        rest, is_all_undone = self._undone()
        if (
            is_all_undone
            and not self.is_inside_merge
            and not (left := self.compare(self.good, rest)).cannot_run
        ):
            return not left.is_worse
        harm = sum(finding.harm for finding in self.findings)
        if self.signal.failures or self.is_most_of_it(harm):
            return True
        # A compiled build may be slower than a wheel throughout, which makes the same cost a smaller ratio.
        for finding in self.findings:
            rest = (finding.revert and finding.revert(rest)) or rest
        may_check = harm >= self.whole / 2 and rest != self.rest and not self.is_inside_merge
        return may_check and self.compare(self.good, rest).is_no_worse

    def is_most_of_it(self, harm: float | None) -> bool:
        return (harm or 0) >= (1 - WORTH_A_SEARCH) * self.whole

    def is_like_good(self, build: Build) -> bool:
        """Whether a build is neither worse nor better than the good one."""
        if not self.compare(self.good, build).is_no_worse:
            return False
        return self.signal.failures or self.compare(build, self.good).is_no_worse

    def _undone(self) -> tuple[Build, bool]:
        rest, is_all_undone = self.bad, True
        for finding in self.findings:
            undone = finding.undo and finding.undo(rest)
            rest, is_all_undone = undone or rest, is_all_undone and bool(undone)
        return rest, is_all_undone

    def wheels(self) -> tuple[Overlays, Overlays]:
        """The good and the bad wheel, to lay files over. The bad one has the dependencies of `rest`."""
        good, bad = self._wheels
        return good, bad.with_pins(self.rest.pins)

    @cached_property
    def _wheels(self) -> tuple[Overlays, Overlays]:
        good, bad = self._base(self.good), self._base(self.bad)
        newer = self.workspace.overlays(self.repo, bad, self.workspace.overlays(self.repo, good))
        return self.workspace.overlays(self.repo, good, newer), newer

    def _base(self, build: Build) -> Build:
        """The wheel under an end, which is an overlay where `--base` names a wheel of another commit."""
        bases = (base for base in self.journal.request.bases if base.wheel == build.wheel)
        return next(bases, build).model_copy(update={"pins": build.pins})

    @cached_property
    def kinds(self) -> dict[str, ChangeKind]:
        """What each commit after the first changes."""
        layouts = [each.layout for each in self._wheels]
        return {new: max(each.kind(old, new) for each in layouts) for old, new in pairwise(self.commits)}

    @cached_property
    def moves(self) -> dict[str, list[Move]]:
        """For each package in which the two builds differ, the commits that moved its pin."""
        old, new = ({pin.package: pin for pin in build.pins or ()} for build in (self.good, self.bad))
        own = {
            package: pin_moves(self.repo, self.commits, old.get(package), new.get(package))
            if self.commits[1:]
            else []
            for package in self.good.packages_unlike(self.bad)
        }

        def inherited(package: str, seen: frozenset[str]) -> list[Move]:
            """A package with no pin of its own moves with one that needs it."""
            needing = {name for pins in (old, new) if package in pins for name in pins[package].needed_by}
            found = (own[name] or inherited(name, seen | {name}) for name in (needing - seen) & own.keys())
            return joined(self.commits, chain(*found))

        return {package: own[package] or inherited(package, frozenset({package})) for package in own}

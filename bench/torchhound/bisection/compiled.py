"""Candidates that are each compiled from their commit, so their builds are exact, unlike overlays."""

from collections.abc import Callable, Collection, Sequence
from itertools import accumulate

from torchhound.bisection.candidates import CommitCandidates
from torchhound.bisection.journal import BuildOutcome, Journal
from torchhound.builds.commits import Repo
from torchhound.planner.evidence import MeasureStep
from torchhound.records.build import Build, InstallError

_FAILURES_PER_GROUP = 2


class CompilationsNeededError(Exception):
    """The search cannot continue until these commits are compiled."""

    def __init__(self, commits: Sequence[str]) -> None:
        self.commits = commits


class CompiledCandidates(CommitCandidates):
    is_compiled = True

    def __init__(
        self,
        commits: Sequence[str],
        repo: Repo,
        journal: Journal,
        prepare: Callable[[Build], Build],
        variation: str = "",
        ranks: Sequence[int] = (),
        native: Collection[str] = (),
        published_ends: tuple[Build, Build] | None = None,
    ) -> None:
        """`prepare` makes a compiled wheel ready to measure, and `variation` identifies how it does that.

        `published_ends` are wheels that are measured in place of the compiled ends. The bad end is then
        compiled only if the search reaches it.
        """
        super().__init__(f"compiled{variation}", commits, repo, journal)
        self.width = journal.limits.builders
        self._prepare = prepare
        self.ranks = tuple(ranks) or None
        self._native = native
        self._published_ends = published_ends
        self._last = len(commits) - 1

    def outcomes(self) -> dict[int, BuildOutcome]:
        tried = super().outcomes()
        assumed = {self._last: BuildOutcome(build=self._published_ends[1])} if self._published_ends else {}
        return self._assumed_broken(tried) | assumed | tried

    def make_builds(self, positions: Sequence[int]) -> None:
        compiled = self.journal.compilations
        for position in positions:
            if done := compiled.get(self.names[position]):
                self._record(position, BuildOutcome(build=done.build, failure=done.failure))
        if wanted := [self.names[each] for each in positions if self.names[each] not in compiled]:
            raise CompilationsNeededError(wanted)

    def has_compiled(self, position: int) -> bool:
        outcome = super().outcomes().get(position)
        return bool(outcome and outcome.build)

    def build(self, position: int) -> Build:
        build = super().build(position)
        return self._prepare(build) if self.has_compiled(position) else build

    def arms(self, step: MeasureStep) -> tuple[Build, Build] | None:
        if self._published_ends and step.treatment == self._last:
            if not step.confirming:
                return self._published_ends
            if not self.has_compiled(self._last):
                self.make_builds([self._last])
                return None
        return super().arms(step)

    def may_skip(self, position: int, error: InstallError) -> bool:
        return "No solution found" in str(error)  # uv's words for requirements that cannot be met

    def _key(self, position: int) -> str:
        return f"compiled-{self.names[position]}"

    def _assumed_broken(self, tried: dict[int, BuildOutcome]) -> dict[int, BuildOutcome]:
        """Once some native code has failed to compile twice, skip every commit that has the same code."""
        groups = list(accumulate(int(commit in self._native) for commit in self.names))
        assumed_broken: dict[int, BuildOutcome] = {}
        for group in {groups[position] for position in tried}:
            members = [position for position, each in enumerate(groups) if each == group]
            attempts = [tried[position] for position in members if position in tried]
            if len(attempts) >= _FAILURES_PER_GROUP and not any(outcome.build for outcome in attempts):
                assumed_broken |= dict.fromkeys(members, attempts[0])
        return assumed_broken

"""A line of commits that are each compiled, so that its builds are what they claim to be."""

from collections.abc import Callable, Collection, Sequence
from functools import cached_property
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
        stand_ins: tuple[Build, Build] | None = None,
    ) -> None:
        """`prepare` makes a compiled wheel ready to measure, and `variation` tells its ways apart.

        `stand_ins` are published wheels of the two ends. They are measured in place of the compiled ends, so
        the bad end is compiled only if the search gets there.
        """
        super().__init__(f"compiled{variation}", commits, repo, journal)
        self.width = journal.limits.builders
        self._prepare = prepare
        self._ranks = ranks
        self._native = native
        self._stand_ins = stand_ins
        self._last = len(commits) - 1

    @cached_property
    def ranks(self) -> tuple[int, ...] | None:
        return tuple(self._ranks) or None

    def made(self) -> dict[int, BuildOutcome]:
        tried = super().made()
        assumed = {self._last: BuildOutcome(build=self._stand_ins[1])} if self._stand_ins else {}
        return self._given_up(tried) | assumed | tried

    def make(self, positions: Sequence[int]) -> None:
        compiled = self._journal.compilations
        for position in positions:
            if done := compiled.get(self.names[position]):
                self._record(position, BuildOutcome(build=done.build, failure=done.failure))
        if wanted := [self.names[each] for each in positions if self.names[each] not in compiled]:
            raise CompilationsNeededError(wanted)

    def has_compiled(self, position: int) -> bool:
        made = super().made().get(position)
        return bool(made and made.build)

    def build(self, position: int) -> Build:
        build = super().build(position)
        return self._prepare(build) if self.has_compiled(position) else build

    def arms(self, step: MeasureStep) -> tuple[Build, Build] | None:
        if self._stand_ins and step.treatment == self._last:
            if not step.confirming:
                return self._stand_ins
            if not self.has_compiled(self._last):
                self.make([self._last])
                return None
        return super().arms(step)

    def may_skip(self, position: int, error: InstallError) -> bool:
        return "No solution found" in str(error)  # uv's words for requirements that cannot be met

    def _key(self, position: int) -> str:
        return f"compiled-{self.names[position]}"

    def _given_up(self, tried: dict[int, BuildOutcome]) -> dict[int, BuildOutcome]:
        """Native code that has failed to compile twice is not tried again with the next Python commit."""
        groups = list(accumulate(int(commit in self._native) for commit in self.names))
        given_up: dict[int, BuildOutcome] = {}
        for group in {groups[position] for position in tried}:
            members = [position for position, each in enumerate(groups) if each == group]
            attempts = [tried[position] for position in members if position in tried]
            if len(attempts) >= _FAILURES_PER_GROUP and not any(made.build for made in attempts):
                given_up |= dict.fromkeys(members, attempts[0])
        return given_up

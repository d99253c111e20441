"""The ordered builds that one search goes through: published wheels, overlays or versions of a dependency."""

from collections.abc import Callable, Sequence
from functools import cached_property

from torchhound.base.ids import digest
from torchhound.bisection.journal import BuildOutcome, Journal
from torchhound.builds.commits import Repo
from torchhound.builds.overlays import Overlays
from torchhound.planner.evidence import MeasureStep
from torchhound.records.build import Build, InstallError


class Candidates:
    """Positions run from 0, the good end, to the bad end."""

    noun = "commit"
    width = 1
    """How many positions can be built side by side."""
    is_compiled = False

    def __init__(self, scope: str, names: Sequence[str]) -> None:
        self.scope = scope
        """Searches with the same scope share their builds and, if their names match too, their pairs."""
        self.names = names

    def outcomes(self) -> dict[int, BuildOutcome]:
        """The positions that have a build, or are known to have none."""
        raise NotImplementedError

    def make_builds(self, positions: Sequence[int]) -> None:
        raise NotImplementedError

    @cached_property
    def ranks(self) -> tuple[int, ...] | None:
        """How likely each position is to be the culprit, where anything is known. Higher is likelier."""
        return None

    @cached_property
    def reverts(self) -> dict[int, int]:
        """For each position that was reverted, the position of its revert."""
        return {}

    def build(self, position: int) -> Build:
        build = self.outcomes()[position].build
        assert build
        return build

    def arms(self, step: MeasureStep) -> tuple[Build, Build] | None:
        """The builds to measure for a step. None if a build has changed, so the planner must run again."""
        return self.build(step.control), self.build(step.treatment)

    def may_skip(self, position: int, error: InstallError) -> bool:
        """Whether a failed install makes the position untestable. Otherwise it may be the machine's fault."""
        return False


class FixedCandidates(Candidates):
    """Builds that exist already. A position whose build is None cannot be tested."""

    def __init__(self, scope: str, noun: str, names: Sequence[str], builds: Sequence[Build | None]) -> None:
        super().__init__(scope, names)
        self.noun = noun
        self._builds = builds

    def outcomes(self) -> dict[int, BuildOutcome]:
        missing = BuildOutcome(failure="its version is not known")
        return dict(enumerate(BuildOutcome(build=build) if build else missing for build in self._builds))

    def may_skip(self, position: int, error: InstallError) -> bool:
        return 0 < position < len(self.names) - 1


class CommitCandidates(Candidates):
    def __init__(self, scope: str, commits: Sequence[str], repo: Repo, journal: Journal) -> None:
        super().__init__(scope, commits)
        self._repo = repo
        self.journal = journal

    def outcomes(self) -> dict[int, BuildOutcome]:
        found = (self.journal.builds.get(self._key(position)) for position in range(len(self.names)))
        return {position: outcome for position, outcome in enumerate(found) if outcome}

    @cached_property
    def reverts(self) -> dict[int, int]:
        positions = {commit: position for position, commit in enumerate(self.names)}
        return {positions[old]: positions[new] for old, new in self._repo.reverts(self.names).items()}

    def _record(self, position: int, outcome: BuildOutcome) -> None:
        self.journal.add_build(self._key(position), outcome)

    def _key(self, position: int) -> str:
        return f"{self.scope}-{self.names[position]}"


class OverlayCandidates(CommitCandidates):
    """Each commit's Python and data files on a wheel, whatever native commits lie between the two.

    With several wheels, each commit uses the first one on which the case runs.
    """

    def __init__(
        self,
        commits: Sequence[str],
        wheels: Sequence[Overlays],
        repo: Repo,
        journal: Journal,
        can_run: Callable[[Build], bool],
        executed: Callable[[], set[str]],
    ) -> None:
        super().__init__(digest("overlays", [each.base.id for each in wheels]), commits, repo, journal)
        self._wheels = wheels
        self._can_run = can_run
        self._executed = executed

    def make_builds(self, positions: Sequence[int]) -> None:
        for position in positions:
            *preferred, last = (each.at(self.names[position]) for each in self._wheels)
            self._record(position, BuildOutcome(build=next(filter(self._can_run, preferred), last)))

    @cached_property
    def ranks(self) -> tuple[int, ...]:
        """Highest for a change to data or to a file that the case runs, then to any file of the wheel."""
        executed = self._executed() if sum(map(bool, self._changes)) > 2 else set()
        return tuple(
            bool(files) + any(name in executed or not name.endswith((".py", ".pyi")) for name in files)
            for files in self._changes
        )

    @cached_property
    def reverts(self) -> dict[int, int]:
        """Includes a commit that restores another commit's files, although its message names no revert."""
        first_by_files: dict[frozenset[tuple[str, object, object]], int] = {}
        found = {}
        for position, files in enumerate(self._changes):
            reversal = frozenset((name, after, before) for name, (before, after) in files.items())
            if files and reversal in first_by_files:
                found[first_by_files.pop(reversal)] = position
            else:
                first_by_files.setdefault(frozenset((name, *each) for name, each in files.items()), position)
        return found | super().reverts

    @cached_property
    def _changes(self) -> list[dict[str, tuple[object, object]]]:
        steps = zip([self.names[0], *self.names], self.names, strict=False)
        return [dict(self._wheels[-1].members_changed(old, new)) for old, new in steps]

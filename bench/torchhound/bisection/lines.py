"""The stages' ranges: what stands at each of the planner's positions, and how it becomes a build."""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, pairwise

from torchhound.bisection.journal import Journal, Made
from torchhound.builds.build import Build
from torchhound.builds.commits import Repo
from torchhound.builds.overlays import Layout
from torchhound.ids import digest
from torchhound.workspace import Workspace

_FAILURES_PER_GROUP = 2


class CompilationsNeededError(Exception):
    """The round is over."""

    def __init__(self, commits: Sequence[str]) -> None:
        self.commits = commits


class Line:
    noun = "commit"
    width = 1

    def __init__(self, scope: str, names: Sequence[str]) -> None:
        self.scope = scope
        """Lines of one scope share their builds."""
        self.names = names

    def made(self) -> dict[int, Made]:
        """The positions that have a build, or are known to have none."""
        raise NotImplementedError

    def make(self, positions: Sequence[int]) -> None:
        raise NotImplementedError

    def groups(self) -> tuple[int, ...] | None:
        return None

    @cached_property
    def reverts(self) -> dict[int, int]:
        return {}

    def build(self, position: int) -> Build:
        build = self.made()[position].build
        assert build
        return build


class WheelLine(Line):
    noun = "wheel"

    def __init__(self, wheels: Sequence[Build]) -> None:
        super().__init__("wheels", [wheel.name for wheel in wheels])
        self._wheels = wheels

    def made(self) -> dict[int, Made]:
        return {position: Made(build=wheel) for position, wheel in enumerate(self._wheels)}


class CommitLine(Line):
    def __init__(self, scope: str, commits: Sequence[str], repo: Repo, journal: Journal) -> None:
        super().__init__(scope, commits)
        self._repo = repo
        self._journal = journal

    def made(self) -> dict[int, Made]:
        found = (self._journal.builds.get(f"{self.scope}-{commit}") for commit in self.names)
        return {position: made for position, made in enumerate(found) if made}

    @cached_property
    def reverts(self) -> dict[int, int]:
        positions = {commit: position for position, commit in enumerate(self.names)}
        return {positions[old]: positions[new] for old, new in self._repo.reverts(self.names).items()}

    def _record(self, position: int, made: Made) -> None:
        self._journal.add_build(f"{self.scope}-{self.names[position]}", made)


class _LayingLine(CommitLine):
    def __init__(
        self, scope: str, commits: Sequence[str], repo: Repo, journal: Journal, workspace: Workspace
    ) -> None:
        super().__init__(scope, commits, repo, journal)
        self._workspace = workspace
        self._layouts: dict[Build, Layout] = {}

    def _layout(self, base: Build) -> Layout:
        if base not in self._layouts:
            self._layouts[base] = self._workspace.layout(self._repo, base)
        return self._layouts[base]

    def _lay(self, position: int, base: Build | None) -> Made | None:
        build = base and self._layout(base).overlay(base, self.names[position], self._workspace.store)
        return Made(build=build, base=base) if build else None


class OverlayLine(_LayingLine):
    """Each commit on the first of some published wheels that shares its native code."""

    def __init__(
        self,
        commits: Sequence[str],
        bases: Sequence[Build],
        repo: Repo,
        journal: Journal,
        workspace: Workspace,
    ) -> None:
        super().__init__(digest([base.id for base in bases]), commits, repo, journal, workspace)
        self.bases = [
            next((base for base in bases if self._layout(base).carries(commit)), None) for commit in commits
        ]

    def made(self) -> dict[int, Made]:
        baseless = Made(failure="it shares its native code with no wheel")
        return {position: baseless for position, base in enumerate(self.bases) if not base} | super().made()

    def make(self, positions: Sequence[int]) -> None:
        for position in positions:
            made = self._lay(position, self.bases[position])
            assert made
            self._record(position, made)

    def groups(self) -> tuple[int, ...]:
        return tuple(accumulate((int(old != new) for old, new in pairwise(self.bases)), initial=0))

    def is_on_one_wheel(self, good: int, bad: int) -> bool:
        return len(set(self.bases[good : bad + 1])) == 1


class SourceLine(_LayingLine):
    """One compilation for each run of commits that share their native code, and overlays on it."""

    def __init__(self, commits: Sequence[str], repo: Repo, journal: Journal, workspace: Workspace) -> None:
        super().__init__("source", commits, repo, journal, workspace)
        self.width = journal.limits.builders
        self._groups: tuple[int, ...] | None = None

    def made(self) -> dict[int, Made]:
        tried = super().made()
        given_up: dict[int, Made] = {}
        for position in tried:
            group = self._group(position)
            attempts = [tried[other] for other in group if other in tried]
            if len(attempts) >= _FAILURES_PER_GROUP and not any(made.build for made in attempts):
                given_up |= dict.fromkeys(group, attempts[0])
        return given_up | tried

    def make(self, positions: Sequence[int]) -> None:
        wanted: list[int] = []
        for position in positions:
            if made := self._overlaid(position) or self._compiled(position):
                self._record(position, made)
            elif not set(wanted).intersection(self._group(position)):
                wanted.append(position)
        if wanted:
            raise CompilationsNeededError([self.names[position] for position in wanted])

    def groups(self) -> tuple[int, ...] | None:
        """Unknown until the good end's wheel shows which files a build merely copies."""
        if self._groups is None and (first := super().made().get(0)) and first.base:
            layout = self._layout(first.base)
            steps = (int(layout.needs_compiling(old, new)) for old, new in pairwise(self.names))
            self._groups = tuple(accumulate(steps, initial=0))
        return self._groups

    def _group(self, position: int) -> list[int]:
        groups = self.groups() or range(len(self.names))
        return [other for other, group in enumerate(groups) if group == groups[position]]

    def _overlaid(self, position: int) -> Made | None:
        tried = super().made()
        bases = dict.fromkeys(tried[other].base for other in self._group(position) if other in tried)
        return next(filter(None, (self._lay(position, base) for base in bases)), None)

    def _compiled(self, position: int) -> Made | None:
        done = self._journal.compilations.get(self.names[position])
        return done and Made(build=done.build, base=done.build, failure=done.failure)

"""The cheap steps first: published wheels, then overlays, then compilations.

A range that one stage cannot split feeds the next. Every search's conclusion is stored, so going through the
stages again after a kill, or in the next round, measures nothing twice.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from torchhound.bisection.gauges import Gauge
from torchhound.bisection.journal import Journal, Made
from torchhound.bisection.lines import Line, OverlayLine, SourceLine, WheelLine
from torchhound.bisection.loop import Finding, Loop
from torchhound.bisection.state import Request, Signal
from torchhound.builds.build import Build
from torchhound.builds.commits import HistoryError, Repo, public_location
from torchhound.workspace import Workspace

Wheels = tuple[Build, Build]

_MARGIN = 2


def open_repo(request: Request, workspace: Workspace) -> Repo:
    """The request's location holds no password, where the setting may."""
    setting = workspace.settings.repo
    is_same = setting is not None and public_location(setting) == request.repo
    return workspace.repo(str(setting if is_same else request.repo))


class Stages:
    def __init__(self, request: Request, gauge: Gauge, journal: Journal, workspace: Workspace) -> None:
        self._request = request
        self._gauge = gauge
        self._journal = journal
        self._workspace = workspace

    @cached_property
    def repo(self) -> Repo:
        return open_repo(self._request, self._workspace)

    def follow(self, signal: Signal) -> list[Finding]:
        request = self._request
        if request.wheels:
            return list(self._among_wheels(signal))
        return list(self._among_commits(signal, self.line(request.commits, request.bases), None))

    def line(self, commits: Sequence[str], bases: Sequence[Build]) -> OverlayLine | SourceLine:
        """The cheapest that reaches both ends."""
        line = OverlayLine(commits, bases, self.repo, self._journal, self._workspace)
        if line.bases[0] and line.bases[-1]:
            return line
        return SourceLine(commits, self.repo, self._journal, self._workspace)

    def _search(self, line: Line, signal: Signal) -> list[Finding]:
        return Loop(line, signal, self._gauge, self._journal).findings()

    def _among_wheels(self, signal: Signal) -> Iterator[Finding]:
        wheels = self._request.wheels
        for finding in self._search(WheelLine(wheels), signal):
            if finding.gap is None:
                yield finding
                continue
            good, bad = wheels[finding.gap.good], wheels[finding.gap.bad]
            commits, obstacle = self._history(good, bad)
            if finding.outcome != "found" or not commits:
                yield replace(finding, commits=tuple(commits[1:]), reason=finding.reason or obstacle)
            elif len(commits) == 1:
                yield _environment((good, bad), "both wheels were built from one commit")
            else:
                yield from self._among_commits(signal, self.line(commits, (good, bad)), (good, bad))

    def _history(self, good: Build, bad: Build) -> tuple[list[str], str]:
        """The commits from one wheel to another, or else why they are not known."""
        if not (good.commit and bad.commit):
            return [], "the wheels do not name their commits"
        if good.commit == bad.commit:
            return [good.commit], ""
        if self._request.repo is None:
            return [], "with no `repo` setting, a bisection ends between two wheels"
        try:
            return self.repo.first_parents(*map(self.repo.main_commit, (good.commit, bad.commit))), ""
        except HistoryError as error:
            return [], str(error)

    def _among_commits(
        self, signal: Signal, line: OverlayLine | SourceLine, differing: Wheels | None
    ) -> Iterator[Finding]:
        """`differing` are the wheels under the two ends, where an earlier stage reproduced the change."""
        for finding in self._search(line, signal):
            gap = finding.gap
            if gap is None:
                yield _after_earlier_stage(finding, line, differing) if differing else finding
            elif (
                finding.outcome == "found"
                and isinstance(line, OverlayLine)
                and not line.is_on_one_wheel(gap.good, gap.bad)
            ):
                yield from self._across_wheels(signal, line, gap.good, gap.bad)
            else:
                yield finding

    def _across_wheels(self, signal: Signal, line: OverlayLine, good: int, bad: int) -> Iterator[Finding]:
        """Compile a gap. Commits beside it cost no compilation, and show the planner how builds differ."""
        older, newer = line.bases[good], line.bases[bad]
        assert older
        assert newer
        first = min(p for p in range(max(good - _MARGIN, 0), good + 1) if line.is_on_one_wheel(p, good))
        ends = range(bad, min(bad + _MARGIN + 1, len(line.names)))
        last = max(p for p in ends if line.is_on_one_wheel(bad, p))
        for finding in self._among_commits(
            signal, self.line(line.names[first : last + 1], ()), (older, newer)
        ):
            inside = tuple(commit for commit in finding.commits if commit in line.names[good + 1 : bad + 1])
            yield finding if finding.outcome == "found" else replace(finding, commits=inside)


def _after_earlier_stage(finding: Finding, line: Line, differing: Wheels) -> Finding:
    """Wheels that differ, where their sources built alike do not, differ in something else."""
    if finding.outcome == "not_reproduced" and differing[0] != differing[1]:
        if isinstance(line, SourceLine):
            return _environment(differing, "the change is gone when both commits are built here")
        if isinstance(line, OverlayLine) and line.bases[0] == line.bases[-1]:
            return _environment(
                differing, "the change is gone when the bad commit is laid over the good wheel"
            )
    return Finding("inconclusive", finding.reason, tuple(line.names[1:]))


def _environment(wheels: Wheels, reason: str) -> Finding:
    return Finding("environment", reason, sides=(Made(build=wheels[0]), Made(build=wheels[1])))

"""The cheap steps first: published wheels, then dependencies and overlays, and only then compilations.

Every pair and every search's conclusion is stored, so going through the steps again after a kill, or in the
next round, measures nothing twice.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial

from torchhound.bisection.compile_stage import compile_suspects, could_differ_natively, search_compiled
from torchhound.bisection.compiled import CompiledLine
from torchhound.bisection.dependency_stage import search_dependencies
from torchhound.bisection.file_stage import search_files, try_commit
from torchhound.bisection.findings import Arms, Finding
from torchhound.bisection.gauges import SuiteGauge
from torchhound.bisection.history import open_repo
from torchhound.bisection.inquiry import Inquiry
from torchhound.bisection.journal import Journal
from torchhound.bisection.known_culprits import known_culprits, note_culprit
from torchhound.bisection.lines import FixedLine
from torchhound.bisection.loop import Loop
from torchhound.bisection.merges import with_inside
from torchhound.bisection.state import Signal
from torchhound.bisection.survey import make_ends
from torchhound.builds.commits import HistoryError, Repo
from torchhound.builds.layouts import Kind
from torchhound.builds.workspace import Workspace
from torchhound.records.build import Build


class Stages:
    def __init__(self, gauge: SuiteGauge, journal: Journal, workspace: Workspace) -> None:
        self._request = journal.request
        self._gauge = gauge
        self._journal = journal
        self._workspace = workspace

    @cached_property
    def repo(self) -> Repo:
        return open_repo(self._request, self._workspace)

    @cached_property
    def ends(self) -> Arms | Finding:
        """The good and the bad build, or why there are none. Both are compiled unless both fit a base."""
        request = self._request
        if request.wheels:
            return request.wheels[0], request.wheels[-1]
        commits = request.commits[0], request.commits[-1]
        good, bad = (self._on_a_base(commit) for commit in commits)
        if not (good and bad):
            line = CompiledLine(commits, self.repo, self._journal, lambda build: build)
            if obstacle := make_ends(line):
                return obstacle
            good, bad = line.build(0), line.build(1)
        return self._gauge.locked_arms(good, bad)

    def follow(self, signal: Signal, likely: Sequence[str]) -> list[Finding]:
        """`likely` are commits to try before any search."""
        if self._request.wheels:
            return list(self._among_wheels(signal, likely))
        assert not isinstance(self.ends, Finding)
        # The survey has compared the ends, but only once for the whole suite.
        inquiry = self._inquiry(signal, self._request.commits, self.ends, signal.harm)
        again = inquiry.confirm(*self.ends)
        if again.is_no_worse:
            return [Finding("not_reproduced", "fresh pairs show no change between the ends")]
        if not (again.is_worse and again.contrast.harm):
            reason = f"{again.pairs} pairs could not tell whether the bad end is worse than the good end"
            return [
                Finding(
                    "inconclusive",
                    reason if self._journal.seconds_left > 0 else "the budget of time is spent",
                )
            ]
        return self._among_commits(replace(inquiry, whole=again.contrast.harm), likely)

    def _on_a_base(self, commit: str) -> Build | None:
        """A base of that very commit comes first: an overlay on another may miss what its build generates."""
        wheels = [self._workspace.overlays(self.repo, base) for base in self._request.bases]
        if own := [each.base for each in wheels if each.layout.commit == commit]:
            return own[0]
        return next((each.at(commit) for each in wheels if each.is_exact(commit)), None)

    def _among_wheels(self, signal: Signal, likely: Sequence[str]) -> Iterator[Finding]:
        wheels = self._request.wheels
        line = FixedLine("wheels", "wheel", [wheel.name for wheel in wheels], wheels)
        for finding in Loop(line, signal, self._gauge, self._journal).findings():
            if finding.sides is None:
                yield finding
                continue
            commits, obstacle = self._history(*finding.sides)
            if finding.outcome != "found":
                yield replace(finding, commits=tuple(commits[1:]), reason=finding.reason or obstacle)
                continue
            inquiry = self._inquiry(signal, commits, self._gauge.locked_arms(*finding.sides), finding.harm)
            if len(commits) > 1:
                yield from self._among_commits(inquiry, likely)
                continue
            search_dependencies(inquiry)
            if commits:
                reason = "both wheels were built from one commit"
                yield from inquiry.findings or [
                    Finding("environment", reason, wheels=(inquiry.good, inquiry.bad))
                ]
            else:  # with no history, a commit may well have moved the dependency's pin
                carriers = ", ".join(each.dependency for each in inquiry.findings)
                yield replace(finding, commits=(), reason=finding.reason or obstacle, dependency=carriers)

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

    def _inquiry(self, signal: Signal, commits: Sequence[str], ends: Arms, whole: float) -> Inquiry:
        return Inquiry(
            signal, commits, *ends, whole, self._gauge, self._journal, self._workspace, lambda: self.repo
        )

    def _among_commits(self, inquiry: Inquiry, likely: Sequence[str]) -> list[Finding]:
        is_incident = bool(self._request.wheels)
        known = {*likely, *(known_culprits(self._journal, inquiry.signal) if is_incident else ())}
        _inquire(inquiry, [commit for commit in inquiry.commits[1:] if commit in known])
        answer = []
        for finding in _answer(inquiry):
            if is_incident and finding.outcome == "found":
                note_culprit(self._journal, inquiry.signal, finding)
            answer.append(with_inside(finding, self.repo, partial(self._inside, inquiry, finding)))
        return answer

    def _inside(self, outer: Inquiry, merge: Finding, commits: Sequence[str]) -> list[Finding]:
        """A merged branch is searched in the way that found its merge."""
        inquiry = self._inquiry(outer.signal, commits, (outer.good, outer.bad), merge.harm)
        inquiry.is_inside_merge = True
        if merge.dependency:
            search_dependencies(inquiry)
        elif merge.other_sides:
            search_files(inquiry)
        else:
            search_compiled(inquiry)
        if inquiry.suspects:
            compile_suspects(inquiry)
        return _answer(inquiry)


def _inquire(inquiry: Inquiry, known: Sequence[str]) -> None:
    tries: list[Callable[[Inquiry], None]] = [partial(try_commit, commit=commit) for commit in known]
    for step in (*tries, search_dependencies, search_files):
        step(inquiry)
        if inquiry.is_explained():
            return
    is_native = could_differ_natively(inquiry)
    for commit in known:
        if is_native and inquiry.kinds[commit] is Kind.NATIVE:
            inquiry.suspects.setdefault(commit, None)
    if inquiry.suspects or not inquiry.is_located:
        compile_suspects(inquiry)
    if is_native and not inquiry.is_located and not inquiry.is_explained():
        search_compiled(inquiry)


def _answer(inquiry: Inquiry) -> list[Finding]:
    if inquiry.is_explained():
        return inquiry.findings
    ranges = [
        each for each in inquiry.unfinished if each.outcome == "found" and not inquiry.is_blamed(each.commits)
    ]
    if inquiry.findings or ranges:
        return [
            *inquiry.findings,
            *ranges[:1],
            *(each for each in inquiry.unfinished if each.outcome != "found"),
        ]
    if inquiry.unfinished:
        return inquiry.unfinished
    if inquiry.suspects or inquiry.good.wheel == inquiry.bad.wheel:
        suspects = tuple(inquiry.suspects or inquiry.commits[1:])
        return [Finding("inconclusive", "no commit could be confirmed against its parent", suspects)]
    reason = "the change is gone when the files that the commits changed are swapped between the wheels"
    return [Finding("environment", reason, wheels=(inquiry.good, inquiry.bad))]

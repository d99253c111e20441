"""Checks out commits in the cache, and runs the user's build command and measuring command in them."""

import errno
import logging
import math
import os
import random
import shutil
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from torchhound.base.errors import TorchhoundError
from torchhound.base.programs import last_lines, run_shell, tail_of
from torchhound.base.secrets import scrub
from torchhound.bisection.candidates import CommitCandidates
from torchhound.bisection.journal import Journal, attempt_build
from torchhound.bisection.samplers import Progress, Sampler, TakePair, Trial
from torchhound.bisection.state import Command, Signal
from torchhound.builds.cache import Cache
from torchhound.builds.commits import Repo
from torchhound.builds.failures import BuildFailedError
from torchhound.records.build import Build

log = logging.getLogger(__name__)

CANNOT_BE_TESTED = 125
# A run has hung once it takes this long, and this many times as long as any that succeeded.
_HUNG_SECONDS, _HUNG_FACTOR = 30, 50


@dataclass(frozen=True)
class CommandResult:
    """One run of a command."""

    error: str = ""
    declined: bool = False
    last_line: str = ""

    @property
    def value(self) -> float | None:
        try:
            value = float(self.last_line)
        except ValueError:
            return None
        return value if math.isfinite(value) and not self.error else None

    @property
    def problem(self) -> str:
        """Why there is no value."""
        if self.error or self.value is not None:
            return self.error
        said = f"its last line is {scrub(self.last_line)[:200]!r}" if self.last_line else "it prints nothing"
        return f"the command prints no number: {said}"


class Checkouts(CommitCandidates, Sampler):
    """Both the candidates and the sampler of a command's bisection."""

    def __init__(
        self, commits: Sequence[str], command: Command, repo: Repo, journal: Journal, cache: Cache
    ) -> None:
        super().__init__("checkout", commits, repo, journal)
        self._command = command
        self._cache = cache
        self._longest: float | None = None

    def make_builds(self, positions: Sequence[int]) -> None:
        for position in positions:
            self._record(
                position, attempt_build(partial(self._build, self.names[position]), time.monotonic())
            )

    def _build(self, commit: str) -> Build:
        self._folder(commit)
        return Build(name=commit, commit=commit)

    def run(self, commit: str) -> CommandResult:
        folder, start = self._folder(commit), time.monotonic()
        hung_after = max(_HUNG_SECONDS, _HUNG_FACTOR * (self._longest or math.inf))
        run = _shell(self._command.run, folder, min(self.journal.limits.command_timeout, hung_after))
        if not run.error:
            self._longest = max(self._longest or 0, time.monotonic() - start)
        return run

    @contextmanager
    def open(self, control: Build, treatment: Build, progress: Progress) -> Iterator[TakePair]:
        def take_pair(signals: Sequence[Signal]) -> list[Trial]:
            runs = {name: self.run(name) for name in random.sample([control.name, treatment.name], 2)}
            return [_trial(runs[control.name], runs[treatment.name], signal) for signal in signals]

        yield take_pair

    def remove(self) -> None:
        for folder in self._cache.root.glob(f"checkouts/{self.journal.id}-*"):
            shutil.rmtree(folder, ignore_errors=True)

    def _folder(self, commit: str) -> Path:
        def prepare(folder: Path) -> None:
            log.info("Building %s" if self._command.build else "Checking out %s", commit[:12])
            self._repo.checkout(commit, folder / "source")
            limit = 3600 * self.journal.limits.build_hours
            if self._command.build and (error := _shell(self._command.build, folder / "source", limit).error):
                raise BuildFailedError(f"Commit {commit[:12]} does not build: {error}")

        with self._cache.entry("checkouts", f"{self.journal.id}-{commit}", prepare) as folder:
            return folder / "source"


def _trial(control: CommandResult, treatment: CommandResult, signal: Signal) -> Trial:
    if control.declined or treatment.declined:
        return Trial(None, (control.error * control.declined, treatment.error * treatment.declined), True)
    if signal.failures:
        return Trial(bool(treatment.error) - bool(control.error), (control.error, treatment.error))
    if control.value is None or treatment.value is None:
        return Trial(None, (control.problem, treatment.problem))
    rise = _rise(control.value, treatment.value, signal.scale)
    return Trial(-rise if signal.higher_is_better else rise, values=(control.value, treatment.value))


def _rise(control: float, treatment: float, scale: float | None) -> float:
    if scale is None and control > 0 and treatment > 0:
        return math.log(treatment) - math.log(control)
    return (treatment - control) / (scale or max(abs(control), abs(treatment)) or 1)


def _shell(command: str, folder: Path, timeout: float) -> CommandResult:
    # Output goes to files, because a pipe stays open for as long as anything that the command left running.
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        status = run_shell(command, timeout=timeout, cwd=folder, stdout=stdout, stderr=stderr)
        if status is None:
            return CommandResult(f"the command did not end in {timeout:.3g} s")
        tails = [tail_of(file).strip() for file in (stdout, stderr)]
    if status == 0:
        return CommandResult(last_line=(tails[0].splitlines() or [""])[-1].strip())
    if any(os.strerror(errno.ENOSPC) in tail for tail in tails):  # which is not the commit's fault
        raise TorchhoundError(f"The disk is full: {last_lines(tails[1] or tails[0], lines=2)}")
    how = f"exited with status {status}" if status > 0 else f"was killed by signal {-status}"
    said = last_lines(tails[1] or tails[0], lines=2)
    return CommandResult(
        f"the command {how}" + (f": {said}" if said else ""), declined=status == CANNOT_BE_TESTED
    )

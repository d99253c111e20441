"""The stored description of an experiment: all that a process or a pod needs in order to run it."""

import datetime as dt
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from pydantic import Field

from torchhound.base.ids import digest
from torchhound.base.models import Model
from torchhound.records.arms import NO_OPTIONS, Arms, MeasuredCommand
from torchhound.records.build import Build
from torchhound.records.metrics import Policy, WatchedSeries
from torchhound.records.night_source import NightSource
from torchhound.records.results import Frameworks
from torchhound.records.settings import Judging, Measuring

Role = Literal["compare", "night", "follow_up", "anchor", "drift", "self_check", "bisection"]

ON_DEMAND = "on-demand"
"""The target of the jobs that belong to no night."""

_COUNTED_PAIRS = 2


def keywords_of(keyword: str | Sequence[str]) -> tuple[str, ...]:
    """The texts of `-k`. A job that was stored with a single one has a plain string, which may be empty."""
    return tuple(filter(None, [keyword]) if isinstance(keyword, str) else keyword)


class Adapter(Model):
    """A suite that was written for another tool. Its paths start at `root`."""

    tool: Literal["asv", "pytest"]
    root: str
    """The project's folder, on the machine that made the job."""
    target: str
    """asv's `benchmark_dir`, or the file or folder that pytest is given."""
    files: tuple[str, ...]
    """The files in which benchmarks are looked for."""
    config: str | None = None
    """asv's."""
    packages: tuple[str, ...] = ()
    """The project's own code, which cases must import from the build."""
    requirements: tuple[str, ...] = ()
    uses_numpy: bool = False


class Selection(Model):
    """Which cases of a suite to run."""

    suite: str
    source: str | None = None
    """The text of a suite file when the job was made. That is what runs, whatever the file holds now."""
    modules: dict[str, str] = Field({})
    """The same for the Python files that the suite imports, by their paths from its folder."""
    unstored: dict[str, str] = Field({})
    """Files that are not stored, by path: a digest for one with a secret, and none for one too large."""
    adapter: Adapter | None = None
    """For another tool's suite. Its files are all in `modules` or `unstored`, by paths from its root."""
    keyword: str | tuple[str, ...] = ""
    """A case's name must contain it, or one of them."""
    tags: tuple[str, ...] = ()
    names: tuple[str, ...] | None = None
    sample: int | None = None
    """Run only this many cases, chosen at random with the job's date as the seed."""

    @property
    def keywords(self) -> tuple[str, ...]:
        return keywords_of(self.keyword)


class Job(Model):
    run: str
    role: Role
    target: str
    date: dt.date
    control: Build
    treatment: Build
    selection: Selection
    base: str | None = None
    """The wheel that `--base` named."""
    source: NightSource | None = None
    """None if its builds are the nightly wheels that the top level of the settings names."""
    build_settings: dict[str, str] = Field({})
    """The settings that another machine needs to get the same builds, as `ab --set` takes them."""
    device: str = "cpu"
    instructions: bool = False
    """Count instructions, and time nothing."""
    pair_all: bool = False
    """Give every case pairs, however many cases there are, with no screen first."""
    requirements: tuple[str, ...] = ()
    arms: Arms = NO_OPTIONS
    threads: int | None = None
    """What `--threads` or the caller's OMP_NUM_THREADS asked for. `measuring` has the number in force."""
    command: MeasuredCommand | None = None
    """If set, this is measured, and `selection` names no suite."""
    frameworks: Frameworks = (None, None)
    """The module that each arm gets as `torch`, where that is not the build's own."""
    shard: int = 0
    shards: int = 1
    durations: dict[str, float] = Field({})
    """The seconds that each case took in an earlier run, used to balance the shards."""
    avoid: tuple[str, ...] = ()
    """Nodes that it must not run on."""
    comparisons: int = 1
    """How many comparisons the run has. They share one false discovery rate."""
    budget_seconds: float | None = None
    measuring: Measuring = Measuring()
    judging: Judging = Judging()
    watched: tuple[WatchedSeries, ...] = ()
    spreads: dict[str, float] = Field({})
    """By case, the spread between builds that earlier nights show."""

    def policy(self, tests: int) -> Policy:
        policy = self.judging.policy(tests)
        if self.instructions:
            # A bisection counts many more builds before it blames one, so its first look can be short.
            for_change = _COUNTED_PAIRS if self.role == "bisection" else policy.pairs_for_change
            policy = replace(
                policy, min_pairs=_COUNTED_PAIRS, pairs_for_change=min(for_change, policy.max_pairs)
            )
        return replace(policy, watched=self.watched, spreads=self.spreads)

    def portable_name(self, build: Build) -> str:
        """Only the store knows the commit of a branch's night, so for that the commit itself is named."""
        is_night = build.commit and re.fullmatch(r"nightly:[\d-]+", build.name)
        if is_night and self.source and self.source.branch:
            return f"git:{self.source.repo}@{build.commit}"
        return build.name

    @property
    def chosen_threads(self) -> int | None:
        """The number of threads, unless it is the default. A command gets none from the settings."""
        from_settings = self.measuring.threads > 1 and not self.command
        return self.measuring.threads if from_settings else self.threads

    @property
    def id(self) -> str:
        """The experiment's id. It depends on the run, so a retry resumes and a new run measures again."""
        builds = self.control.name, self.control.id, self.treatment.name, self.treatment.id
        return digest(self.run, self.role, self.target, self.date, builds, self.selection.names, self.shard)


class Completion(Model):
    """The last record of an experiment, which shows that all its cases are in the store."""

    cases: tuple[str, ...]
    tests: int
    """The number of statistical tests in the whole run, which verdicts are corrected for."""
    finished: dt.datetime | None = None
    """Recorded only for a comparison on demand, since a day may have many."""

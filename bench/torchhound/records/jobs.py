"""The stored description of an experiment: all that a process or a pod needs in order to run it."""

import datetime as dt
from dataclasses import replace
from typing import Literal

from pydantic import Field

from torchhound.base.ids import digest
from torchhound.base.models import Model
from torchhound.records.build import Build
from torchhound.records.metrics import Policy, WatchedSeries
from torchhound.records.results import Frameworks
from torchhound.records.settings import Judging, Measuring

Role = Literal["compare", "night", "follow_up", "anchor", "drift", "self_check", "bisection"]


class Selection(Model):
    """Which cases of a suite to run."""

    suite: str
    source: str | None = None
    """The text of a suite file when the job was made. That is what runs, whatever the file holds now."""
    modules: dict[str, str] = Field({})
    """The same for the Python files that the suite imports, by their paths from its folder."""
    unstored: dict[str, str] = Field({})
    """The files that have no copy here. One that holds a secret has a digest, and one too large has none."""
    keyword: str = ""
    tags: tuple[str, ...] = ()
    names: tuple[str, ...] | None = None
    sample: int | None = None
    """Only this many, drawn by the job's date."""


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
    device: str = "cpu"
    requirements: tuple[str, ...] = ()
    frameworks: Frameworks = (None, None)
    """Where they do not follow from the builds."""
    shard: int = 0
    shards: int = 1
    durations: dict[str, float] = Field({})
    """The seconds that cases took before, by which the shards are balanced."""
    avoid: tuple[str, ...] = ()
    """Nodes that it must not run on."""
    comparisons: int = 1
    """How many comparisons share the run's false discoveries."""
    budget_seconds: float | None = None
    measuring: Measuring = Measuring()
    judging: Judging = Judging()
    watched: tuple[WatchedSeries, ...] = ()
    spreads: dict[str, float] = Field({})
    """By case, the spread between builds that earlier nights show."""

    def policy(self, tests: int) -> Policy:
        return replace(self.judging.policy(tests), watched=self.watched, spreads=self.spreads)

    @property
    def id(self) -> str:
        """The experiment's id. It holds the run, so a retry repeats nothing and a new run measures anew."""
        builds = self.control.name, self.control.id, self.treatment.name, self.treatment.id
        return digest(self.run, self.role, self.target, self.date, builds, self.selection.names, self.shard)


class Completion(Model):
    """Written last: the experiment's cases are all in the store."""

    cases: tuple[str, ...]
    tests: int
    """The number of tests that its verdicts must allow for, over the whole run."""

"""A bisection's answer, as it is stored and reported."""

import datetime as dt
from typing import Literal

from torchhound.base.models import Model
from torchhound.records.build import Build
from torchhound.records.explanation import Explanation, Operator

BisectionOutcome = Literal["found", "not_reproduced", "environment", "inconclusive"]


class Commit(Model):
    hash: str
    subject: str
    author: str
    date: dt.datetime
    pull_request: int | None
    files: tuple[str, ...]


class CaseEffect(Model):
    """What a culprit does to one case, from fresh pairs against its parent."""

    case: str
    metric: str
    pairs: int
    ratio: float | None = None
    low: float | None = None
    high: float | None = None
    failure_rate: float | None = None
    """The share of runs that fail with the culprit, minus the share that fail with its parent."""
    values: tuple[float, float] | None = None
    """For a command: the median that it prints with the parent, and with the culprit."""
    share: float | None = None
    """The culprit's share of the incident's change in this case. Noise can take it over 1."""


class Revert(Model):
    """What reverting a culprit does on the newest wheel."""

    on: str
    outcome: Literal["removes", "removes_part", "no_effect", "unclear", "not_tried"]
    reason: str = ""
    """Why it was not tried."""
    effect: CaseEffect | None = None
    """The newest wheel as it is, measured against the same wheel with the revert."""


class Culprit(Model):
    commits: tuple[str, ...]
    """Oldest first. Empty for a range between two wheels whose history is not available."""
    probability: float
    ratio: float | None
    control: Build
    treatment: Build
    cases: tuple[CaseEffect, ...]
    """The first is the case that it was found on, which `ratio`, `explanation` and `error` are about."""
    details: tuple[Commit, ...] = ()
    """The commits' details. A long range has them only for its last few commits."""
    explanation: Explanation | None = None
    operators: tuple[Operator, ...] = ()
    """The explanation's. An older result has only these."""
    traces: tuple[str, ...] = ()
    """Where the control's and the treatment's profiler traces are stored."""
    error: str = ""
    reproduce: str = ""
    dependency: str = ""
    """The dependency that causes the change, with both versions, if one does."""
    inside: tuple[str, ...] | None = None
    """For a merge: the merged commits that are to blame. Empty if the change needs the merge itself."""
    inside_details: tuple[Commit, ...] = ()
    revert: Revert | None = None


class Difference(Model):
    """Two wheels that perform differently for a reason outside the source."""

    control: Build
    treatment: Build
    dependencies: tuple[str, ...]
    packaging: tuple[str, ...]


class BisectionResult(Model):
    outcome: BisectionOutcome
    reason: str = ""
    culprits: tuple[Culprit, ...] = ()
    """Only with the outcome `found`."""
    suspects: tuple[tuple[str, ...], ...] = ()
    """Ranges of commits that probably hold a change, but are not blamed."""
    differences: tuple[Difference, ...] = ()
    unexplained: tuple[str, ...] = ()
    """Cases that got no search, or that none of the causes found accounts for. False alarms are left out."""
    blocked: bool = False
    """An end could not be tested, so nothing was learnt."""
    builds: int = 0
    """Commits that were compiled, copied over a wheel or checked out. Published wheels do not count."""
    compilations: int = 0
    measurements: int = 0
    """Runs of one case with one build: two for a pair."""

"""Scores of the comparisons in the store."""

import datetime as dt
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from pyarrow.compute import field

from torchhound.judge.score import Mean, ScoredCase, Turnover, mean, scored_cases, turnover
from torchhound.judge.table import distinct
from torchhound.judge.verdicts import Verdict
from torchhound.measure.judged import judge_experiments
from torchhound.nights.history import runs_by_night
from torchhound.nights.lost import checked_summaries, plan_or_jobs
from torchhound.nights.plan import PlannedComparison
from torchhound.nights.runs import NightRun
from torchhound.records.build import Build
from torchhound.records.jobs import Job
from torchhound.store import Store
from torchhound.store.experiments import is_complete
from torchhound.store.objects import if_intact
from torchhound.store.verdicts import intact_summaries


@dataclass(frozen=True)
class Score(Mean):
    target: str
    night: dt.date
    control: Build
    treatment: Build
    entries: tuple[ScoredCase, ...]
    left_out: tuple[Verdict, ...]
    anchor: dt.date | None = None
    """None for a comparison on demand."""
    previous: dt.date | None = None
    """The night of the score before this one, against the same anchor."""
    turnover: Turnover | None = None


def comparison_score(store: Store, shards: Sequence[Job]) -> Score | None:
    """The score of a finished comparison. None if it has no case to score."""
    job, judged = shards[0], if_intact(lambda: judge_experiments(store, shards))
    if judged is None:
        return None
    entries, left_out = scored_cases(judged.results, judged.verdicts, job.device)
    if not entries:
        return None
    return Score(
        **vars(mean(entries)),
        target=job.target,
        night=job.date,
        control=job.control,
        treatment=job.treatment,
        entries=tuple(entries),
        left_out=tuple(left_out),
    )


def anchor_score(store: Store, target: str) -> Score | None:
    """The score of the target's latest comparison with its anchor. None if it has no case to score."""
    comparisons = _anchor_comparisons(store, target)
    latest = next(comparisons, None)
    if latest is None or (score := comparison_score(store, latest.shards)) is None:
        return None
    score = replace(score, anchor=latest.control)
    earlier = next((each for each in comparisons if each.shards[0].date < score.night), None)
    if earlier and earlier.control == latest.control and (before := comparison_score(store, earlier.shards)):
        counted = ([entry.verdict for entry in each.entries] for each in (before, score))
        return replace(score, previous=before.night, turnover=turnover(*counted))
    return score


def _anchor_comparisons(store: Store, target: str) -> Iterator[PlannedComparison]:
    """Newest first. A run that failed its self-check has no verdicts against the anchor, and is skipped."""
    for runs in reversed(runs_by_night(store, checked_summaries(store, target))):
        for summary, table in intact_summaries(store, runs, ("run", "role")):
            for (run,) in distinct(table, "run", where=field("role") == "anchor"):
                plan = plan_or_jobs(store, NightRun(target, summary.night, run))
                for each in plan.comparisons if plan else ():
                    if each.is_scored and all(is_complete(store, job) for job in each.shards):
                        yield each

"""Where no incident says what to look for: the two ends, compared over the whole suite."""

import time

from torchhound.base.errors import TorchhoundError
from torchhound.bisection.candidates import Candidates
from torchhound.bisection.findings import Arms, Finding
from torchhound.bisection.journal import Batch, Journal
from torchhound.bisection.samplers import SuiteSampler
from torchhound.bisection.state import Signal
from torchhound.builds.workspace import Workspace
from torchhound.comparisons.comparison import judge_comparison
from torchhound.judge.verdicts import undecided
from torchhound.measure.experiment import run_experiment
from torchhound.measure.judged import judge_experiments
from torchhound.records.jobs import Job
from torchhound.store.jobs import save_job


def make_ends(line: Candidates) -> Finding | None:
    """Build both ends, or say which one does not build."""
    ends = {"good": 0, "bad": len(line.names) - 1}
    for name, end in ends.items():
        if end not in line.made():
            line.make([other for other in ends.values() if other >= end][: line.width])
        if not (made := line.made()[end]).build:
            return Finding("inconclusive", f"the {name} end cannot be tested: {made.failure}", blocked=True)
    return None


def survey(
    ends: Arms, sampler: SuiteSampler, journal: Journal, workspace: Workspace
) -> list[Signal] | Finding:
    """The signals between the ends, or else the bisection's whole answer."""
    job = sampler.job(*ends, "ends")
    job = save_job(workspace.store, job.model_copy(update={"budget_seconds": max(journal.seconds_left, 0)}))
    if not journal.batches_of("ends"):
        _measure(job, journal, workspace)
    try:
        comparison = judge_comparison(workspace.store, job)
    except TorchhoundError as error:  # blocked is final, so that the next attempt measures anew
        return Finding("inconclusive", str(error), blocked=True)
    if comparison.signals:
        return list(map(Signal.of, comparison.signals))
    if doubtful := dict.fromkeys(row.case for row in undecided(comparison.verdicts)):
        return Finding("inconclusive", f"the ends gave no signal, and no verdict on {', '.join(doubtful)}")
    return Finding("not_reproduced", "no case is worse at the bad end than at the good end")


def _measure(job: Job, journal: Journal, workspace: Workspace) -> None:
    start = time.monotonic()
    run_experiment(job, workspace)
    pairs = sum(len(result.pairs) for result in judge_experiments(workspace.store, [job]).results)
    journal.add_batch(Batch(search="ends", measurements=2 * pairs, seconds=time.monotonic() - start))

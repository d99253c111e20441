"""Lists the stored comparisons, newest first, including those of releases that kept no catalog."""

import datetime as dt
import logging
from collections.abc import Sequence
from functools import partial

from torchhound.comparisons.comparison import comparison_of
from torchhound.comparisons.stored import (
    ComparisonSummary,
    comparison_id,
    read_results,
    read_summary,
    results_key,
    save_comparison,
    summary_key,
    summary_of,
)
from torchhound.measure.judged import judge_experiments
from torchhound.records.jobs import ON_DEMAND, Job
from torchhound.store import Store
from torchhound.store.catalog import Entry, add_to_catalog, newest_keys, read_catalog
from torchhound.store.experiments import is_complete
from torchhound.store.jobs import job_key, sampled_jobs
from torchhound.store.objects import LAST_KEY, if_intact, note_repaired, report_missing
from torchhound.store.records import find_record
from torchhound.store.snapshot import Snapshot

log = logging.getLogger(__name__)

_SAMPLES = f"samples/target={ON_DEMAND}/"
_MOST_TRIED = 60


def newest_comparisons(snapshot: Snapshot, start: int, end: int) -> tuple[dict[str, ComparisonSummary], bool]:
    """The comparisons from position `start` to before `end`, by id, and whether there are older ones."""
    entries = read_catalog(snapshot, "comparisons", end + 1)
    names = [entry.id for entry in entries[start:end]]
    snapshot.prefetch(map(summary_key, names))
    found = {}
    for name in names:
        if summary := read_summary(snapshot, name):
            found[name] = summary
        elif not snapshot.exists(summary_key(name)):
            report_missing(snapshot, summary_key(name))
    older = _uncatalogued(snapshot, entries, end + 1 - len(entries)) if len(entries) <= end else []
    found |= {job.id: summary_of(job) for job in older[max(start - len(entries), 0) : end - len(entries)]}
    return found, len(entries) + len(older) > end


def comparison_job(store: Store, experiment: str) -> Job | None:
    """None unless the experiment is a comparison on demand."""
    job = if_intact(partial(find_record, store, job_key(experiment), Job))
    return job if job and job.role == "compare" else None


def repair_comparisons(store: Store, first: dt.date, last: dt.date, everything: bool) -> None:
    """Save each comparison whose results are not stored or not intact, from its samples.

    The newest go first, because the list looks for missing ones only before the catalog's first day.
    For the same reason, those that the catalog lacks are saved whatever their date.
    """
    known = {entry.id for entry in read_catalog(store, "comparisons")}
    jobs = (job for job in sampled_jobs(store, f"target={ON_DEMAND}/") if job.role == "compare")
    for job in sorted(jobs, key=lambda each: each.date, reverse=True):
        name = comparison_id(job)
        if (name in known and not first <= job.date <= last) or not is_complete(store, job):
            continue
        summary = read_summary(store, name)
        results = if_intact(partial(read_results, store, name)) if store.exists(results_key(name)) else None
        if summary and results and not everything:
            add_to_catalog(store, "comparisons", Entry(summary.time, name))
        elif (judged := if_intact(partial(judge_experiments, store, [job]))) and judged.any_conditions:
            log.info("Saving the comparison %s", name)
            time = summary_of(job, judged.finished).time
            save_comparison(store, comparison_of(job, judged), results[1] if results else None, time)
            note_repaired(summary_key(name))
            note_repaired(results_key(name))


def _uncatalogued(snapshot: Snapshot, entries: Sequence[Entry], count: int) -> list[Job]:
    """The newest `count` comparisons from before the catalog began, found by their samples."""
    known = {entry.id for entry in entries}

    def jobs_of(keys: Sequence[str]) -> list[Job]:
        ids = dict.fromkeys(key.rpartition("/")[2].partition("-")[0] for key in reversed(keys))
        names = [name for name in ids if name not in known]
        if len(names) > _MOST_TRIED:  # every step of a bisection has samples too, but no job
            stored = set(snapshot.folders("experiments/"))
            names = [name for name in names if name in stored]
        jobs: list[Job] = []
        while names and len(jobs) < count:
            batch, names = names[: count - len(jobs)], names[count - len(jobs) :]
            snapshot.prefetch(map(job_key, batch))
            found = (comparison_job(snapshot, name) for name in batch)
            jobs += [job for job in found if job and comparison_id(job) not in known]
        return jobs

    last = f"date={entries[-1].time.date()}" if entries else LAST_KEY
    return jobs_of(newest_keys(snapshot, _SAMPLES, lambda keys: len(jobs_of(keys)) >= count, last))

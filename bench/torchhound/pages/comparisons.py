"""The list of comparisons on demand, the page of each, and the raw pairs of its cases."""

import re
from dataclasses import dataclass, replace
from functools import partial

from torchhound.comparisons.comparison import Comparison, comparison_of
from torchhound.comparisons.listing import comparison_job, newest_comparisons
from torchhound.comparisons.reproduce import reproduce_command
from torchhound.comparisons.stored import (
    ComparisonSummary,
    read_results,
    read_summary,
    results_key,
    summary_key,
    summary_of,
)
from torchhound.measure.judged import judge_experiments
from torchhound.pages.listing import ListPage, page_span
from torchhound.pages.pairs import CasePairs, case_pairs
from torchhound.pages.paths import NoPageError, unslug
from torchhound.report.comparison import Report, comparison_report
from torchhound.store.experiments import is_complete
from torchhound.store.objects import if_intact
from torchhound.store.samples import read_result
from torchhound.store.snapshot import Snapshot


@dataclass(frozen=True)
class ComparisonPage:
    id: str
    summary: ComparisonSummary
    comparison: Comparison | None = None
    report: Report | None = None
    """Both are None if it has not been judged, or if its results cannot be read."""


@dataclass(frozen=True)
class ComparedCase:
    page: ComparisonPage
    case: str
    evidence: CasePairs
    reproduce: str


def list_comparisons(snapshot: Snapshot, number: int) -> ListPage[tuple[str, ComparisonSummary]]:
    summaries, has_older = newest_comparisons(snapshot, *page_span(number))
    if number > 1 and not (summaries or has_older):
        raise NoPageError(f"The list of comparisons has no page {number}.")
    return ListPage(list(summaries.items()), number, has_older)


def read_comparison(snapshot: Snapshot, name: str) -> ComparisonPage:
    if not re.fullmatch("[0-9a-f]{16}", name):
        raise NoPageError(f"There is no comparison {name}.")
    return snapshot.once(("comparison", name), partial(_read, snapshot, name))


def read_compared_case(snapshot: Snapshot, name: str, case_slug: str) -> ComparedCase:
    page = read_comparison(snapshot, name)
    if page.summary.is_isolated:
        raise NoPageError("This comparison ran untrusted code, and its samples stay in its separate store.")
    comparison = page.comparison
    case = unslug(case_slug, {row.case for row in comparison.verdicts if row.pairs}) if comparison else None
    if comparison is None or case is None:
        raise NoPageError(f"The comparison {name} has no pairs of {case_slug}.")
    job, verdicts = comparison.job, [row for row in comparison.verdicts if row.case == case]
    samples = if_intact(partial(read_result, snapshot, job, case))
    command = reproduce_command(job, job.control, job.treatment, case)
    return ComparedCase(page, case, case_pairs(verdicts, samples), command)


def _read(snapshot: Snapshot, name: str) -> ComparisonPage:
    snapshot.prefetch([summary_key(name), results_key(name)])
    if (summary := read_summary(snapshot, name)) is None:
        return _from_samples(snapshot, name)
    stored = if_intact(partial(read_results, snapshot, name)) if summary.state == "judged" else None
    if stored is None:
        return ComparisonPage(name, summary)
    report = comparison_report(stored[0], explanations=stored[1])
    if summary.is_isolated:  # its code could have written any command into its job
        report = replace(report, reproduce="", notes=())
    return ComparisonPage(name, summary, stored[0], report)


def _from_samples(snapshot: Snapshot, name: str) -> ComparisonPage:
    """An earlier release stored only the job and the samples, so they are judged now."""
    if (job := comparison_job(snapshot, name)) is None:
        raise NoPageError(
            f"There is no comparison {name}. A run of compare gets its page when its task plan starts."
        )
    judged = if_intact(partial(judge_experiments, snapshot, [job])) if is_complete(snapshot, job) else None
    if judged is None or judged.any_conditions is None:
        return ComparisonPage(name, summary_of(job))
    comparison = comparison_of(job, judged)
    return ComparisonPage(name, summary_of(job), comparison, comparison_report(comparison))

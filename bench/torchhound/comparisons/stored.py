"""Stores what the pages show of a comparison: a small summary for the list, and its judged results.

A pull request's samples stay in its separate store. A trusted task judges them and saves the outcome here,
so that no page reads a store that untrusted code can write to.
"""

import datetime as dt
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

from pydantic import Field, ValidationError

from torchhound.base.ids import digest
from torchhound.base.models import Model
from torchhound.base.secrets import scrub
from torchhound.comparisons.comparison import Comparison
from torchhound.judge.rows import Row
from torchhound.judge.table import to_rows, to_table
from torchhound.records.explanation import Explanation
from torchhound.records.jobs import Job
from torchhound.records.results import Case
from torchhound.store import Store
from torchhound.store.catalog import Entry, add_to_catalog
from torchhound.store.objects import DamagedObjectError, if_intact
from torchhound.store.parquet import encode_table, read_table
from torchhound.store.records import encode_record, find_record

_COMMAND_RUN = re.compile(r"(ab|score|check)-(?:(\w+)-)?[0-9a-f]{16,32}")
_FOOTER_KEY = b"torchhound.comparison"
_MOST_UNTRUSTED_BYTES, _LONGEST_NAME = 8 << 20, 500


class ComparisonSummary(Model):
    run: str
    time: dt.datetime
    """When a run of the DAG started, or when a command finished measuring."""
    control: str
    treatment: str
    device: str
    state: Literal["running", "failed", "too_large", "judged", "not_summarized"] = "running"
    counts: dict[str, int] = Field({})
    """How many rows have each verdict."""
    has_failed_gate: bool = False
    is_partial: bool = False
    """It was stopped before every case had its verdict."""
    pull_request: int | None = None
    is_isolated: bool = False
    """It ran untrusted code, in a separate store."""

    @property
    def command(self) -> str:
        """`ab`, `score` or `check`. Empty for a run of the DAG."""
        return found[1] if (found := _COMMAND_RUN.fullmatch(self.run)) else ""

    @property
    def incident(self) -> str:
        """The incident whose fix was checked, if any."""
        return found[2] or "" if (found := _COMMAND_RUN.fullmatch(self.run)) else ""


class _Footer(Model):
    comparison: Comparison
    """Without its verdicts, which are the table's rows."""
    explanations: tuple[Explanation, ...] | None = None


def comparison_id(job: Job) -> str:
    """A command's comparison has its experiment's id. A DAG's needs one before its builds are known."""
    return job.id if _COMMAND_RUN.fullmatch(job.run) else digest(job.run)


def summary_of(job: Job, time: dt.datetime | None = None) -> ComparisonSummary:
    """What the job alone says. Without `time`, it is dated at the start of the job's day."""
    return ComparisonSummary(
        run=job.run,
        time=time or dt.datetime.combine(job.date, dt.time(), dt.UTC),
        control=scrub(job.control.name)[:_LONGEST_NAME],
        treatment=scrub(job.treatment.name)[:_LONGEST_NAME],
        device=job.device[:_LONGEST_NAME],
        state="not_summarized",
    )


def save_comparison(
    store: Store,
    comparison: Comparison,
    explanations: Sequence[Explanation] | None = None,
    time: dt.datetime | None = None,
) -> None:
    """For a comparison whose samples are in this store. `time` is now by default."""
    name = comparison_id(comparison.job)
    summary = read_summary(store, name) or summary_of(comparison.job, time or dt.datetime.now(dt.UTC))
    _save_results(store, name, summary, comparison, explanations)


def note_run_started(store: Store, summary: ComparisonSummary) -> None:
    """Give a run of the DAG its page. A run that is cleared keeps its place in the list."""
    earlier = read_summary(store, name := digest(summary.run))
    _save_summary(store, name, summary.model_copy(update={"time": (earlier or summary).time}))


def note_run_failed(store: Store, run: str) -> None:
    """A run that has results keeps them: only its comment or status may have failed."""
    if (summary := read_summary(store, digest(run))) and summary.state == "running":
        _save_summary(store, digest(run), summary.model_copy(update={"state": "failed"}))


def save_run(
    store: Store, run: str, comparison: Comparison, is_isolated: bool, commit: str | None = None
) -> None:
    """Save the results of a DAG's run. No key depends on the job, which untrusted code can rewrite."""
    judged = summary_of(comparison.job, dt.datetime.now(dt.UTC))
    started = read_summary(store, digest(run)) or judged
    update: dict[str, object] = {"run": run, "is_isolated": is_isolated, "device": judged.device}
    if not is_isolated:  # `nightly:latest` now has its date
        update |= {"control": judged.control, "treatment": judged.treatment}
    elif commit:
        update["treatment"] = f"commit {commit}"
    _save_results(store, digest(run), started.model_copy(update=update), comparison, None)


def read_summary(store: Store, name: str) -> ComparisonSummary | None:
    """None if there is none, or if it is damaged, which is then reported."""
    return if_intact(partial(find_record, store, summary_key(name), ComparisonSummary))


def read_results(store: Store, name: str) -> tuple[Comparison, Sequence[Explanation] | None]:
    table = read_table(store, results_key(name))
    try:
        footer = _Footer.model_validate_json(table.schema.metadata[_FOOTER_KEY])
        verdicts = [row.verdict for row in to_rows(table)]
    except (KeyError, ValidationError) as error:
        raise DamagedObjectError(store.location, results_key(name), error) from error
    return replace(footer.comparison, verdicts=verdicts), footer.explanations


def summary_key(name: str) -> str:
    return f"comparisons/{name}/summary.json"


def results_key(name: str) -> str:
    return f"comparisons/{name}/results.parquet"


def _save_results(
    store: Store,
    name: str,
    summary: ComparisonSummary,
    comparison: Comparison,
    explanations: Sequence[Explanation] | None,
) -> None:
    job = comparison.job
    selection = job.selection.model_copy(update={"source": None, "modules": {}, "adapter": None})
    rest = replace(
        comparison,
        job=job.model_copy(update={"selection": selection}),
        verdicts=[],
        cases=tuple(Case(each.name) for each in comparison.cases if comparison.stopped),
    )
    explained = None if explanations is None else tuple(explanations)
    footer = _Footer(comparison=rest, explanations=explained).model_dump_json()
    table = to_table([Row(job.date, job.date, job.role, row) for row in comparison.verdicts])
    if summary.is_isolated and table.nbytes + len(footer) > _MOST_UNTRUSTED_BYTES:
        _save_summary(store, name, summary.model_copy(update={"state": "too_large"}))
        return
    store.replace(results_key(name), encode_table(table.replace_schema_metadata({_FOOTER_KEY: footer})))
    counts = Counter("not run" if row.is_not_run else row.verdict for row in comparison.decisive_verdicts)
    checks = (check for each in comparison.speeds for check in each.checks)
    outcome = {
        "state": "judged",
        "counts": dict(counts),
        "has_failed_gate": any(check.result == "failed" for check in checks),
        "is_partial": bool(comparison.stopped),
    }
    _save_summary(store, name, summary.model_copy(update=outcome))


def _save_summary(store: Store, name: str, summary: ComparisonSummary) -> None:
    store.replace(summary_key(name), encode_record(summary))
    add_to_catalog(store, "comparisons", Entry(summary.time, name))

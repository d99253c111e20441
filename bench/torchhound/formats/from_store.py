"""What the store holds, as the runs and series that other tools' files are written from."""

import datetime as dt
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import pandas as pd

from torchhound.base.errors import TorchhoundError
from torchhound.comparisons.comparison import judge_comparison
from torchhound.formats.imported import imported_history, imported_runs, intact_runs, read_run
from torchhound.judge.table import IS_NIGHT
from torchhound.judge.verdicts import Verdict
from torchhound.nights.history import stored_history
from torchhound.nights.lost import name_missing_verdicts, plan_or_jobs
from torchhound.nights.runs import NightRun
from torchhound.records.build import Build
from torchhound.records.jobs import Job
from torchhound.records.matching import with_distinct_cases
from torchhound.records.quantities import Quantity
from torchhound.records.runs import Measurement, ToolRun
from torchhound.store import Store
from torchhound.store.experiments import is_complete
from torchhound.store.jobs import load_job
from torchhound.store.objects import if_intact
from torchhound.store.verdicts import intact_summaries, read_verdicts, summaries

_ON_DEMAND = "samples/target=on-demand/"


@dataclass(frozen=True)
class Source:
    """A night, an experiment, or an imported run, which has no control."""

    treatment: ToolRun
    control: ToolRun | None = None
    verdicts: Sequence[Verdict] = ()


def stored_series(store: Store) -> pd.DataFrame:
    """Those of the nights and those that were imported, with the columns series, index and value."""
    imported = imported_history(store)
    name_missing_verdicts(store)
    if not any(summaries(store)):
        return imported
    nights = stored_history(store)
    if imported.empty or nights.empty:
        return nights if imported.empty else imported
    names = pd.CategoricalDtype(sorted({*nights["series"].unique(), *imported["series"]}))
    return pd.concat([each.astype({"series": names}) for each in (nights, imported)], ignore_index=True)


def find_source(store: Store, name: str | None, target: str | None) -> Source:
    """With no name: the last night, or else the last imported run, or else the last day's comparison."""
    if target or (re.fullmatch(r"\d{4}-\d\d-\d\d", name) if name else any(summaries(store))):
        return _night(store, name, target)
    imported = imported_runs(store)
    runs = () if name else (each.run for each in intact_runs(store))
    if last := max(runs, key=lambda run: str(run.time), default=None):
        return Source(with_distinct_cases(last))
    name = name or _last_comparison(store)
    if name in imported:
        return Source(with_distinct_cases(read_run(store, imported[name])))
    if not (name.isalnum() and store.exists(f"experiments/{name}/job.json")):
        raise TorchhoundError(f"The store {store.location} has no night, experiment or imported run {name}.")
    comparison = judge_comparison(store, load_job(store, name))
    return _source(comparison.job, comparison.verdicts, comparison.conditions.machine.machine_class)


def run_of(
    build: Build, measurements: Sequence[Measurement], device: str, time: dt.datetime | None
) -> ToolRun:
    return ToolRun("torchhound", "torchhound", tuple(measurements), build.version, build.commit, device, time)


def own_measurement(case: str, metric: str, unit: str, value: float | None, failure: str = "") -> Measurement:
    return Measurement(f"{case} {metric}", case, Quantity(metric, unit), value, failure)


def _night(store: Store, name: str | None, target: str | None) -> Source:
    name_missing_verdicts(store, target)
    listed = [each for each in summaries(store, target) if name in (None, str(each.night))]
    newest_first = sorted(listed, key=lambda each: each.night, reverse=True)
    night = next((each.night for each in newest_first if any(intact_summaries(store, [each]))), None)
    if night is None:
        wanted = " ".join(
            filter(None, ("night", name, target and f"of {target}", "that can be read" if listed else ""))
        )
        raise TorchhoundError(f"The store {store.location} holds no {wanted}.")
    stored = [each for each in listed if each.night == night]
    target, *others = sorted({each.target for each in stored})
    if others:
        raise TorchhoundError(
            f"{night} has the targets {target}, {', '.join(others)}. Give one with --target."
        )
    rows = read_verdicts(store, target, night, night, IS_NIGHT)
    if not rows:
        raise TorchhoundError(f"The night {night} of {target} failed its self-check, and has no result.")
    runs = intact_summaries(store, stored, ("run", "role"))
    run = next(table["run"][0].as_py() for _, table in runs if table.filter(IS_NIGHT))
    if not (plan := plan_or_jobs(store, NightRun(target, night, run))):
        raise TorchhoundError(f"The plan and the jobs of {night} are lost, so its builds are not known.")
    verdicts = {(row.verdict.case, row.verdict.metric): row.verdict for row in rows}  # a night can run twice
    job = next(job for job in plan.jobs if job.role == "night")
    return _source(job, list(verdicts.values()), rows[0].machine_class)


def _last_comparison(store: Store) -> str:
    names = {key.rpartition("/")[2].partition("-")[0] for key in store.keys(_ON_DEMAND)}
    stored = (name for name in sorted(names) if store.keys(f"experiments/{name}/"))
    found = (if_intact(partial(load_job, store, name)) for name in stored)
    jobs = [job for job in found if job and job.role == "compare" and is_complete(store, job)]
    if not jobs:
        raise TorchhoundError(f"The store {store.location} holds no night, comparison or imported run yet.")
    day = max(job.date for job in jobs)
    last, *others = (job.id for job in jobs if job.date == day)
    if others:
        raise TorchhoundError(f"{day} has the comparisons {last}, {', '.join(others)}. Name one.")
    return last


def _source(job: Job, verdicts: Sequence[Verdict], device: str) -> Source:
    def run(build: Build, arm: str, absent: str, failed: str) -> ToolRun:
        measurements = [
            own_measurement(
                row.case,
                row.metric,
                row.unit,
                getattr(row, arm),
                (row.detail or "failed") if row.verdict in (failed, "failing") else "",
            )
            for row in verdicts
            if row.verdict != absent and (row.kind in ("failure", "output") or getattr(row, arm) is not None)
        ]
        return run_of(build, measurements, device, dt.datetime.combine(job.date, dt.time(), dt.UTC))

    treatment, control = (
        run(job.treatment, "treatment", "removed", "broken"),
        run(job.control, "control", "added", "fixed"),
    )
    return Source(treatment, control, verdicts)

"""What the store holds, as the runs and series that other tools' files are written from."""

import datetime as dt
import re
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from torchhound.builds.build import Build
from torchhound.comparison import judge_comparison
from torchhound.errors import TorchhoundError
from torchhound.formats.quantities import Quantity
from torchhound.formats.runs import Measurement, Run
from torchhound.judge.table import IS_NIGHT
from torchhound.judge.verdicts import Verdict
from torchhound.measure.jobs import Job, completion_key, load_job
from torchhound.nights.history import stored_history
from torchhound.nights.plan import NightRun, read_plan
from torchhound.store import Store
from torchhound.store.imported import imported_history, imported_runs, read_run
from torchhound.store.parquet import read_table
from torchhound.store.verdicts import read_verdicts, summaries

_ON_DEMAND = "samples/target=on-demand/"


@dataclass(frozen=True)
class Source:
    """A night, an experiment, or an imported run, which has no control."""

    treatment: Run
    control: Run | None = None
    verdicts: Sequence[Verdict] = ()


def stored_series(store: Store) -> pd.DataFrame:
    """Those of the nights and those that were imported, with the columns series, index and value."""
    imported = imported_history(store)
    if not any(summaries(store)):
        return imported
    nights = stored_history(store)
    if imported.empty:
        return nights
    names = pd.CategoricalDtype(sorted({*nights["series"].unique(), *imported["series"]}))
    return pd.concat([each.astype({"series": names}) for each in (nights, imported)], ignore_index=True)


def find_source(store: Store, name: str | None, target: str | None) -> Source:
    """With no name: the last night, or else the last imported run, or else the last day's comparison."""
    if target or (re.fullmatch(r"\d{4}-\d\d-\d\d", name) if name else any(summaries(store))):
        return _night(store, name, target)
    imported = imported_runs(store)
    if name is None and imported:
        runs = (read_run(store, key) for key in imported.values())
        return Source(max(runs, key=lambda run: str(run.time)))
    name = name or _last_comparison(store)
    if name in imported:
        return Source(read_run(store, imported[name]))
    if not (name.isalnum() and store.exists(f"experiments/{name}/job.json")):
        raise TorchhoundError(f"The store {store.location} has no night, experiment or imported run {name}.")
    comparison = judge_comparison(store, load_job(store, name))
    return _source(comparison.job, comparison.verdicts, comparison.conditions.machine.machine_class)


def run_of(build: Build, measurements: Sequence[Measurement], device: str, time: dt.datetime | None) -> Run:
    return Run("torchhound", "torchhound", tuple(measurements), build.version, build.commit, device, time)


def own_measurement(case: str, metric: str, unit: str, value: float | None, failure: str = "") -> Measurement:
    return Measurement(f"{case} {metric}", case, Quantity(metric, unit), value, failure)


def _night(store: Store, name: str | None, target: str | None) -> Source:
    stored = [each for each in summaries(store, target) if name in (None, str(each.night))]
    if not stored:
        wanted = " ".join(filter(None, ("night", name, target and f"of {target}")))
        raise TorchhoundError(f"The store {store.location} holds no {wanted}.")
    night = max(date for _, _, date in stored)
    target, *others = sorted({each for _, each, date in stored if date == night})
    if others:
        raise TorchhoundError(
            f"{night} has the targets {target}, {', '.join(others)}. Give one with --target."
        )
    rows = read_verdicts(store, target, night, night, IS_NIGHT)
    if not rows:
        raise TorchhoundError(f"The night {night} of {target} failed its self-check, and has no result.")
    key = next(key for key, _, date in stored if date == night and read_table(store, key).num_rows)
    plan = read_plan(store, NightRun(target, night, read_table(store, key)["run"][0].as_py()))
    verdicts = {(row.verdict.case, row.verdict.metric): row.verdict for row in rows}  # a night can run twice
    job = next(job for job in plan.jobs if job.role == "night")
    return _source(job, list(verdicts.values()), rows[0].machine_class)


def _last_comparison(store: Store) -> str:
    names = {key.rpartition("/")[2].partition("-")[0] for key in store.keys(_ON_DEMAND)}
    jobs = [load_job(store, name) for name in sorted(names) if store.exists(f"experiments/{name}/job.json")]
    jobs = [job for job in jobs if job.role == "compare" and store.exists(completion_key(job))]
    if not jobs:
        raise TorchhoundError(f"The store {store.location} holds no night, comparison or imported run yet.")
    day = max(job.date for job in jobs)
    last, *others = (job.id for job in jobs if job.date == day)
    if others:
        raise TorchhoundError(f"{day} has the comparisons {last}, {', '.join(others)}. Name one.")
    return last


def _source(job: Job, verdicts: Sequence[Verdict], device: str) -> Source:
    def run(build: Build, arm: str, absent: str, failed: str) -> Run:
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

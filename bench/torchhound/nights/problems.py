"""Why a run of a night did not get on: it has no wheel, the index is down, or a step failed."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from torchhound.base.ids import digest
from torchhound.nights.runs import NightRun
from torchhound.store import Store
from torchhound.store.objects import dated_keys
from torchhound.store.records import create_record, intact_record

ProblemKind = Literal["no_wheel", "first", "outage", "failed"]


@dataclass(frozen=True)
class RunProblem:
    kind: ProblemKind | None
    """None says that the problem before this record is over."""
    reason: str = ""


def record_problem(store: Store, run: NightRun, kind: ProblemKind | None, reason: str = "") -> None:
    """A run's records are numbered, and the last one counts."""
    keys, problem = _keys_of(store, run), RunProblem(kind, reason)
    if problem != (current_problem(store, keys) or RunProblem(None)):
        create_record(store, f"{_prefix(run)}{len(keys):04}.json", problem)


def clear_problem(store: Store, run: NightRun) -> None:
    record_problem(store, run, None)


def read_problem(store: Store, run: NightRun) -> RunProblem | None:
    return current_problem(store, _keys_of(store, run))


def current_problem(store: Store, keys: Sequence[str]) -> RunProblem | None:
    """`keys` are those of one run, in order."""
    last = intact_record(store, keys[-1], RunProblem) if keys else None
    return last if last and last.kind else None


def problem_keys(store: Store, target: str, first: dt.date, last: dt.date) -> list[tuple[str, dt.date]]:
    return dated_keys(store, f"setbacks/{target}/", first, last)


def _keys_of(store: Store, run: NightRun) -> list[str]:
    return store.keys(_prefix(run))


def _prefix(run: NightRun) -> str:
    return f"setbacks/{run.target}/{run.night}/{digest(run.run)}."

"""The status of a run of a night. It is computed when the run is judged, and pages and messages show it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import pyarrow as pa
from pyarrow.compute import field
from pydantic import TypeAdapter

from torchhound.incidents.model import Mute, is_muted
from torchhound.judge.failures import SKIPPED
from torchhound.judge.self_check import self_check
from torchhound.judge.table import IS_CHECK, IS_NIGHT, distinct, to_rows
from torchhound.judge.verdicts import SIGNALS
from torchhound.nights.problems import RunProblem

State = Literal[
    "signals",
    "worse",
    "quiet",
    "no_commit",
    "partial",
    "blind",
    "failed",
    "unsound",
    "damaged",
    "unfinished",
    "outage",
    "not_run",
    "no_wheel",
    "waiting",
    "first",
]

STATES: dict[State, str] = {
    "signals": "worse than its control",
    "worse": "no worse than its control, but worse than an older build",
    "quiet": "no signal",
    "no_commit": "no new commit",
    "partial": "no signal, but not everything was checked",
    "blind": "no conclusive verdict",
    "failed": "failed",
    "unsound": "failed its self-check",
    "damaged": "its verdicts cannot be read",
    "unfinished": "still running, or stopped",
    "outage": "the index or the repository cannot be reached",
    "not_run": "did not run",
    "no_wheel": "no wheel was published",
    "waiting": "waiting to start",
    "first": "the first wheel, with no control",
}

UNDECIDED = ("inconclusive", "failing")

_FOOTER_KEY = b"torchhound.status"
_MOST_NAMED = 5
_HAS_RUN = field("treatment") > 0


@dataclass(frozen=True)
class NightStatus:
    state: State
    faults: tuple[str, ...] = ()
    """What went wrong in the run itself, as sentences. A task that fails sends a notification of its own."""
    gaps: tuple[str, ...] = ()
    """What the night did not check although its jobs ran, as sentences: cases and comparisons."""
    is_backfill: bool = False
    run_number: int = 0
    """As in the run's plan."""

    @property
    def words(self) -> str:
        return STATES[self.state]

    @property
    def notes(self) -> tuple[str, ...]:
        return *self.faults, *self.gaps

    @property
    def summary(self) -> str:
        return " ".join((f"{self.words}.", *self.notes))

    @property
    def is_judged(self) -> bool:
        """Whether the night compared its wheel with its control, or had no need to, and can be trusted."""
        return self.state in ("signals", "worse", "quiet", "no_commit", "partial", "blind")

    def after(self, problem: RunProblem | None) -> "NightStatus":
        """This status, updated with the problem that the run has recorded."""
        if problem is None or problem.kind is None or problem.reason in self.faults:
            return self
        if problem.kind == "no_commit":  # nothing went wrong, so it needs no note
            return replace(self, state="no_commit")
        is_quiet = self.state in ("quiet", "no_commit")
        state = problem.kind if self.state == "unfinished" else "partial" if is_quiet else self.state
        return replace(self, state=state, faults=(*self.faults, problem.reason))


_STATUS = TypeAdapter(NightStatus)


def status_of(
    verdicts: pa.Table,
    *,
    is_complete: bool = True,
    faults: Sequence[str] = (),
    gaps: Sequence[str] = (),
    mutes: Sequence[Mute] = (),
) -> NightStatus:
    """`is_complete` says whether every job that compares the wheel with its control has finished."""
    if self_check(to_rows(verdicts, IS_CHECK)).false_alarms:
        return NightStatus("unsound", ("The machine measured a difference between two copies of one build.",))
    found = distinct(verdicts.select(["role", "verdict"]), "role", "verdict", where=~IS_CHECK)
    if found and all(verdict == "failing" for _, verdict in found):
        first = to_rows(verdicts.filter(~IS_CHECK).slice(0, 1))[0].verdict
        return NightStatus(
            "failed", (f"No case ran with either build. {first.case}: {first.detail}", *faults)
        )
    gaps = (*_failing_cases(verdicts, mutes), *gaps)
    state: State
    if not is_complete:
        state = "failed"
    elif roles := {role for role, verdict in found if verdict in SIGNALS}:
        state = "signals" if "night" in roles else "worse"
    elif all(verdict in UNDECIDED for _, verdict in found):
        state = "blind"
    else:
        state = "partial" if faults or gaps else "quiet"
    return NightStatus(state, tuple(faults), gaps)


def status_footer(status: NightStatus) -> dict[bytes, bytes]:
    return {_FOOTER_KEY: _STATUS.dump_json(status)}


def stored_status(summary: pa.Table) -> NightStatus:
    """The status in the footer, or if there is none, one that is computed from the verdicts."""
    text = (summary.schema.metadata or {}).get(_FOOTER_KEY)
    return _STATUS.validate_json(text) if text else status_of(summary)


def cases_that_ran(verdicts: pa.Table) -> set[str]:
    """The cases that ran with the night's own wheel."""
    ran = distinct(verdicts, "case", where=IS_NIGHT & (_HAS_RUN | field("verdict").isin(("added", "fixed"))))
    return {case for (case,) in ran}


def stopped_cases(verdicts: pa.Table, ran_before: Collection[str], is_complete: bool) -> list[str]:
    """Notes on the cases that have stopped running although nothing failed."""
    tonight = {case for (case,) in distinct(verdicts, "case", where=IS_NIGHT)}
    skipped = {
        row.verdict.case
        for row in to_rows(verdicts, IS_NIGHT & field("verdict").isin(("removed", "failing")))
        if row.verdict.verdict == "removed"
        or (row.verdict.detail.startswith(SKIPPED) and row.verdict.case in ran_before)
    }
    deleted = set(ran_before) - tonight if is_complete else set()
    found = {"Cases that now skip this build": skipped, "Cases that are no longer in the suite": deleted}
    return [f"{what}: {_some(cases)}." for what, cases in found.items() if cases]


def _failing_cases(verdicts: pa.Table, mutes: Sequence[Mute]) -> list[str]:
    """A case that is broken against an older build has an incident, and is not counted again here."""
    broken = {case for (case,) in distinct(verdicts, "case", where=field("verdict") == "broken")}
    failing = {
        row.verdict.case
        for row in to_rows(verdicts, IS_NIGHT & (field("verdict") == "failing"))
        if not (row.verdict.detail.startswith(SKIPPED) or row.verdict.case in broken or is_muted(row, mutes))
    }
    if not failing:
        return []
    total, verb = len(distinct(verdicts, "case", where=IS_NIGHT)), "fail" if len(failing) > 1 else "fails"
    return [f"{len(failing)} of {total} cases {verb} with both builds: {_some(failing)}."]


def _some(cases: Collection[str]) -> str:
    more = f" and {len(cases) - _MOST_NAMED} more" if len(cases) > _MOST_NAMED else ""
    return ", ".join(sorted(cases)[:_MOST_NAMED]) + more

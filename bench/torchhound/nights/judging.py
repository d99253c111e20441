"""Computes a night's verdicts and status from those of its jobs that have finished."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from torchhound.incidents.records import read_incidents, read_mutes
from torchhound.incidents.triage import with_outputs_fixed
from torchhound.judge.rows import Row
from torchhound.judge.score import Anchored, mean, scored_cases
from torchhound.judge.self_check import SelfCheck, self_check
from torchhound.judge.table import IS_CHECK, IS_NIGHT, to_rows, to_table
from torchhound.measure.judged import judge_experiments
from torchhound.nights.history import recent, recent_runs
from torchhound.nights.plan import Plan, read_plan
from torchhound.nights.runs import NightRun
from torchhound.nights.second_look import after_second_look
from torchhound.nights.status import (
    NightStatus,
    cases_that_ran,
    status_footer,
    status_of,
    stopped_cases,
    stored_status,
)
from torchhound.records.jobs import Job
from torchhound.store import Store
from torchhound.store.jobs import completion_key
from torchhound.store.verdicts import intact_summary, write_summary

AGAINST = {
    "night": "its control",
    "follow_up": "the last good build",
    "drift": "the build before a suspected step",
    "anchor": "the anchor",
}


@dataclass(frozen=True)
class Night:
    run: NightRun
    plan: Plan
    rows: list[Row]
    unfinished: list[Job]
    status: NightStatus = field(default_factory=lambda: NightStatus("unfinished"))
    score: Anchored | None = None

    @property
    def passed_self_check(self) -> bool:
        """False when the machine failed its self-check: nothing else that it measured can be trusted."""
        return not self_check(self.rows).false_alarms

    @property
    def is_complete(self) -> bool:
        """Whether the whole suite was compared with the control."""
        return not any(job.role == "night" for job in self.unfinished)

    @property
    def findings(self) -> list[Row]:
        """The verdicts on the night's wheel, which are all but those of the self-check."""
        return [row for row in self.rows if row.role != "self_check"]


def judge_night(store: Store, run: NightRun) -> Night:
    """Judge the stored samples and write the summary. A failed self-check drops all other verdicts."""
    night = as_measured(store, run)
    if night.passed_self_check:
        night = replace(night, rows=after_second_look(store, run, night.rows))
    else:
        night = replace(night, rows=[row for row in night.rows if row.role == "self_check"], score=None)
    table = to_table(night.rows)
    is_comparable = night.plan.has_new_build and not night.plan.is_backfill
    ran_before = _cases_that_ran_before(store, run) if is_comparable else ()
    status = status_of(
        table,
        is_complete=night.is_complete,
        faults=list(_unfinished_comparisons(night)),
        gaps=[*stopped_cases(table, ran_before, night.is_complete), *night.plan.gaps],
        mutes=read_mutes(store),
    )
    state = "no_commit" if status.state == "quiet" and not night.plan.has_new_build else status.state
    status = replace(
        status, state=state, is_backfill=night.plan.is_backfill, run_number=night.plan.run_number
    )
    table = table.replace_schema_metadata(status_footer(status))
    write_summary(store, run.target, run.night, run.run, table, night.score)
    return replace(night, status=status)


def as_measured(store: Store, run: NightRun) -> Night:
    """The night's verdicts, before its signals are measured again on a second node."""
    plan = read_plan(store, run)
    unfinished = [job for job in plan.jobs if not store.exists(completion_key(job))]
    rows, score = [], None
    for each in plan.comparisons:
        if not (finished := [job for job in each.shards if job not in unfinished]):
            continue
        judged = judge_experiments(store, finished)
        seconds = {result.case.name: result.seconds for result in judged.results}
        places = {case: (at.machine.machine_class, at.machine.host) for case, at in judged.conditions.items()}
        for verdict in judged.verdicts:
            machine, host = places.get(verdict.case, ("", ""))
            rows.append(
                Row(run.night, each.control, each.role, verdict, machine, host, seconds[verdict.case])
            )
        if each.is_scored and len(finished) == len(each.shards):
            entries = scored_cases(judged.results, judged.verdicts, finished[0].device)[0]
            score = Anchored(**vars(mean(entries)), night=run.night, anchor=each.control) if entries else None
    return Night(
        run, plan, with_outputs_fixed(rows, read_incidents(store, run.target)), unfinished, score=score
    )


def machine_record(store: Store, night: Night) -> SelfCheck:
    """The target's self-checks over the recent nights and this one."""
    return self_check([*to_rows(recent(store, night.run.target, night.run.night, IS_CHECK)), *night.rows])


def _unfinished_comparisons(night: Night) -> Iterator[str]:
    for each in night.plan.comparisons:
        if not (count := sum(job in night.unfinished for job in each.shards)):
            continue
        if each.role == "self_check":
            yield "The self-check did not finish."
        else:
            share = f" in {count} of its {len(each.shards)} jobs" if len(each.shards) > 1 else ""
            yield f"The comparison with {AGAINST[each.role]}, nightly:{each.control}, did not finish{share}."


def _cases_that_ran_before(store: Store, run: NightRun) -> set[str]:
    """The cases that ran on the last judged night before this one."""
    tables = (intact_summary(store, each) for each in reversed(recent_runs(store, run.target, run.night)))
    judged = (each for each in tables if each and stored_status(each).is_judged)
    return next((cases_that_ran(each) for each in judged if each.filter(IS_NIGHT)), set())

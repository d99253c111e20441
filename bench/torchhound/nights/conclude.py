"""The end of a night: its verdicts, and what they mean for incidents and bisections."""

import logging
from dataclasses import dataclass, replace

from pyarrow.compute import field

from torchhound.bisection.state import cancel, open_bisection, unfinished
from torchhound.judge.incidents import GAINS, Incident, Row, recovery, triage
from torchhound.judge.score import Anchored, mean, sort_out
from torchhound.judge.self_check import SelfCheck, self_check
from torchhound.judge.table import IS_CHECK, IS_NIGHT, distinct, to_rows
from torchhound.judge.verdicts import check_any_ran
from torchhound.measure.jobs import Job
from torchhound.nights.history import WINDOW, recent
from torchhound.nights.plan import NightRun, Plan, read_plan
from torchhound.nights.second_look import after_second_look, plan_second_look
from torchhound.store import Store
from torchhound.store.experiments import judge_experiments
from torchhound.store.incidents import (
    claim_announcement,
    read_incidents,
    read_mutes,
    record_recovery,
    record_signals,
)
from torchhound.store.verdicts import read_verdicts, write_verdicts
from torchhound.workspace import Workspace

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Night:
    run: NightRun
    plan: Plan
    rows: list[Row]
    score: Anchored | None = None

    @property
    def is_sound(self) -> bool:
        """False when the machine told a build from itself: nothing else it measured can be trusted."""
        return not self_check(self.rows).false_alarms


def second_look(workspace: Workspace, night_run: NightRun) -> list[Job]:
    """The jobs that must show the night's new signals again, on other nodes, before it is judged."""
    store, nodes = workspace.store, workspace.settings.target(night_run.target).nodes
    if nodes == 1 or not (night := _as_measured(store, night_run)).is_sound:
        return []
    return plan_second_look(
        store, night_run, night.plan, night.rows, read_incidents(store, night_run.target), nodes
    )


def judge_night(store: Store, night_run: NightRun) -> Night:
    """Judge the stored samples and write the summary. Of an unsound night, only the self-check is kept."""
    night = _as_measured(store, night_run)
    if night.is_sound:
        night = replace(night, rows=after_second_look(store, night_run, night.rows))
    else:
        night = replace(night, rows=[row for row in night.rows if row.role == "self_check"], score=None)
    write_verdicts(store, night_run.target, night_run.night, night_run.run, night.rows, night.score)
    return night


def _as_measured(store: Store, night_run: NightRun) -> Night:
    plan, night = read_plan(store, night_run), night_run.night
    rows, score = [], None
    for each in plan.comparisons:
        job, judged = each.shards[0], judge_experiments(store, each.shards, despite_damage=True)
        seconds = {result.case.name: result.seconds for result in judged.results}
        places = {case: (at.machine.machine_class, at.machine.host) for case, at in judged.conditions.items()}
        rows += [
            Row(
                night,
                each.control,
                job.role,
                verdict,
                *places.get(verdict.case, ("", "")),
                seconds[verdict.case],
            )
            for verdict in judged.verdicts
        ]
        if each.is_scored and (entries := sort_out(judged.results, judged.verdicts, job.device)[0]):
            score = Anchored(**vars(mean(entries)), night=night, anchor=each.control)
    return Night(night_run, plan, rows, score)


def is_on_probation(workspace: Workspace, night_run: NightRun) -> bool:
    """Only a night that passed its self-check has rows of its own."""
    if not (needed := workspace.settings.target(night_run.target).probation_nights):
        return False
    return (
        len(distinct(recent(workspace.store, night_run.target, night_run.night, IS_NIGHT), "night")) < needed
    )


def check_something_ran(night: Night) -> None:
    check_any_ran([row.verdict for row in night.rows if row.role != "self_check"])


def update_incidents(store: Store, night: Night) -> list[Incident]:
    """Record recoveries and new signals. Returns the incidents that this night opened, added to or ended."""
    target, date = night.run.target, night.run.night
    rows = [row for row in night.rows if row.role != "self_check"]
    for incident in read_incidents(store, target):
        if incident.state == "open" and (ended := recovery(incident, rows)):
            # The fix may have come on an earlier night.
            since = max(incident.night, date - WINDOW)
            gains = read_verdicts(store, target, since, date, field("verdict").isin(GAINS))
            ended = recovery(incident, rows, gains) or ended
            end_bisection(store, incident, f"The incident recovered on {ended.night}.")
            record_recovery(store, incident, ended)
    for incident in triage(target, rows, read_incidents(store, target), read_mutes(store)):
        record_signals(store, incident)
    return [
        incident
        for incident in read_incidents(store, target)
        if any(signal.night == date for signal in incident.signals)
        or (incident.recovery and incident.recovery.measured == date)
    ]


def raise_alerts(workspace: Workspace, night: Night, incidents: list[Incident]) -> list[Incident]:
    """Open a bisection for each incident that this night opened. Returns those not announced before."""
    if is_on_probation(workspace, night.run):
        log.info("%s is on probation: its incidents are recorded, and nobody is told", night.run.target)
        return []
    jobs = {
        each.control: each.shards[0] for each in night.plan.comparisons if each.shards[0].role != "self_check"
    }
    opened = [
        one
        for one in incidents
        if one.state == "open" and one.night == night.run.night and one.control in jobs
    ]
    for incident in opened:
        open_bisection(
            workspace, incident.id, jobs[incident.control], [row.verdict for row in incident.signals]
        )
    return [incident for incident in opened if claim_announcement(workspace.store, incident, night.run.run)]


def end_bisection(store: Store, incident: Incident, reason: str) -> None:
    if incident.id in unfinished(store):
        cancel(store, incident.id, reason)


def machine_record(store: Store, night: Night) -> SelfCheck:
    """The target's self-checks over the recent nights and this one."""
    return self_check([*to_rows(recent(store, night.run.target, night.run.night, IS_CHECK)), *night.rows])

"""The end of a night: its verdicts, and what they mean for incidents and bisections."""

import logging
from dataclasses import dataclass, replace

from torchhound.bisection.state import cancel, open_bisection, unfinished
from torchhound.errors import TorchhoundError
from torchhound.judge.incidents import Incident, Row, recovery, triage
from torchhound.judge.self_check import SelfCheck, self_check
from torchhound.measure.experiment import judge_experiments, read_results
from torchhound.measure.jobs import Job
from torchhound.nights.history import recent_rows
from torchhound.nights.plan import NightRun, Plan, read_plan
from torchhound.nights.second_look import after_second_look, plan_second_look
from torchhound.store import Store
from torchhound.store.incidents import (
    claim_announcement,
    read_incidents,
    read_mutes,
    record_recovery,
    record_signals,
)
from torchhound.store.verdicts import write_verdicts
from torchhound.workspace import Workspace

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Night:
    run: NightRun
    plan: Plan
    rows: list[Row]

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
        rows = after_second_look(store, night_run, night.rows)
    else:
        rows = [row for row in night.rows if row.role == "self_check"]
    write_verdicts(store, night_run.target, night_run.night, night_run.run, rows)
    return replace(night, rows=rows)


def _as_measured(store: Store, night_run: NightRun) -> Night:
    plan = read_plan(store, night_run)
    rows = []
    for each in plan.comparisons:
        seconds = {
            result.case.name: result.seconds for job in each.shards for result, _ in read_results(store, job)
        }
        for verdict, conditions in judge_experiments(store, each.shards):
            where = conditions.machine.machine_class, conditions.machine.host
            rows.append(
                Row(
                    night_run.night, each.control, each.shards[0].role, verdict, *where, seconds[verdict.case]
                )
            )
    return Night(night_run, plan, rows)


def is_on_probation(workspace: Workspace, night_run: NightRun) -> bool:
    """Only a night that passed its self-check has rows of its own."""
    needed = workspace.settings.target(night_run.target).probation_nights
    past = recent_rows(workspace.store, night_run.target, night_run.night) if needed else []
    return len({row.night for row in past if row.role == "night"}) < needed


def check_something_ran(night: Night) -> None:
    """A night on which every case fails with every build is no quiet night."""
    verdicts = [row.verdict for row in night.rows if row.role != "self_check"]
    if verdicts and all(verdict.verdict == "failing" for verdict in verdicts):
        raise TorchhoundError(f"No case ran with either build. {verdicts[0].case}: {verdicts[0].detail}")


def update_incidents(store: Store, night: Night) -> list[Incident]:
    """Record recoveries and new signals. Returns the incidents that this night opened, added to or ended."""
    target, date = night.run.target, night.run.night
    rows = [row for row in night.rows if row.role != "self_check"]
    past = recent_rows(store, target, date)
    for incident in read_incidents(store, target):
        if incident.state == "open" and (ended := recovery(incident, rows, past)):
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
    return self_check([*recent_rows(store, night.run.target, night.run.night), *night.rows])

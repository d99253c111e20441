"""What an incident's page shows beside its forms: who did what, and how the runs they asked for stand."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass

from torchhound.base.names import BISECTION, CHECK_FIX
from torchhound.incidents.bisecting import needs_bisecting
from torchhound.incidents.decisions import mutes_in_force
from torchhound.incidents.model import Incident, Mute, Request
from torchhound.incidents.records import all_mutes
from torchhound.pages.forms import Dags, Run, incident_runs
from torchhound.report.actions import Action, actions_on, request_outcome
from torchhound.store.snapshot import Snapshot

_USUAL_MUTE = dt.timedelta(days=14)


@dataclass(frozen=True)
class ActionsView:
    incident: Incident
    history: Sequence[Action]
    mutes: Sequence[Mute]
    """Those in force that cover one of its cases."""
    bisection_runs: Sequence[Run] = ()
    check_runs: Sequence[Run] = ()
    """Static files know of no runs."""
    may_bisect: bool = False
    may_check: bool = False

    @property
    def bisection_run(self) -> Run | None:
        """The run that is bisecting, or else the last one."""
        return max(reversed(self.bisection_runs), key=lambda run: run.is_live, default=None)

    @property
    def is_live(self) -> bool:
        return any(run.is_live for run in (*self.bisection_runs, *self.check_runs))

    @property
    def usual_mute_end(self) -> dt.date:
        return dt.datetime.now(dt.UTC).date() + _USUAL_MUTE

    def state_of_request(self, request: Request) -> str:
        runs = self.check_runs if request.build else self.bisection_runs
        run = next((each for each in runs if each.id == request.run), None)
        outcome = request_outcome(self.incident, request)
        return (
            outcome if run is None or (run.state == "success" and request.build) else self.state_of_run(run)
        )

    def state_of_run(self, run: Run) -> str:
        if run.is_live:
            return f"{run.state}, but its DAG is paused" if run.is_dag_paused else run.state
        if run.state == "success":
            return "finished"
        return ": ".join(
            ["failed", *(each.reason for each in self.incident.failed_runs if each.run == run.id)]
        )


def read_actions(snapshot: Snapshot, incident: Incident, dags: Dags | None) -> ActionsView:
    history, mutes = actions_on(incident, all_mutes(snapshot)), mutes_in_force(snapshot, incident.cases)
    if dags is None:
        return ActionsView(incident, history, mutes)
    runs, is_open = incident_runs(dags, BISECTION, incident), incident.state == "open"
    is_idle = is_open and not any(run.is_live for run in runs)
    return ActionsView(
        incident,
        history,
        mutes,
        bisection_runs=runs,
        check_runs=incident_runs(dags, CHECK_FIX, incident),
        may_bisect=is_idle and dags.may_trigger(BISECTION) and needs_bisecting(snapshot, incident),
        may_check=is_open and dags.may_trigger(CHECK_FIX),
    )

"""Starts DAG runs from tasks. A run's id follows from its work, so a retry starts nothing twice."""

from collections.abc import Iterable
from itertools import count
from typing import TYPE_CHECKING, Any

from airflow.providers.standard.operators.trigger_dagrun import DagIsPaused, TriggerDagRunOperator
from airflow.sdk.exceptions import AirflowSkipException

from torchhound.base.errors import InputError
from torchhound.base.names import BISECTION
from torchhound.embedded.api import LIVE
from torchhound_airflow.reasons import logging_reason

if TYPE_CHECKING:
    from torchhound.incidents.model import Request

Trigger = dict[str, Any]


class StartRunOperator(TriggerDagRunOperator):
    """Airflow's operator, with its reasons for failing or being skipped in plain view."""

    def execute(self, context: Any) -> None:
        dag, run = self.trigger_dag_id, self.trigger_run_id
        with logging_reason():
            if context["ti"].get_dr_count(dag, run_ids=[run]):
                raise AirflowSkipException(f"The run {run} of {dag} has been started before.")
            try:
                super().execute(context)
            except DagIsPaused:
                raise InputError(f"The DAG {dag} is paused. Unpause it, and clear this task.") from None


def trigger_each(task_id: str, dag_id: str, triggers: Any) -> Any:
    """Starts a run for each entry of the list that a task returned, and does not wait for them."""
    return StartRunOperator.partial(
        task_id=task_id,
        trigger_dag_id=dag_id,
        logical_date=None,
        skip_when_already_exists=True,
        fail_when_dag_is_paused=True,
        map_index_template="{{ task.trigger_run_id }}",
    ).expand_kwargs(triggers)


def bisection_round(incident: str, attempt: int, number: int) -> Trigger:
    return {
        "trigger_run_id": f"{incident}-attempt-{attempt}-round-{number}",
        "conf": {"bisection": incident, "attempt": attempt, "round": number},
    }


def next_attempt(ti: Any, incident: str, requests: Iterable["Request"] = ()) -> Trigger | None:
    """The first round of a new attempt at an incident's bisections, or None while one is running.

    A run that a person started has an id that cannot be guessed, so it is found among `requests`.
    """
    by_hand = [request.run for request in requests if request.run and not request.build]
    if by_hand and ti.get_dr_count(BISECTION, run_ids=by_hand, states=list(LIVE)):
        return None
    for attempt in count(1):
        for number in count(1):
            ids = [bisection_round(incident, attempt, number)["trigger_run_id"]]
            if not ti.get_dr_count(BISECTION, run_ids=ids):
                break
            if ti.get_dr_count(BISECTION, run_ids=ids, states=list(LIVE)):
                return None
        if number == 1:
            break
    return bisection_round(incident, attempt, 1)

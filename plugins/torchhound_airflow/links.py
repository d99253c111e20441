"""The link from a task to its page."""

import datetime as dt
from typing import Any
from urllib.parse import quote

from airflow.configuration import conf
from airflow.sdk import BaseOperatorLink

from torchhound.base.ids import digest
from torchhound.base.names import BISECTION, CHECK_FIX, COMPARE, NIGHTLY, night_of_run
from torchhound.pages.paths import OVERVIEW, comparison_path, framed_url, incident_path, night_path


def airflow_url() -> str:
    return conf.get("api", "base_url", fallback="")


def page_url(path: str) -> str:
    """Where people open a page. It is relative to the host unless Airflow's `[api] base_url` is set."""
    return framed_url(airflow_url(), path)


def run_url(dag_id: str, run_id: str) -> str:
    """A run's page in Airflow. It is empty unless `[api] base_url` names a host."""
    base = airflow_url().rstrip("/")
    return f"{base}/dags/{dag_id}/runs/{quote(run_id, safe='')}" if "://" in base else ""


class PageLink(BaseOperatorLink):
    """The API server computes the link from the run, so every task has one even before it starts."""

    @property
    def name(self) -> str:
        return "Results in torchhound"

    def get_link(self, operator: Any, *, ti_key: Any) -> Any:
        """None hides the link, as on the tasks of other people's DAGs."""
        if ti_key.dag_id == COMPARE:
            return page_url(comparison_path(digest(ti_key.run_id)))
        if ti_key.dag_id not in (NIGHTLY, BISECTION, CHECK_FIX):
            return None
        from airflow.models.dagrun import DagRun

        (run,) = DagRun.find(dag_id=ti_key.dag_id, run_id=ti_key.run_id)
        return page_url(
            task_path(
                ti_key.dag_id, ti_key.task_id, run.conf or {}, run.logical_date or run.run_after, run.run_type
            )
        )


def task_path(dag_id: str, task_id: str, form: dict[str, Any], moment: dt.datetime, run_type: str) -> str:
    if dag_id in (BISECTION, CHECK_FIX) and (incident := form.get("bisection") or form.get("incident")):
        return incident_path(quote(incident.strip().lower(), safe=""))
    target, is_in_group, _ = task_id.partition(".")
    if dag_id == NIGHTLY and is_in_group:
        return night_path(target, night_of_run(run_type, form, moment))
    return OVERVIEW

"""Lets the pages check a user's rights on a DAG, list its runs and trigger it. Runs in the API server."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from airflow.api.common.trigger_dag import trigger_dag
from airflow.api_fastapi.auth.managers.models.base_user import BaseUser
from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity
from airflow.api_fastapi.core_api.security import GetUserDep, requires_access_dag
from airflow.exceptions import DagNotFound, DagRunAlreadyExists
from airflow.models import DagModel, DagRun
from airflow.utils.retries import run_with_db_retries
from airflow.utils.session import create_session
from airflow.utils.types import DagRunTriggeredByType
from fastapi import HTTPException, Request
from sqlalchemy import or_, select

from torchhound.incidents.model import IncidentError
from torchhound.pages.forms import Run


@dataclass(frozen=True)
class DagAccess:
    """FastAPI makes one for each request, as a dependency."""

    request: Request
    user: GetUserDep

    def may_edit(self, dag_id: str) -> bool:
        return self._passes(requires_access_dag("PUT", param_dag_id=dag_id))

    def may_trigger(self, dag_id: str) -> bool:
        return self._passes(requires_access_dag("POST", DagAccessEntity.RUN, dag_id))

    def runs(self, dag_id: str, prefix: str, others: Collection[str]) -> list[Run]:
        query = (
            select(DagRun.run_id, DagRun.state, DagModel.is_paused)
            .join(DagModel, DagModel.dag_id == DagRun.dag_id)
            .where(DagRun.dag_id == dag_id, or_(DagRun.run_id.startswith(prefix), DagRun.run_id.in_(others)))
            .order_by(DagRun.id)
        )
        with create_session() as session:
            return [Run(*row) for row in session.execute(query)]

    def trigger(self, dag_id: str, run_id: str, conf: dict[str, str]) -> bool:
        try:
            # If two requests insert the same run at once, the database refuses one, whose retry finds it.
            run_with_db_retries()(
                trigger_dag,
                dag_id,
                run_id=run_id,
                conf=conf,
                triggered_by=DagRunTriggeredByType.UI,
                triggering_user_name=self.user.get_name(),
            )
        except DagRunAlreadyExists:
            return False
        except DagNotFound:
            raise IncidentError(
                f"Airflow has not loaded the DAG {dag_id}. Look for an import error."
            ) from None
        return True

    def _passes(self, check: Callable[[Request, BaseUser], None]) -> bool:
        try:
            check(self.request, self.user)
        except HTTPException:
            return False
        return True

"""The calls that we make to Airflow's REST API."""

import datetime as dt
from typing import Any
from urllib.parse import quote

import httpx
from pydantic import Field
from tenacity import retry, retry_if_exception_type, stop_after_attempt, wait_random

from torchhound.base.errors import TorchhoundError
from torchhound.base.models import Model
from torchhound.base.names import NIGHTLY, night_of_run

LIVE = ("queued", "running")
_PAGE = 100


class _BusyError(TorchhoundError):
    """On SQLite, Airflow rolls a request back if the scheduler writes at the same time."""


class DagRun(Model):
    dag: str = Field(alias="dag_id")
    id: str = Field(alias="dag_run_id")
    state: str
    run_type: str
    logical_date: dt.datetime | None
    run_after: dt.datetime
    conf: dict[str, Any] | None

    @property
    def night(self) -> dt.date | None:
        """None unless it is a run of `nightly`."""
        start = self.logical_date or self.run_after
        return night_of_run(self.run_type, self.conf or {}, start) if self.dag == NIGHTLY else None

    @property
    def path(self) -> str:
        return f"/dags/{self.dag}/dagRuns/{quote(self.id, safe='')}"


class Api:
    def __init__(self, address: str, user: str, password: str) -> None:
        self.address = address
        self.user = user
        self.password = password
        self._client = httpx.Client(base_url=address, timeout=60, trust_env=False)

    @retry(
        retry=retry_if_exception_type(_BusyError),
        stop=stop_after_attempt(20),
        wait=wait_random(0.5, 2),
        reraise=True,
    )
    def call(self, method: str, path: str, **arguments: Any) -> Any:
        response = self._send(method, f"/api/v2{path}", **arguments)
        if response.status_code in (httpx.codes.UNAUTHORIZED, httpx.codes.FORBIDDEN):  # a token lasts a day
            login = self._send("POST", "/auth/token", json={"username": self.user, "password": self.password})
            self._client.headers["Authorization"] = f"Bearer {_body(login)['access_token']}"
            response = self._send(method, f"/api/v2{path}", **arguments)
        return _body(response)

    def listing(self, path: str, key: str, **query: Any) -> list[dict[str, Any]]:
        items: list[dict[str, Any]] = []
        while True:
            page = self.call("GET", path, params={"limit": _PAGE, "offset": len(items), **query})
            items += page[key]
            if not page[key] or len(items) >= page["total_entries"]:
                return items

    def set_pool(self, name: str, slots: int) -> None:
        pool = {"name": name, "slots": slots, "include_deferred": True}
        action = {"action": "create", "entities": [pool], "action_on_existence": "overwrite"}
        if errors := self.call("PATCH", "/pools", json={"actions": [action]})["create"]["errors"]:
            raise TorchhoundError(f"Airflow refused the pool {name}: {errors}")

    def is_paused(self, dag: str) -> bool:
        return bool(self.call("GET", f"/dags/{dag}")["is_paused"])

    def trigger(self, dag: str, **conf: Any) -> DagRun:
        return DagRun(**self.call("POST", f"/dags/{dag}/dagRuns", json={"logical_date": None, "conf": conf}))

    def runs(self, dag: str = "~") -> list[DagRun]:
        """The runs of one DAG, or of all, oldest first."""
        return [DagRun(**each) for each in self.listing(f"/dags/{dag}/dagRuns", "dag_runs", order_by="id")]

    def tasks(self, run: DagRun) -> list[dict[str, Any]]:
        return self.listing(f"{run.path}/taskInstances", "task_instances")

    def log(self, run: DagRun, task: dict[str, Any]) -> list[dict[str, Any]]:
        """The entries of the task's last try."""
        path = f"{run.path}/taskInstances/{task['task_id']}/logs/{task['try_number']}"
        query = {"map_index": task["map_index"], "full_content": True}
        return list(self.call("GET", path, params=query, headers={"Accept": "application/json"})["content"])

    def reason(self, run: DagRun, task: dict[str, Any]) -> str:
        """Why the task failed, was skipped or is waiting, in its own words if it logged any."""
        entries = self.log(run, task)
        level = "warning" if task["state"] in ("skipped", "up_for_reschedule") else "error"
        ours = [each for each in entries if each.get("logger", "").startswith("torchhound_airflow")]
        if said := [each["event"] for each in ours if each.get("level") == level]:
            return str(said[-1])
        errors = [error["exc_value"] for each in entries for error in each.get("error_detail") or ()]
        return str(errors[0]) if errors else "Its log gives no reason."

    def failure(self, run: DagRun) -> str:
        """The first task that failed, with its reason."""
        failed = [task for task in self.tasks(run) if task["state"] == "failed"]
        if not failed:
            return "it was marked as failed"
        first = min(failed, key=lambda task: task["end_date"] or "")
        return f"{first['task_id']} failed: {self.reason(run, first)}"

    def _send(self, method: str, path: str, **arguments: Any) -> httpx.Response:
        try:
            return self._client.request(method, path, **arguments)
        except httpx.HTTPError as error:
            raise TorchhoundError(f"Cannot reach Airflow at {self.address}: {error}") from error


def _body(response: httpx.Response) -> Any:
    if response.is_error:
        is_json = response.headers.get("content-type") == "application/json"
        kind = _BusyError if response.status_code == httpx.codes.SERVICE_UNAVAILABLE else TorchhoundError
        raise kind(f"Airflow refused: {response.json().get('detail') if is_json else response.text}")
    return response.json()

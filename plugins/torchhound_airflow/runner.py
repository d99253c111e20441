"""The tasks that run jobs, in local processes or in pods."""

import datetime as dt
import sys
from collections.abc import Callable
from subprocess import PIPE, STDOUT
from typing import Any

from airflow.sdk import BaseOperator, task

from torchhound.base.errors import TorchhoundError
from torchhound.base.names import BUILD_POOL
from torchhound.base.programs import start, stop
from torchhound.base.secrets import scrub
from torchhound.cluster.orders import Order
from torchhound.cluster.pools import device_pool
from torchhound.settings.model import Settings
from torchhound_airflow.notices import mask_secrets, notify_of_failure


class ProcessOperator(BaseOperator):
    """Runs a job in a process of its own, on the machine of the Airflow worker."""

    def __init__(self, *, order: Order, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.order = order

    def execute(self, context: Any) -> None:
        job = self.order["job"]
        process = start([sys.executable, "-m", "torchhound", "run-job", job], stdout=PIPE, stderr=STDOUT)
        last = ""
        try:
            for line in process.stdout or ():
                last = line.decode(errors="replace")
                self.log.info("%s", scrub(last.rstrip()))
            process.wait()
        finally:
            stop(process, grace_seconds=60)  # if the task is cleared or times out, the job stops its workers
        if process.returncode:
            raise TorchhoundError(
                last.strip() if process.returncode > 0 else f"{job} got signal {-process.returncode}"
            )


def default_args(
    settings: Settings, *on_failure: Callable[[Any], None], watched: bool = True
) -> dict[str, Any]:
    """Tasks are retried, since they fail only on a fault of ours or of the machine, never on a result."""
    notifying = [notify_of_failure] if watched and settings.notices.notifiers else []
    return {
        "retries": settings.retries,
        "retry_delay": dt.timedelta(seconds=settings.retry_seconds),
        "retry_exponential_backoff": 3.0,
        "on_execute_callback": mask_secrets,
        "on_failure_callback": [*notifying, *on_failure] or None,
    }


def build(settings: Settings, orders: Any, task_id: str = "build", **arguments: Any) -> Any:
    return _each(settings, orders, task_id=task_id, pool=BUILD_POOL, **arguments)


def measure(settings: Settings, target: str, orders: Any, task_id: str = "measure") -> Any:
    return _each(settings, orders, task_id=task_id, pool=device_pool(settings, target))


def measure_on_any_target(settings: Settings, orders: Any) -> list[Any]:
    """A task's pool is fixed before it runs, so each pool has a task, and all but one are skipped."""
    if len({device_pool(settings, name) for name in settings.targets}) == 1:
        return [measure(settings, next(iter(settings.targets)), orders)]
    return [
        measure(settings, name, _orders_on.override(task_id=f"on_{name}")(name, orders), f"measure_{name}")
        for name in settings.targets
    ]


@task
def _orders_on(target: str, orders: list[Order]) -> list[Order]:
    return [order for order in orders if order["target"] == target]


def _each(settings: Settings, orders: Any, **arguments: Any) -> Any:
    operator: Any = ProcessOperator
    if settings.runner == "kubernetes":
        from torchhound_airflow.pods import PodOperator  # takes seconds to import

        operator = PodOperator
    return operator.partial(map_index_template="{{ task.order['label'] }}", **arguments).expand(order=orders)

"""The tasks that run jobs, in local processes or in pods."""

import datetime as dt
from collections.abc import Callable
from typing import Any

from airflow.sdk import task

from torchhound.base.names import BUILD_POOL
from torchhound.cluster.orders import Order
from torchhound.cluster.pools import device_pool
from torchhound.settings.model import Settings
from torchhound_airflow.logs import mask_secrets
from torchhound_airflow.notices import notify_of_failure
from torchhound_airflow.processes import ProcessOperator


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

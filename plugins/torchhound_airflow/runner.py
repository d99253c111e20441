"""The tasks that run jobs, in local processes or in pods."""

import datetime as dt
import sys
from collections.abc import Callable
from subprocess import PIPE, STDOUT
from typing import Any

from airflow.sdk import BaseOperator, task

from torchhound.base.errors import INPUT_ERROR_STATUS, InputError, TorchhoundError
from torchhound.base.names import BUILD_POOL
from torchhound.base.programs import start, stop
from torchhound.base.secrets import scrub
from torchhound.cluster.orders import Order
from torchhound.cluster.pools import device_pool
from torchhound.settings.model import Settings
from torchhound_airflow.notices import mask_secrets, notify_of_failure
from torchhound_airflow.reasons import NO_RETRY_OF_BAD_INPUT, logging_reason


class ProcessOperator(BaseOperator):
    """Runs a job in a process of its own, on the machine of the Airflow worker."""

    def __init__(self, *, order: Order, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.order = order

    def execute(self, context: Any) -> None:
        with logging_reason():
            self._run(self.order["job"])

    def _run(self, job: str) -> None:
        process = start([sys.executable, "-m", "torchhound", "run-job", job], stdout=PIPE, stderr=STDOUT)
        last = ""
        try:
            for line in process.stdout or ():
                last = line.decode(errors="replace")
                self.log.info("%s", scrub(last.rstrip()))
            process.wait()
        finally:
            stop(process, grace_seconds=60)  # if the task is cleared or times out, the job stops its workers
        if process.returncode < 0:
            raise TorchhoundError(f"The job {job} was killed by signal {-process.returncode}.")
        if process.returncode:
            error = InputError if process.returncode == INPUT_ERROR_STATUS else TorchhoundError
            raise error(last.strip().removeprefix("torchhound: "))


def default_args(
    settings: Settings, *on_failure: Callable[[Any], None], watched: bool = True
) -> dict[str, Any]:
    """A task never fails on a result. It is retried after a fault, but not after bad input."""
    notifying = [notify_of_failure] if watched and settings.notices.notifiers else []
    return {
        "retries": settings.retries,
        "retry_delay": dt.timedelta(seconds=settings.retry_seconds),
        "retry_exponential_backoff": 3.0,
        "retry_policy": NO_RETRY_OF_BAD_INPUT,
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


def measure_on_any_device(settings: Settings, orders: Any) -> list[Any]:
    """The same, with one more task for the orders that need no GPU, so that they take no GPU's slot."""
    if settings.runner == "local" or all(target.device == "cpu" for target in settings.targets.values()):
        return measure_on_any_target(settings, orders)
    on_target, without_gpu = (
        _orders_by_gpu.override(task_id=name)(name == "without_gpu", orders)
        for name in ("on_target", "without_gpu")
    )
    on_builders = _each(settings, without_gpu, task_id="measure_without_gpu", pool=BUILD_POOL)
    return [*measure_on_any_target(settings, on_target), on_builders]


@task
@logging_reason()
def _orders_by_gpu(without_gpu: bool, orders: list[Order]) -> list[Order]:
    return [order for order in orders if order.get("without_gpu", False) == without_gpu]


@task
@logging_reason()
def _orders_on(target: str, orders: list[Order]) -> list[Order]:
    return [order for order in orders if order["target"] == target]


def _each(settings: Settings, orders: Any, **arguments: Any) -> Any:
    operator: Any = ProcessOperator
    if settings.runner == "kubernetes":
        from torchhound_airflow.pods import PodOperator  # takes seconds to import

        operator = PodOperator
    return operator.partial(map_index_template="{{ task.order['label'] }}", **arguments).expand(order=orders)

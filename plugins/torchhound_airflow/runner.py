"""Runs a stored job in a process of its own, on the machine of the Airflow worker."""

import datetime as dt
import logging
import subprocess
import sys
from typing import Any

from airflow.sdk import get_current_context, task

from torchhound.embedded.names import BUILD_POOL, DEVICE_POOL
from torchhound.errors import TorchhoundError

log = logging.getLogger(__name__)

# A task fails only by a fault of ours or of the machine, never by what it measured, so it is worth a retry.
DEFAULT_ARGS = {"retries": 2, "retry_delay": dt.timedelta(seconds=20), "retry_exponential_backoff": 3.0}


def run_job(job: str, label: str = "") -> None:
    context: Any = get_current_context()
    context["label"] = label
    command = [sys.executable, "-m", "torchhound", "run-job", job]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
    ) as process:
        last = ""
        try:
            for last in process.stdout or ():
                log.info("%s", last.rstrip())
            process.wait()
        finally:
            process.terminate()  # when the task is cleared or times out; the job ends its own workers
    if process.returncode:
        raise TorchhoundError(
            last.strip() if process.returncode > 0 else f"{job} got signal {-process.returncode}"
        )


measure = task(task_id="measure", pool=DEVICE_POOL, map_index_template="{{ label }}")(run_job)
build = task(task_id="build", pool=BUILD_POOL, map_index_template="{{ label }}")(run_job)

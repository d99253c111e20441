"""Runs a job in a process of its own, on the machine of the Airflow worker."""

import sys
from subprocess import PIPE, STDOUT
from typing import Any

from airflow.sdk import BaseOperator

from torchhound.base.errors import TorchhoundError
from torchhound.base.programs import start, stop
from torchhound.base.secrets import scrub
from torchhound.cluster.orders import Order


class ProcessOperator(BaseOperator):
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

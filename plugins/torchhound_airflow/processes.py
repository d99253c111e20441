"""Does an order in a process of its own, on the machine of the Airflow worker."""

import subprocess
import sys
from typing import Any

from airflow.sdk import BaseOperator

from torchhound.base.errors import TorchhoundError
from torchhound.base.secrets import scrub
from torchhound.cluster.orders import Order


class ProcessOperator(BaseOperator):
    def __init__(self, *, order: Order, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.order = order

    def execute(self, context: Any) -> None:
        job = self.order["job"]
        command = [sys.executable, "-m", "torchhound", "run-job", job]
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
        ) as process:
            last = ""
            try:
                for last in process.stdout or ():
                    self.log.info("%s", scrub(last.rstrip()))
                process.wait()
            finally:
                process.terminate()  # when the task is cleared or times out; the job ends its own workers
        if process.returncode:
            raise TorchhoundError(
                last.strip() if process.returncode > 0 else f"{job} got signal {-process.returncode}"
            )

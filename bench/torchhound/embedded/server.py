"""Starts the local Airflow's processes on localhost, watches them, and stops them with their children."""

import datetime as dt
import logging
import math
import signal
import socket
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import psutil

from torchhound.base.errors import TorchhoundError
from torchhound.base.names import DAGS
from torchhound.base.programs import Process, last_lines, start, stop
from torchhound.cluster.pools import pools
from torchhound.embedded.api import Api
from torchhound.embedded.installation import USER, Installation, Running, airflow_command
from torchhound.settings.model import Settings

log = logging.getLogger(__name__)

# `airflow standalone` would serve task logs on every interface.
_FLAGS = {"scheduler": ["--skip-serve-logs"], "triggerer": ["--skip-serve-logs"]}
# Every process that Airflow starts inherits this variable, however it detaches itself.
_OWNER_VARIABLE = "STARTED_BY_TORCHHOUND"
_START_SECONDS = 300
_STOP_SECONDS = 10
_SECONDS_BETWEEN_RESTARTS = 60


class Server:
    def __init__(self, installation: Installation, port: int, scheduled: bool) -> None:
        self.api = Api(f"http://127.0.0.1:{port}", USER, installation.password)
        self._installation = installation
        self._owner = uuid.uuid4().hex
        self._variables = installation.variables(port, scheduled) | {_OWNER_VARIABLE: self._owner}
        self._processes: dict[str, Process] = {}
        self._restarted = -math.inf

    def wait_until(self, condition: Callable[[], bool], seconds: float = 1) -> None:
        """Poll every `seconds` until the condition holds. Raise an error if a component stays down."""
        while not condition():
            for name, process in self._processes.items():
                if process.poll() is not None:
                    self._restart_or_raise(name)
            time.sleep(seconds)

    def _restart_or_raise(self, name: str) -> None:
        """On SQLite, the scheduler crashes if the API withdraws a backfill that it has begun to schedule."""
        path, now = self._installation.folder / f"{name}.log", time.monotonic()
        if name != "scheduler" or now - self._restarted < _SECONDS_BETWEEN_RESTARTS:
            tail = last_lines(path.read_text(errors="replace"), lines=2)
            raise TorchhoundError(f"Airflow's {name} stopped: {tail} Its log is {path}")
        log.warning("Airflow's scheduler stopped, and is started again. Its log is %s", path)
        self._restarted = now
        self.launch(name)

    def start(self, settings: Settings, for_people: bool) -> None:
        """Return once the DAGs are loaded and every component is healthy."""
        log.info("Starting Airflow")
        started = time.time()
        self.launch("api-server")
        self.launch("dag-processor")
        # Only pods need the triggerer, but without one Airflow's home page shows a failure.
        if for_people or settings.runner == "kubernetes":
            self.launch("triggerer")
        self._wait_at_start(started, self._has_dags)
        for pool, slots in pools(settings).items():
            self.api.set_pool(pool, slots)
        # Last, since it may have tasks to start at once. A task dies if the API server does not answer it.
        self.launch("scheduler")
        self._wait_at_start(started, self._is_healthy)

    def launch(self, name: str) -> None:
        """Start a component, or kill it and start it again."""
        if name in self._processes:
            stop(self._processes[name])
        command = airflow_command(name, *_FLAGS.get(name, ()))
        with (self._installation.folder / f"{name}.log").open(
            "ab" if name in self._processes else "wb"
        ) as output:
            self._processes[name] = start(command, env=self._variables, stdout=output, stderr=output)

    def stop(self) -> None:
        log.info("Stopping Airflow")
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)  # a second Ctrl-C must not leave half behind
        try:
            for number in (signal.SIGTERM, signal.SIGKILL):
                ours = self._owned()
                for process in ours:
                    with suppress(psutil.Error):
                        process.send_signal(number)
                psutil.wait_procs(ours, timeout=_STOP_SECONDS)
            for component in self._processes.values():
                stop(component)
        finally:
            signal.signal(signal.SIGINT, handler)

    def _owned(self) -> list[psutil.Process]:
        """Airflow's process titles overwrite the marker variable, so its descendants are included too."""
        owned = {
            process
            for process in psutil.process_iter(["environ"])
            if (process.info["environ"] or {}).get(_OWNER_VARIABLE) == self._owner
        }
        for component in self._processes.values():
            with suppress(psutil.Error):
                root = psutil.Process(component.pid)
                owned |= {root, *root.children(recursive=True)}
        return list(owned)

    def _wait_at_start(self, started: float, is_ready: Callable[[float], bool]) -> None:
        self.wait_until(lambda: is_ready(started) or time.time() - started > _START_SECONDS, seconds=0.5)
        if time.time() - started > _START_SECONDS:
            raise TorchhoundError(f"Airflow did not start. Its logs are in {self._installation.folder}.")

    def _is_healthy(self, started: float) -> bool:
        """A component of an earlier Airflow still counts as healthy for a while, so check the heartbeats."""
        health = self.api.call("GET", "/monitor/health")
        names = (name.replace("-", "_") for name in self._processes if name != "api-server")
        return all(
            health[name]["status"] == "healthy"
            and _seconds(health[name][f"latest_{name}_heartbeat"]) > started
            for name in names
        )

    def _has_dags(self, started: float) -> bool:
        try:
            dags = self.api.listing("/dags", "dags")
            errors = self.api.listing("/importErrors", "import_errors")
        except TorchhoundError:
            return False
        for error in errors:
            if _seconds(error["timestamp"]) > started:
                raise TorchhoundError(
                    f"{error['filename']} does not load: {last_lines(error['stack_trace'], 1)}"
                )
        return set(DAGS) <= {dag["dag_id"] for dag in dags if _seconds(dag["last_parsed_time"]) > started}


@contextmanager
def running(
    settings: Settings, port: int = 0, scheduled: bool = True, for_people: bool = False, shared: bool = True
) -> Iterator[Server]:
    """Run Airflow on `port`, or on any free one for 0.

    Unless `scheduled`, it starts no night itself. Pass `for_people` if anybody is given its address.
    Unless it is `shared`, other commands wait for it to stop, rather than use it.
    """
    installation = Installation(settings)
    with installation.claim() as address:
        port = _free_port(port)
        server = Server(installation, port, scheduled)
        installation.prepare(port)
        try:
            server.start(settings, for_people)
            if shared:
                print(Running.of(server.api.address, settings).model_dump_json(), file=address, flush=True)
            yield server
        finally:
            address.truncate(0)
            server.stop()


def _free_port(port: int) -> int:
    try:
        with socket.create_server(("127.0.0.1", port)) as probe:
            return int(probe.getsockname()[1])
    except OSError as error:
        raise TorchhoundError(f"Port {port} is taken. Choose another with --port.") from error


def _seconds(timestamp: str | None) -> float:
    return dt.datetime.fromisoformat(timestamp).timestamp() if timestamp else 0

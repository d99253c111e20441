"""Manages the local Airflow's folder: its configuration, database and login."""

import fcntl
import json
import logging
import os
import re
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import TextIO

from torchhound.base.errors import TorchhoundError
from torchhound.base.models import Model
from torchhound.base.programs import run
from torchhound.settings.loading import FILE_VARIABLE, settings_file
from torchhound.settings.model import PREFIX, Settings

log = logging.getLogger(__name__)

USER = "admin"
_BUNDLE = {"name": "torchhound", "classpath": "torchhound_airflow.bundle.TorchhoundBundle", "kwargs": {}}


def airflow_command(name: str, *arguments: str) -> list[str]:
    module = "torchhound_airflow.scheduler" if name == "scheduler" else "airflow"
    return [sys.executable, "-m", module, name, *arguments]


class Running(Model):
    """What other commands need to know about an Airflow that is ready. Their own settings may differ."""

    address: str
    store: str
    targets: tuple[str, ...]

    @classmethod
    def of(cls, address: str, settings: Settings) -> "Running":
        return cls(address=address, store=settings.store_location, targets=tuple(settings.targets))


class AlreadyRunningError(TorchhoundError):
    def __init__(self, running: Running | None) -> None:
        """`running` is None while that Airflow starts or stops, or if it is not shared."""
        where = f"at {running.address}" if running else "for another command"
        super().__init__(f"Airflow already runs for this TORCHHOUND_HOME, {where}.")
        self.running = running


class Installation:
    def __init__(self, settings: Settings) -> None:
        try:
            self._version = version("apache-airflow-core")
        except PackageNotFoundError:
            raise TorchhoundError("This needs Airflow. Install torchhound[airflow].") from None
        self._settings = settings
        self.folder = settings.root / "airflow"
        self.folder.mkdir(parents=True, exist_ok=True)
        self.folder.chmod(0o700)  # it holds the password and the keys

    @property
    def password(self) -> str:
        path = self.folder / "passwords.json"
        if not path.exists():
            path.write_text(json.dumps({USER: secrets.token_urlsafe(12)}))
        return str(json.loads(path.read_text())[USER])

    @contextmanager
    def claim(self) -> Iterator[TextIO]:
        """Lock this Airflow for one process, which writes a `Running` to the file for others to read."""
        with (self.folder / "address").open("a+") as address:
            try:
                fcntl.flock(address, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                address.seek(0)
                text = address.read()
                raise AlreadyRunningError(Running.model_validate_json(text) if text else None) from None
            address.truncate(0)
            yield address

    def variables(self, port: int, scheduled: bool = False) -> dict[str, str]:
        """Airflow's whole environment. Of the user's own AIRFLOW variables, only connections are kept."""
        address = f"http://127.0.0.1:{port}"
        options = {
            "CORE__EXECUTOR": "LocalExecutor",
            "CORE__PARALLELISM": "4",
            "CORE__LOAD_EXAMPLES": "False",
            "CORE__EXECUTION_API_SERVER_URL": f"{address}/execution/",
            "CORE__SIMPLE_AUTH_MANAGER_USERS": f"{USER}:admin",
            "CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(self.folder / "passwords.json"),
            "SCHEDULER__USE_JOB_SCHEDULE": str(scheduled),
            "API__HOST": "127.0.0.1",
            "API__PORT": str(port),
            "API__BASE_URL": address,
            "DAG_PROCESSOR__DAG_BUNDLE_CONFIG_LIST": json.dumps([_BUNDLE]),
            # Parsing competes with measuring for the cores, and the DAGs change only with a restart.
            "DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "3600",
            "DAG_PROCESSOR__PARSING_PROCESSES": "1",
        }
        variables = {
            name: value for name, value in os.environ.items() if not re.match("AIRFLOW(?!_CONN_)", name)
        }
        variables |= {f"AIRFLOW__{name}": value for name, value in options.items()}
        variables |= {"AIRFLOW_HOME": str(self.folder), f"{PREFIX}HOME": str(self._settings.root)}
        variables |= {f"{PREFIX}STORE": self._settings.store_location}
        variables["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', '')}"
        return variables | ({FILE_VARIABLE: str(path)} if (path := settings_file()) else {})

    def prepare(self, port: int) -> None:
        """Create or upgrade the database, once for each version of Airflow."""
        stamp = self.folder / f"migrated-{self._version}"
        if not (stamp.exists() and (self.folder / "airflow.db").exists()):
            log.info("Setting up Airflow's database")
            run(airflow_command("db", "migrate"), "Cannot set up Airflow's database", self.variables(port))
            stamp.touch()

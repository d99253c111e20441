"""The demo: plant a slowdown, run the ordinary DAGs, and collect the commits that they blame."""

import datetime as dt
import logging
import os
import random
import shutil
from dataclasses import dataclass
from pathlib import Path

from torchhound.base.errors import TorchhoundError
from torchhound.base.names import NIGHTLY
from torchhound.bisection.state import read_result
from torchhound.builds.workspace import Workspace
from torchhound.demo.history import SLOWDOWNS, TorchHistory
from torchhound.demo.index_server import serve
from torchhound.demo.torch_wheel import cpu_wheel
from torchhound.embedded.installation import Installation
from torchhound.embedded.server import running
from torchhound.embedded.watch import RunWatcher
from torchhound.incidents.model import Incident
from torchhound.incidents.records import read_incidents
from torchhound.records.bisection import BisectionResult
from torchhound.settings.loading import FILE_NAME, FILE_VARIABLE, load_settings
from torchhound.settings.model import PREFIX, Settings
from torchhound.store import open_store

log = logging.getLogger(__name__)

COMMITS = 40
_SETTINGS = """\
index_url = "{index_url}"
repo = "pytorch"

[nightly]
budget_minutes = 3  # on a busy machine, a noisy case ends as inconclusive rather than keep you waiting
"""


@dataclass(frozen=True)
class Demo:
    home: Path
    planted: str
    """The slow commit. No setting, file or variable reveals it to the DAGs."""
    incidents: list[tuple[Incident, BisectionResult | None]]

    @property
    def blamed(self) -> set[str]:
        results = (result for _, result in self.incidents if result and result.outcome == "found")
        return {commit for result in results for culprit in result.culprits for commit in culprit.commits}

    @property
    def compilations(self) -> int:
        return sum(result.compilations for _, result in self.incidents if result)


def run_demo(user_settings: Settings) -> Demo:
    """Run the demo in the folder `demo` of TORCHHOUND_HOME, which replaces any earlier demo."""
    home = user_settings.root / "demo"
    settings = _move_to(home)
    with Installation(settings).claim():
        shutil.rmtree(home)
    home.mkdir()
    log.info("Fetching the torch CPU wheel")
    workspace = Workspace(settings)
    wheel = cpu_wheel(workspace).wheel
    assert wheel
    today = dt.datetime.now(dt.UTC).date()
    planted = _publish(workspace.wheels.path(wheel), home, today)
    with serve(home / "index") as index_url:
        (home / FILE_NAME).write_text(_SETTINGS.format(index_url=index_url))
        os.environ[FILE_VARIABLE] = str(home / FILE_NAME)
        settings = load_settings()
        _run_night(settings, today)
    store = open_store(settings.store_location)
    incidents = [(incident, read_result(store, incident.id)) for incident in read_incidents(store)]
    return Demo(home, planted, incidents)


def _move_to(home: Path) -> Settings:
    """Drop the user's settings and use this home, in this process and in all that it starts."""
    for name in [name for name in os.environ if name.startswith(PREFIX)]:
        del os.environ[name]
    os.environ[f"{PREFIX}HOME"] = str(home)
    return Settings()


def _publish(wheel: Path, home: Path, today: dt.date) -> str:
    message = f"Adding {COMMITS} commits to torch's sources: half change C++, and one causes a slowdown"
    log.info(message, extra={"keep": True})
    rng = random.Random()
    history = TorchHistory(wheel, home / "pytorch")
    history.publish(home / "index", today - dt.timedelta(days=1))
    planted = history.grow(COMMITS, rng.choice(SLOWDOWNS), rng)
    history.publish(home / "index", today)
    return planted


def _run_night(settings: Settings, night: dt.date) -> None:
    with running(settings, scheduled=False, for_people=True) as server:
        api = server.api
        login = f"log in as {api.user} with the password {api.password}"
        log.info("Watch at %s: %s", api.address, login, extra={"keep": True})
        api.trigger(NIGHTLY, night=night.isoformat())
        watch = RunWatcher(api, lambda run: True)
        server.wait_until(watch, seconds=2)
        for run in watch.runs:
            if run.state == "failed":
                raise TorchhoundError(f"The DAG {run.dag} did not finish: {api.failure(run)}")

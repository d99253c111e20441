"""Where the time of a real night goes, from Airflow's first task down to the timed calls."""

import datetime as dt
import os
import sys
import tempfile
from pathlib import Path

import pytest

from tests.scorecard.same_build import NIGHTS, ab, two_nightlies
from torchhound.base.names import NIGHTLY
from torchhound.builds.workspace import Workspace
from torchhound.demo.index_server import serve, write_page
from torchhound.demo.torch_wheel import REQUIREMENT, cpu_wheel
from torchhound.embedded.server import running
from torchhound.embedded.watch import RunWatcher
from torchhound.measure.judged import judge_experiments
from torchhound.nights.plan import read_plan
from torchhound.nights.runs import NightRun
from torchhound.report.markdown import table
from torchhound.settings.model import PREFIX, Settings


def run(data):
    with tempfile.TemporaryDirectory() as name, pytest.MonkeyPatch.context() as patch:
        home = Path(name)
        two_nightlies(home / "index" / "cpu")
        write_page(home / "index", "cpu", "torch")
        with serve(home / "index") as url:
            for variable in [each for each in os.environ if each.startswith(PREFIX)]:
                patch.delenv(variable)
            patch.setenv("TORCHHOUND_HOME", str(home))
            patch.setenv("TORCHHOUND_INDEX_URL", url)
            spent = night(Workspace())
    whole = max(spent.values())
    rows = [(part, f"{seconds:.0f}", f"{100 * seconds / whole:.0f}") for part, seconds in spent.items()]
    return f"{table(('Part', 'Seconds', 'Share, %'), rows)}\n\n{cold_ab()}"


def cold_ab():
    with tempfile.TemporaryDirectory() as name, pytest.MonkeyPatch.context() as patch:
        workspace = Workspace(Settings().model_copy(update={"home": Path(name, "fetching")}))
        patch.setenv("PIP_FIND_LINKS", str(workspace.wheels.path(cpu_wheel(workspace).wheel).parent))
        rows, seconds = ab(Path(name), REQUIREMENT, REQUIREMENT)
    pairs = sum(row["pairs"] for row in rows if row["metric"] == "latency")
    return (
        f"`ab {REQUIREMENT} {REQUIREMENT}` from an empty home takes {seconds:.0f} seconds, for {pairs} pairs."
    )


def night(workspace):
    with running(workspace.settings, scheduled=False) as server:
        dag_run = server.api.trigger(NIGHTLY, night=NIGHTS[-1].isoformat())
        server.wait_until(RunWatcher(server.api, lambda run: True), seconds=5)
        tasks = [task for task in server.api.tasks(dag_run) if task["try_number"]]
        times = server.api.call("GET", dag_run.path)
    if times["state"] != "success":
        raise SystemExit(f"The night did not finish: {tasks}")
    print([(task["task_id"], task["duration"]) for task in tasks], file=sys.stderr)
    start, end = (dt.datetime.fromisoformat(times[edge]) for edge in ("start_date", "end_date"))
    plan = read_plan(workspace.store, NightRun("cpu", NIGHTS[-1], dag_run.id))
    judged = [judge_experiments(workspace.store, each.shards) for each in plan.comparisons]
    pairs = [pair for each in judged for result in each.results for pair in result.pairs]
    arms = [arm.samples for pair in pairs for arm in (pair.control, pair.treatment)]
    return {
        "The night": (end - start).total_seconds(),
        "Tasks that hold the device": sum(task["duration"] for task in tasks if "measure" in task["task_id"]),
        f"{len(pairs)} pairs, without installs and imports": sum(pair.seconds for pair in pairs),
        "Timed calls": sum(sum(arm["latency"]) * arm["loops"][0] for arm in arms),
    }

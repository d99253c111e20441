"""### Nightly

Waits for the day's wheel, mirrors it, and measures it against the wheel before it, for each target.
The verdicts and the incidents are in the log of `judge`. Each new incident starts one `bisection`.

- **Skipped:** the night has no wheel, or nothing older to compare with. The task's log gives the reason.
- **Failed:** a fault of the machine, the index or the store, and never a slowdown. Clear the task to go on
  from what is stored. If you do not, the next night compares with the last good build, so nothing is missed.
- **A run named `retake-…`:** the machine failed its self-check, so the night is measured again.
- **Backfill:** nights may run in any order. They record incidents, and announce and bisect only on request.
"""

import datetime as dt

from airflow.sdk import DAG, CronTriggerTimetable, Param, TaskGroup

from torchhound.embedded.names import BISECTION, NIGHTLY
from torchhound.settings import load_settings
from torchhound_airflow.nightly import due_bisections, judge, plan, wait_for_wheel
from torchhound_airflow.runner import DEFAULT_ARGS, measure
from torchhound_airflow.triggers import trigger_each

settings = load_settings()

with DAG(
    NIGHTLY,
    doc_md=__doc__,
    schedule=CronTriggerTimetable(settings.nightly.schedule, timezone="UTC", run_immediately=dt.timedelta(0)),
    catchup=False,
    is_paused_upon_creation=False,
    default_args=DEFAULT_ARGS,
    tags={"torchhound"},
    params={
        "night": Param(
            None,
            type=["null", "string"],
            format="date",
            title="Night",
            description="By default the run's date.",
        ),
        "alert_on_backfill": Param(False, type="boolean", title="Announce and bisect, in a backfill too"),
        "as_backfill": Param(False, type="boolean", title="Run as a backfill does", section="Set by retakes"),
        "retake": Param(0, type="integer", minimum=0, title="Retakes so far", section="Set by retakes"),
    },
):
    bisections = due_bisections()
    trigger_each("bisect", BISECTION, bisections)
    for target in settings.targets:
        with TaskGroup(target):
            jobs, retakes = plan(target), judge(target)
            wait_for_wheel(target) >> jobs
            measure.expand_kwargs(jobs) >> retakes
            trigger_each("retake", NIGHTLY, retakes)
        retakes >> bisections

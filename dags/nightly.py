"""### Nightly

For each target, waits for the day's wheel, copies it to the store, and measures it against the one before.
A target that follows a branch compiles the day's commit instead, in `build`.
The verdicts and the incidents are in the log of `judge`. Each new incident starts one `bisection`.

- **Skipped:** the night has no wheel, no new commit, or nothing older to compare with. The log says which.
- **Failed:** a fault of the machine, the index or the store, or a commit that does not build. It is never a
  slowdown. Clear the task to go on from what is stored, or clear `build` to compile again. After you
  repair the suite or the settings, clear the whole run. If you do nothing, the next night compares with the
  last good build, so nothing is missed.
  The jobs that did finish are still judged, and only the comparison with the older wheel can fail the run.
- **A run named `retake-…`:** the night is measured again, because the older wheel did not install, or because
  the machine failed its self-check: it measured a difference between two copies of one build.
- **Backfill:** nights may run in any order. They record incidents, and announce and bisect only on request.
  The next scheduled night announces those that it still finds. To bisect one sooner, trigger `bisection`.
  To include nights that were skipped or have already run, choose "All Runs". A night with verdicts is not
  measured twice: for that, trigger a single run with its date.
"""

import datetime as dt

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, CronTriggerTimetable, Param, TaskGroup

from torchhound.base.names import BISECTION, NIGHTLY
from torchhound.settings.loading import load_settings
from torchhound_airflow.forms import OPTIONAL_TEXT, target_field
from torchhound_airflow.nightly import (
    due_bisections,
    judge,
    plan,
    plan_builds,
    plan_second_look,
    publish,
    record_failure,
    wait_for_wheel,
)
from torchhound_airflow.notices import lateness
from torchhound_airflow.runner import build, default_args, measure
from torchhound_airflow.triggers import trigger_each

# With `plan` among its upstream tasks, a task with this rule runs whenever there is a plan.
DESPITE_FAILED_JOBS = "all_done_min_one_success"

settings = load_settings()

with DAG(
    NIGHTLY,
    doc_md=__doc__,
    schedule=CronTriggerTimetable(settings.nightly.schedule, timezone="UTC", run_immediately=dt.timedelta(0)),
    catchup=False,
    is_paused_upon_creation=False,
    default_args=default_args(settings, record_failure),
    deadline=lateness(settings),
    tags={"torchhound"},
    params={
        "night": Param(
            None,
            type=OPTIONAL_TEXT,
            format="date",
            title="Night",
            description="By default the run's date. A backfill ignores it.",
        ),
        "target": target_field(settings.targets, "Only this target", "All targets"),
        "alert_on_backfill": Param(
            False,
            type="boolean",
            title="Announce and bisect, in a backfill too",
            description='Keep "Override parameters on existing runs" ticked, or Airflow drops this. '
            'Choose "All Runs" to include nights that have already run.',
        ),
        "as_backfill": Param(False, type="boolean", title="Run as a backfill does", section="Set by retakes"),
        "retake": Param(0, type="integer", minimum=0, title="Retakes so far", section="Set by retakes"),
    },
):
    for name, target in settings.targets.items():
        with TaskGroup(name):
            if target.branch:  # with nothing to compile, `build` is skipped
                commits = wait_for_wheel(name) >> plan_builds(name)
                orders = plan.override(trigger_rule="none_failed_min_one_success")(name)
                [commits, build(settings, commits)] >> orders
            else:
                orders = wait_for_wheel(name) >> plan(name)
            measured = [orders, measure(settings, name, orders)]
            if target.nodes > 1:
                again = plan_second_look.override(trigger_rule=DESPITE_FAILED_JOBS)(name)
                looked_again = EmptyOperator(task_id="looked_again", trigger_rule="all_done")
                measured >> again
                measure(settings, name, again, "second_look") >> looked_again
                retakes = [again, looked_again] >> judge(name)
            else:
                retakes = measured >> judge.override(trigger_rule=DESPITE_FAILED_JOBS)(name)
            bisections = retakes >> due_bisections(name)
            if settings.notices.notifiers or settings.opens_issues:
                retakes >> publish(name)
            trigger_each("retake", NIGHTLY, retakes)
            trigger_each("bisect", BISECTION, bisections)

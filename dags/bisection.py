"""### Bisection

Searches for the commit that caused an incident. Each run is one round: it compiles the commits that the
search asks for, then measures until the search needs another compilation. It then triggers the next round,
or prints the result in the log of `report`. `torchhound incidents show ID` prints the result too.

**To bisect an incident now,** press Bisect on its page, or trigger this DAG with the start of its id.
If there is no such open incident, `start` fails at once.

- **Not bisected yet,** as after a backfill or in a new target's probation: its bisection starts.
- **Interrupted:** its bisection is resumed.
- **No commit was named:** a new bisection starts, with today's settings.
- **Already answered:** the run prints the result, and measures nothing.

Cases that join an incident late get a further bisection, which runs after the earlier ones.

All evidence is in the store. After a failure, clear the task, or leave it to the next night, which starts
a new attempt from where this one stopped.
"""

from typing import Any

from airflow.sdk import DAG, Param

from torchhound.base.names import BISECTION
from torchhound.settings.loading import load_settings
from torchhound_airflow.bisection import plan, plan_measuring, report, start
from torchhound_airflow.incident_records import record_failure
from torchhound_airflow.runner import build, default_args, measure_on_any_target
from torchhound_airflow.triggers import trigger_each

settings = load_settings()

with DAG(
    BISECTION,
    doc_md=__doc__,
    schedule=None,
    is_paused_upon_creation=False,
    default_args=default_args(settings, record_failure),
    tags={"torchhound"},
    params={
        "bisection": Param(
            type="string", minLength=1, title="The incident's id", description="The start of it is enough."
        ),
        "attempt": Param(1, type="integer", minimum=1, title="Attempt", section="Set by earlier runs"),
        "round": Param(1, type="integer", minimum=1, title="Round", section="Set by earlier runs"),
    },
):
    bisection: Any = start()
    orders, next_round = plan_measuring(bisection), report(bisection)
    build(settings, plan(bisection)) >> orders
    measure_on_any_target(settings, orders) >> next_round
    trigger_each("next_round", BISECTION, next_round)

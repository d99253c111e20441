"""### Bisection

One round of the search for an incident's culprit: compile the commits that the planner asks for, then measure
until it needs another. The run triggers the next round, or prints the result in the log of `report`.
`torchhound incidents show ID` prints it too.

All evidence is in the store. After a failure, clear the task, or leave it to the next night, which starts
a new attempt from where this one stopped.
"""

from airflow.sdk import DAG, Param

from torchhound.embedded.names import BISECTION
from torchhound.settings import load_settings
from torchhound_airflow.bisection import plan, plan_measuring, report
from torchhound_airflow.runner import build, default_args, measure_on_any_target
from torchhound_airflow.triggers import trigger_each

settings = load_settings()

with DAG(
    BISECTION,
    doc_md=__doc__,
    schedule=None,
    is_paused_upon_creation=False,
    default_args=default_args(settings),
    tags={"torchhound"},
    params={
        "bisection": Param(type="string", pattern="^[0-9a-f]{16}$", title="The incident's id"),
        "attempt": Param(1, type="integer", minimum=1, title="Attempt"),
        "round": Param(1, type="integer", minimum=1, title="Round"),
    },
):
    orders, next_round = plan_measuring(), report()
    build(settings, plan()) >> orders
    measure_on_any_target(settings, orders) >> next_round
    trigger_each("next_round", BISECTION, next_round)

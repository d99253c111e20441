"""### Check a fix

Measures a proposed fix beside an incident's good and bad builds, as `torchhound incidents check` does.
The result is recorded on the incident's page, and printed in the log of `report`. The run succeeds whatever
the result is, and the incident stays open until a night shows that it has recovered.

The incident's page has a form that triggers this DAG.

Under the Kubernetes runner, a fix that is on no branch or tag of the setting `repo` runs isolated from our
store and caches, as a pull request does. Under the local runner, it runs on this machine.
"""

from typing import Any

from airflow.sdk import DAG, Param

from torchhound.base.names import CHECK_FIX
from torchhound.settings.loading import load_settings
from torchhound_airflow.check_fix import plan, plan_measuring, report
from torchhound_airflow.forms import OPTIONAL_TEXT
from torchhound_airflow.incident_records import record_failure
from torchhound_airflow.runner import build, default_args, measure_on_any_target

settings = load_settings()

with DAG(
    CHECK_FIX,
    doc_md=__doc__,
    schedule=None,
    is_paused_upon_creation=False,
    default_args=default_args(settings, record_failure, watched=False),
    tags={"torchhound"},
    params={
        "incident": Param(
            type="string", minLength=1, title="The incident's id", description="The start of it is enough."
        ),
        "build": Param(
            type="string",
            minLength=1,
            title="The proposed fix",
            description="git:REPO@REV, nightly:latest, torch==2.13.0, or a wheel's URL or absolute path",
        ),
        "base": Param(
            None,
            type=OPTIONAL_TEXT,
            title="Base wheel",
            description="Put the commit's Python files into this wheel, such as nightly:YYYY-MM-DD, "
            "and compile nothing.",
        ),
    },
):
    request: Any = plan()
    orders = plan_measuring(request)
    build(settings, request, "prepare", retries=0) >> orders
    measure_on_any_target(settings, orders) >> report(request)

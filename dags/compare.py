"""### Compare

Measures any two builds against each other: a pull request, a release candidate, two releases.
Each task's link **Results in torchhound** opens the run's page, with the verdicts and the speed gates.
The log of `report` has them too.
The run succeeds whatever they say, and opens no incident. A mistake in the form fails the run with no
retry, and the last line of the failed task's log says what it is.

Under the Kubernetes runner, a pull request runs isolated from our store and caches. So does any build, suite
or requirement that the settings do not already trust; the log of `plan` says which. Under the local runner,
whatever the form names runs on this machine, and a pull request's number is refused.
"""

from typing import Any

from airflow.sdk import DAG, Param

from torchhound.base.names import COMPARE
from torchhound.settings.loading import load_settings
from torchhound_airflow.compare import mark_unfinished, plan, plan_measuring, report
from torchhound_airflow.forms import OPTIONAL_TEXT, target_field
from torchhound_airflow.runner import build, default_args, measure_on_any_device

BUILD = (
    "nightly:YYYY-MM-DD, nightly:latest, torch==2.13.0, a wheel's path or URL, git:REPO@REV "
    "or python:INTERPRETER"
)

settings = load_settings()

with DAG(
    COMPARE,
    doc_md=__doc__,
    schedule=None,
    is_paused_upon_creation=False,
    default_args=default_args(settings, mark_unfinished, watched=False),
    tags={"torchhound"},
    params={
        "control": Param(
            type="string", minLength=1, title="Control", description=f"The older build: {BUILD}"
        ),
        "treatment": Param("nightly:latest", type="string", minLength=1, title="Treatment"),
        "pull_request": Param(
            None,
            type=["null", "integer"],
            minimum=1,
            title="Pull request",
            description="Replaces the treatment. It runs isolated, and gets a comment and a status.",
        ),
        "commit": Param(
            None,
            type=OPTIONAL_TEXT,
            title="The pull request's commit",
            description="The full hash of the commit that you approve. By default its newest one.",
        ),
        "target": target_field(
            settings.targets,
            "Target",
            "The first one on the device",
            description="The fields below that you leave empty are as in this target's nights.",
        ),
        "suite": Param(None, type=OPTIONAL_TEXT, title="Suite", description="A built-in suite, or a path."),
        "keyword": Param(None, type=OPTIONAL_TEXT, title="Only the cases whose names contain this"),
        "device": Param(None, type=OPTIONAL_TEXT, title="Device", description="cpu, cuda or cuda:N"),
        "requirements": Param(
            [],
            type=["null", "array"],
            items={"type": "string"},
            title="Packages to install beside each build",
        ),
    },
):
    request: Any = plan()
    orders = plan_measuring(request)
    build(settings, request, "prepare", retries=0) >> orders
    measure_on_any_device(settings, orders) >> report(request)

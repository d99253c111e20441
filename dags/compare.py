"""### Compare

Measures any two builds against each other: a pull request, a release candidate, two releases.
The verdicts are in the log of `report`. The run succeeds whatever they say, and opens no incident.
"""

from typing import Any

from airflow.sdk import DAG, Param

from torchhound.embedded.names import COMPARE
from torchhound_airflow.compare import measure, report, resolve_builds
from torchhound_airflow.runner import DEFAULT_ARGS

BUILD = (
    "`nightly:YYYY-MM-DD`, `nightly:latest`, `torch==2.13.0`, a wheel's path or URL, `git:REPO@REV` "
    "or `python:INTERPRETER`"
)
OPTIONAL = ["null", "string"]

with DAG(
    COMPARE,
    doc_md=__doc__,
    schedule=None,
    is_paused_upon_creation=False,
    default_args=DEFAULT_ARGS,
    tags={"torchhound"},
    params={
        "control": Param(
            type="string", minLength=1, title="Control", description_md=f"The older build: {BUILD}"
        ),
        "treatment": Param("nightly:latest", type="string", minLength=1, title="Treatment"),
        "suite": Param(
            None, type=OPTIONAL, title="Suite", description="A name or a file. By default the nights'."
        ),
        "keyword": Param(None, type=OPTIONAL, title="Only the cases whose names hold this"),
        "device": Param("cpu", type="string", pattern=r"^(cpu|cuda(:\d+)?)$", title="Device"),
        "requirements": Param(None, type=["null", "array"], title="Packages to install beside each build"),
    },
):
    experiment: Any = resolve_builds()
    measure(experiment) >> report(experiment)

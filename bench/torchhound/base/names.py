"""The ids of the DAGs and pools, shared by the DAG files and the code that triggers them."""

import datetime as dt
from collections.abc import Mapping
from typing import Any

NIGHTLY = "nightly"
BISECTION = "bisection"
COMPARE = "compare"
CHECK_FIX = "check_fix"
DAGS = (NIGHTLY, BISECTION, COMPARE, CHECK_FIX)
DIGEST = "digest"  # this DAG exists only if `notices.digest` is set

DEVICE_POOL = "torchhound_device"
BUILD_POOL = "torchhound_builds"


def night_of_run(run_type: str, form: Mapping[str, Any], start: dt.datetime) -> dt.date:
    """The night of a run of `nightly`. A backfill's runs share one form, so the form's date is ignored."""
    if form.get("night") and run_type != "backfill":
        return dt.date.fromisoformat(form["night"])
    return start.astimezone(dt.UTC).date()

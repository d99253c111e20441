"""The ids of the DAGs and pools, shared by the DAG files and the code that triggers them."""

NIGHTLY = "nightly"
BISECTION = "bisection"
COMPARE = "compare"
DAGS = (NIGHTLY, BISECTION, COMPARE)
DIGEST = "digest"  # this DAG exists only if `notices.digest` is set

DEVICE_POOL = "torchhound_device"
BUILD_POOL = "torchhound_builds"

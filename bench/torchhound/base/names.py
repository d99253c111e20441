"""The names that the DAGs and whoever drives them must agree on."""

NIGHTLY = "nightly"
BISECTION = "bisection"
COMPARE = "compare"
DAGS = (NIGHTLY, BISECTION, COMPARE)
DIGEST = "digest"  # only where it is set up

DEVICE_POOL = "torchhound_device"
BUILD_POOL = "torchhound_builds"

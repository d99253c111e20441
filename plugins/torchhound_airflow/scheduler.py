"""Runs `airflow scheduler` with the engine already imported. The embedded Airflow starts it.

The local executor forks each task from the scheduler, so no task spends a second on these imports.
"""

from airflow.__main__ import main

import torchhound.bisection.rounds
import torchhound.nights.sequence
import torchhound.report.night  # noqa: F401

if __name__ == "__main__":
    main()  # type: ignore[no-untyped-call]

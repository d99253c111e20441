"""Kills at random points. After each, the work is started again and must end as it would have."""

import random
import tempfile
import traceback
from pathlib import Path

import pytest

from tests.conftest import isolate
from tests.faults.trials import prepared
from tests.faults.works import WORKS
from torchhound.report.markdown import table

KILLS = 20


def run(data):
    return table(("Work", "Seconds", "Kills", "With a fault"), [(name, *kill(name)) for name in WORKS])


def kill(name):
    chance, kills, faults = random.Random(0), 0, 0
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        isolate(patch, Path(folder))
        with prepared(name, patch) as trial:
            trial.reset()
            seconds = trial.finish()
            while kills < KILLS:
                trial.reset()
                try:
                    if not trial.kill_after(chance.uniform(0, seconds)):
                        continue
                    trial.finish()
                except Exception:
                    traceback.print_exc()
                    faults += 1
                kills += 1
    return f"{seconds:.1f}", kills, faults

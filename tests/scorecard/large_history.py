"""Adds to a large store what does not come from nights: imported runs, and comparisons on demand."""

import datetime as dt

import numpy as np

from torchhound.comparisons.comparison import Comparison
from torchhound.comparisons.stored import note_run_started, save_comparison, summary_of
from torchhound.formats.imported_summary import update_summary
from torchhound.formats.importing import Importer
from torchhound.judge.table import IS_NIGHT
from torchhound.measure.machine import this_machine
from torchhound.records.runs import SECONDS, Measurement, ToolRun
from torchhound.store.samples import Conditions
from torchhound.store.verdicts import read_verdicts

DAY = dt.timedelta(days=1)


def write_imports(store, cases, runs, last):
    """A run of TorchBench on each day up to `last`. Every tenth case gets 20% slower halfway."""
    random, importer = np.random.default_rng(0), Importer(store)
    levels = random.lognormal(-4, 1.5, len(cases))
    for back in reversed(range(runs)):
        if back == runs // 2:
            levels[::10] *= 1.2
        values = (levels * random.lognormal(0, 0.015, len(cases))).tolist()
        rows = (
            Measurement(f"{case}_latency", case, SECONDS, value)
            for case, value in zip(cases, values, strict=True)
        )
        time = dt.datetime.combine(last - back * DAY, dt.time(), dt.UTC)
        importer.add(
            ToolRun("torchbench", "nightly", tuple(rows), commit=f"{back:040}", time=time), "run", None, time
        )
    update_summary(store)


def write_comparisons(store, job, count):
    """Ten runs of the DAG a day. Only the newest has results: the verdicts of the night of `job`."""
    now = dt.datetime.now(dt.UTC)
    for back in range(1, count):
        note_run_started(
            store, summary_of(job.model_copy(update={"run": f"run {back}"}), now - back * DAY / 10)
        )
    verdicts = [row.verdict for row in read_verdicts(store, job.target, job.date, job.date, IS_NIGHT)]
    conditions = Conditions(machine=this_machine("cpu"), control={}, treatment={})
    save_comparison(store, Comparison(job, verdicts, conditions))

"""Adds to a large store what does not come from nights: imported runs, comparisons and bisections."""

import datetime as dt

import numpy as np

from torchhound.base.ids import digest
from torchhound.bisection.journal import Batch, BuildOutcome, Journal
from torchhound.bisection.ranges import Range
from torchhound.bisection.state import key, read_request
from torchhound.comparisons.comparison import Comparison
from torchhound.comparisons.stored import note_run_started, save_comparison, summary_of
from torchhound.formats.imported_summary import update_summary
from torchhound.formats.importing import Importer
from torchhound.judge.table import IS_NIGHT
from torchhound.measure.machine import this_machine
from torchhound.records.runs import SECONDS, Measurement, ToolRun
from torchhound.store.records import create_record
from torchhound.store.samples import Conditions
from torchhound.store.verdicts import read_verdicts

DAY = dt.timedelta(days=1)


def write_steps(store, bisection_id):
    """A search of 64 commits, with 10 builds and 40 batches of pairs."""
    request, commits = read_request(store, bisection_id), tuple(digest(at) * 2 for at in range(64))
    journal = Journal(store, bisection_id, request)
    searched = Range(noun="commit", names=commits, signal=request.signals[0])
    create_record(store, key(bisection_id, "ranges/0.json"), searched)
    for at in list(range(1, 60, 6)) * 4:
        journal.add_build(f"compiled-{commits[at]}", BuildOutcome(build=request.wheels[-1]))
        journal.add_batch(Batch(search="0", treatment=at, harms=(0.1 * (at > 32),) * 4, measurements=8))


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

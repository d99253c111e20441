"""How long each page takes on a large store on MinIO.

The stores take minutes to build. To keep them for the next run, name a folder in `SCORECARD_STORES`.
"""

import datetime as dt
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import boto3
import pytest
from pyarrow.compute import field

from tests import programs, toy
from tests.conftest import isolate
from tests.scorecard.large_history import write_comparisons, write_imports, write_steps
from tests.scorecard.large_store import TARGET, LargeStore, WideStore
from tests.scorecard.page_visits import DELAY
from torchhound.builds.workspace import Workspace
from torchhound.comparisons.stored import read_results
from torchhound.demo.index_server import serve
from torchhound.formats.imported_summary import ImportedSummary
from torchhound.incidents.records import read_incidents
from torchhound.judge.verdicts import QUIET
from torchhound.pages import paths
from torchhound.report.markdown import table
from torchhound.store.catalog import read_catalog
from torchhound.store.jobs import completed_cases
from torchhound.store.snapshot import Snapshot
from torchhound.store.verdicts import read_verdicts, summaries

ROOT = Path(__file__).parents[2]
STORES = {"large": (LargeStore, 10_000, 1095), "wide": (WideStore, 7_276, 90)}
HEADER = (
    "Page",
    "Store",
    "First visit",
    "Later",
    f"With {1000 * DELAY:g} ms a request",
    "CPU",
    "Requests",
    "Read",
)


def run(data):
    with tempfile.TemporaryDirectory() as name, pytest.MonkeyPatch.context() as patch:
        scratch = Path(name)
        kept = Path(os.environ.get("SCORECARD_STORES", scratch)).absolute()
        isolate(patch, scratch)
        patch.setenv("TORCHHOUND_TARGETS", json.dumps({TARGET: {"shards": 4}}))
        with programs.minio(kept) as port:
            patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
            rows = [row for store in STORES for row in measure(patch, store, scratch / store, kept)]
    return table(HEADER, rows)


def measure(patch, store, scratch, kept):
    scratch.mkdir()
    if not (is_built := kept / f"{store}.built").exists():
        patch.setenv("TORCHHOUND_HOME", str(scratch / "home"))
        patch.setenv("TORCHHOUND_STORE", str(scratch / "store"))  # a folder is much quicker to fill
        build(patch, scratch, *STORES[store])
        upload(scratch / "store", store)
        is_built.touch()
    patch.setenv("TORCHHOUND_STORE", f"s3://{store}/perf")
    wanted = json.dumps(addresses(Workspace().store))
    command = [sys.executable, "-m", "tests.scorecard.page_visits", wanted, scratch / "costs.json"]
    subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.DEVNULL)
    for page, cost in json.loads((scratch / "costs.json").read_text()).items():
        times = (f"{cost[name]:.2f} s" for name in ("first", "seconds", "delayed", "cpu"))
        yield page, store, *times, f"{cost['requests']:.0f}", f"{cost['bytes'] / 1e6:.1f} MB"


def addresses(store):
    incidents, runs = read_incidents(store), list(summaries(store, TARGET))
    newest, case = incidents[-1], incidents[-1].cases[0]
    sunday = next(run.night for run in reversed(runs) if run.night.isoweekday() == 7)
    run_id = next(Path(run.key).stem for run in runs if run.night == newest.night)
    return {
        "Overview": paths.OVERVIEW,
        "The night of the newest incident": paths.night_path(TARGET, newest.night),
        "A night with the anchor": paths.night_path(TARGET, sunday),
        "An old night": paths.night_path(TARGET, runs[0].night + dt.timedelta(days=20)),
        "Raw pairs": paths.pairs_path(TARGET, newest.night, run_id, case),
        "All cases": paths.SEARCH,
        "A series, 90 days": paths.series_path(TARGET, case),
        "A series, 365 days": f"{paths.series_path(TARGET, case)}?days=365",
        "All incidents": paths.INCIDENTS,
        "The newest incident": paths.incident_path(newest.id),
    } | (history_addresses(store) if store.folders("imported/") else {})


def history_addresses(store):
    imported = ImportedSummary(Snapshot(store)).overview.changes[0]
    (newest,) = read_catalog(store, "comparisons", 1)
    job = read_results(store, newest.id)[0].job
    return {
        "An imported case": paths.imported_path(imported.source, imported.case),
        "All comparisons": paths.COMPARISONS,
        "A comparison of every case": paths.comparison_path(newest.id),
        "Its raw pairs": paths.comparison_path(newest.id, completed_cases(store, job)[0]),
        "All bisections": paths.BISECTIONS,
        "A bisection": paths.bisection_path(read_incidents(store)[-1].id),
    }


def upload(folder, bucket):
    client = boto3.Session().client("s3")
    client.create_bucket(Bucket=bucket)
    for path in filter(Path.is_file, folder.rglob("*")):
        client.put_object(Bucket=bucket, Key=f"perf/{path.relative_to(folder)}", Body=path.read_bytes())


def build(patch, folder, kind, series, nights):
    """Fill the store up to today. The last week has the samples of the cases that were not unchanged."""
    today = dt.datetime.now(dt.UTC).date()
    with serve(folder / "index") as url:
        patch.setenv("TORCHHOUND_INDEX_URL", url)
        large = kind(Workspace(), toy.Index(folder / "index", url), series, nights, today)
        plan = large.write_past(nights)
        rows = read_verdicts(
            large.workspace.store, TARGET, large.dates[-7], today, ~field("verdict").isin(QUIET)
        )
        large.write_samples(plan, only={row.verdict.case for row in rows})
    store = large.workspace.store
    write_steps(store, read_incidents(store)[-1].id)
    if kind is LargeStore:
        write_imports(store, large.cases[:1000], 365, today)
        write_comparisons(store, next(job for job in plan.jobs if job.role == "night"), 1000)

"""What a night and `changes` cost on years of nights, in a folder and on MinIO."""

import datetime as dt
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import boto3
import pytest

from tests import programs, toy
from tests.conftest import isolate
from tests.scorecard.large_store import LargeStore
from torchhound.builds.workspace import Workspace
from torchhound.demo.index_server import serve
from torchhound.nights.plan import read_plan
from torchhound.report.markdown import table

ROOT = Path(__file__).parents[2]
STORES = (
    ("folder", 10_000, 1095),
    ("folder", 1_000, 1095),
    ("folder", 10_000, 110),
    ("S3", 10_000, 1095),
    ("S3", 10_000, 110),
)
STEPS = {
    "plan": "Planning a night",
    "judge": "Judging a night",
    "anchor": "Judging a night with the anchor",
    "changes": "Change points, whole store",
}


def run(data):
    columns = [measure(*store) for store in STORES]
    header = ("Step", *(f"{kind}, {series:,} × {nights:,}" for kind, series, nights in STORES))
    rows = [(words, *(cell(column[step]) for column in columns)) for step, words in STEPS.items()]
    return f"{table(header, rows)}\n\n`torchhound --help` takes {help_seconds():.2f} s (median of 9)."


def measure(kind, series, nights):
    with tempfile.TemporaryDirectory() as name, pytest.MonkeyPatch.context() as patch:
        folder = Path(name)
        isolate(patch, folder)
        if kind == "folder":
            return costs(patch, folder, series, nights)
        with programs.minio(folder) as port:
            patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
            patch.setenv("TORCHHOUND_STORE", "s3://nights/perf")
            boto3.Session().client("s3").create_bucket(Bucket="nights")
            return costs(patch, folder, series, nights)


def costs(patch, folder, series, nights):
    today = dt.datetime.now(dt.UTC).date()
    sunday = today - dt.timedelta(days=today.isoweekday() % 7)  # the anchor's day
    with serve(folder / "index") as url:
        patch.setenv("TORCHHOUND_INDEX_URL", url)
        patch.setenv("TORCHHOUND_TARGETS", json.dumps({"cpu": {"shards": 4}}))
        patch.delenv("TORCHHOUND_JUDGING__LIMITS")
        patch.delenv("TORCHHOUND_JUDGING__MIN_PAIRS")
        large = LargeStore(Workspace(), toy.Index(folder / "index", url), series, nights, sunday)
        large.write_past(nights - 2)
        found = {}
        for name, night in (("judge", nights - 1), ("anchor", nights)):
            found.setdefault("plan", step("plan", large.dates[night]))
            large.write_samples(read_plan(large.workspace.store, large.run(night)))
            found[name] = step("judge", large.dates[night])
        found["changes"] = step("changes", sunday)
    print(series, nights, found, file=sys.stderr)
    return found


def step(name, date):
    command = [sys.executable, "-m", "tests.scorecard.scale_steps", name, str(date)]
    return json.loads(subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout)


def cell(cost):
    seconds = f"{cost['seconds']:.{1 if cost['seconds'] >= 2 else 2}f} s"
    memory = f"{cost['bytes'] / 1e9:.1f} GB"
    return ", ".join(filter(None, (seconds, memory, cost["requests"] and f"{cost['requests']:,} requests")))


def help_seconds():
    def once():
        start = time.perf_counter()
        subprocess.run(
            [Path(sys.executable).with_name("torchhound"), "--help"], check=True, capture_output=True
        )
        return time.perf_counter() - start

    return statistics.median(once() for _ in range(9))

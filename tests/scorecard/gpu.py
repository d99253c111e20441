"""This Python's CUDA torch against itself, and against planted faults."""

import sys
import tempfile
from pathlib import Path

from tests import cuda
from tests.scorecard.same_build import ab, summary
from torchhound.report.markdown import table
from torchhound.report.phrases import change


def run(data, runs=2):
    with tempfile.TemporaryDirectory() as home:
        rows, _ = ab(home, *cuda.planted_comparison(Path(home), percent=5))
        build = f"python:{sys.executable}"
        same = summary([ab(home, build, build, "--device", "cuda") for _ in range(runs)])
    shown = [
        (
            row["case"],
            row["metric"],
            "yes" if (row["case"], row["metric"]) in cuda.PLANTED else "no",
            row["verdict"],
            change(row["ratio"], row["low"], row["high"], row["metric"]),
            row["pairs"],
        )
        for row in rows
        if row["verdict"] != "unchanged" or (row["case"], row["metric"]) in cuda.PLANTED
    ]
    planted = table(("Case", "Metric", "Planted", "Verdict", "Change", "Pairs"), shown)
    return f"{same}\n\n{planted}\n\nThe other {len(rows) - len(shown)} rows are unchanged."

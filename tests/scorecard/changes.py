"""Change points in labelled histories: torchhound beside the real peers, each at its defaults."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path

import pandas as pd

from tests.scorecard.peers import ASV, MONGODB, OTAVA, Peer
from torchhound.judge.changes import change_points

SETS = {
    "numpy-planted": "NumPy noise, planted steps",
    "network-latency": "Network latency, labelled by people",
}
MARGIN = 5

Series = dict[str, list[float]]
Positions = dict[str, list[int]]
Detector = Callable[[Series], tuple[Positions, float]]


@dataclass(frozen=True)
class Score:
    hits: int
    found: int
    labelled: int

    @property
    def f1(self) -> float:
        return 2 * self.hits / max(self.found + self.labelled, 1)

    def __str__(self) -> str:
        return (
            f"{self.f1:.3f} ({self.hits / max(self.found, 1):.2f}, {self.hits / max(self.labelled, 1):.2f})"
        )


def run(data: Path) -> str:
    sets = [load(data / "history" / name) for name in SETS]
    detectors: dict[str, Detector] = {
        "torchhound": partial(in_process, ours),
        **{str(peer): partial(in_environment, peer) for peer in (MONGODB, ASV, OTAVA)},
        "7% against the previous run": partial(in_process, seven_percent),
    }
    sizes = " and ".join(str(len(series)) for series, _ in sets)
    lines = [
        f"| Detector | {' | '.join(SETS.values())} | Seconds per 1,000 series |",
        "|---" * (len(SETS) + 2) + "|",
        *(_row(name, detector, sets) for name, detector in detectors.items()),
        "",
        f"Cells are pooled F1 (precision, recall) over {sizes} series. "
        f"A hit lies within {MARGIN} points of a label, matched one to one. "
        "Seconds are processor time, without start-up.",
    ]
    return "\n".join(lines)


def _row(name: str, detector: Detector, sets: list[tuple[Series, Positions]]) -> str:
    print(f"Change points: {name}", file=sys.stderr)
    cells, total = [], 0.0
    for series, labels in sets:
        found, seconds = detector(series)
        cells.append(str(score(found, labels)))
        total += seconds
    return f"| {name} | {' | '.join(cells)} | {1000 * total / sum(len(series) for series, _ in sets):.2f} |"


def load(folder: Path) -> tuple[Series, Positions]:
    table = pd.read_parquet(folder / "series.parquet").sort_values("index")
    series = {name: values.tolist() for name, values in table.groupby("series")["value"]}
    return series, json.loads((folder / "labels.json").read_text())


def in_process(detect: Callable[[list[float]], list[int]], series: Series) -> tuple[Positions, float]:
    start = time.process_time()
    found = {name: detect(values) for name, values in series.items()}
    return found, time.process_time() - start


def in_environment(peer: Peer, series: Series) -> tuple[Positions, float]:
    output = subprocess.check_output(
        [peer.python(), "-I", Path(__file__).with_name("detect.py"), peer.package],
        input=json.dumps(series),
        # Idle BLAS threads spin, and that would count against the peer.
        env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
        text=True,
    )
    answer = json.loads(output)
    return answer["found"], answer["seconds"]


def ours(values: list[float]) -> list[int]:
    return [position for position, _ in change_points(values)]


def seven_percent(values: list[float]) -> list[int]:
    steps = enumerate(pairwise(values), start=1)
    return [position for position, (last, value) in steps if abs(value - last) > 0.07 * last]


def score(found: Positions, labels: Positions) -> Score:
    return Score(
        hits=sum(hits(found[name], labels[name]) for name in labels),
        found=sum(len(found[name]) for name in labels),
        labelled=sum(map(len, labels.values())),
    )


def hits(found: list[int], labels: list[int]) -> int:
    """The largest one-to-one matching. On a line, taking the leftmost partner achieves it."""
    free = sorted(found)
    for label in sorted(labels):
        partner = next((position for position in free if abs(position - label) <= MARGIN), None)
        if partner is not None:
            free.remove(partner)
    return len(found) - len(free)

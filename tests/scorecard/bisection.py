"""The planner beside its peers' rules, on simulated histories with real noise."""

from pathlib import Path

import numpy as np
import pandas as pd

from tests.scorecard import bisection_peers as peers
from tests.scorecard import bisection_world as worlds

TRIALS = 200
RULES = {
    "TorchBench": peers.torchbench,
    "asv find": peers.asv_find,
    "Pinpoint": peers.pinpoint,
    "torchhound": lambda world: worlds.blamed(worlds.follow(world)[0]),
}
SCORES = ["right", "either", "wrong", "builds", "measurements"]


def run(data: Path, trials: int = TRIALS) -> str:
    shapes = noise_shapes(data)
    scores = {
        scenario.name: {name: _score(rule, scenario, shapes, trials) for name, rule in RULES.items()}
        for scenario in (*worlds.SCENARIOS, *worlds.UNEVEN_BUILDS, worlds.NAMED_REVERT)
    }
    main = {scenario.name: scores.pop(scenario.name) for scenario in worlds.SCENARIOS}
    overall = {name: sum(row[name] for row in main.values()) / len(main) for name in RULES}
    rows = {**main, "**Overall**": overall, **scores}
    return "\n\n".join(
        [
            f"{worlds.SIZE} commits, {trials} trials a cell, real noise shapes scaled to {worlds.NOISE:.0%} "
            "a measurement. Cells are percent right / percent blaming an innocent commit. After a revert, "
            "only an answer that names the second landing is right. Overall covers the rows above it.",
            _table(rows, "{right:.1f} / {wrong:.1f}"),
            f"If either landing counts after a revert, torchhound is right in "
            f"{overall['torchhound']['either']:.1f}% overall.",
            "Builds attempted / measurements, on average. A pair is two measurements.",
            _table(rows, "{builds:.1f} / {measurements:.0f}"),
        ]
    )


def noise_shapes(data: Path) -> list[worlds.Noise]:
    """For each workload, draws from its turns' median log times, centred within their process."""
    calls = pd.read_parquet(data / "noise" / "same-build-idle.parquet").query("turn > 1")
    turns = np.log(calls.groupby(["workload", "pair", "arm", "block"])["wall_s"].median().astype(float))
    errors = turns - turns.groupby(["workload", "pair", "arm"]).transform("mean")
    pools = [(worlds.NOISE * pool / pool.std()).tolist() for _, pool in errors.groupby("workload")]
    return [lambda rng, pool=pool: rng.choice(pool) for pool in pools]


def _score(rule, scenario, shapes, trials) -> pd.Series:
    results = []
    for seed in range(trials):
        world = worlds.draw(scenario, seed, shapes[seed % len(shapes)])
        blamed = rule(world)
        right, wrong = world.grade(blamed)
        either = bool(blamed) and not wrong if scenario.ratios == worlds.RELAND else right
        results.append((100 * right, 100 * either, 100 * wrong, len(world.attempted), world.measurements))
    return pd.DataFrame(results, columns=SCORES).mean()


def _table(rows, cell: str) -> str:
    body = [[name, *(cell.format(**score) for score in row.values())] for name, row in rows.items()]
    return _markdown(["Scenario", *RULES], body)


def _markdown(header, body) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *body])

"""Replays recorded noise, from one build against itself, through our verdicts and two fixed thresholds."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from torchhound.judge.effects import Effect, effect_verdicts
from torchhound.judge.observations import observation
from torchhound.judge.readings import FLOOR_IF_COUNT_CHANGED
from torchhound.judge.spread import Change, spread_of, with_spread_of_run
from torchhound.records.metrics import METRICS, Policy, case_weight
from torchhound.records.results import ArmResult, Pair

RUNS = {20: 1000, 200: 500}
"""How many runs are replayed, by their number of cases."""

LATENCY, MEAN = METRICS["latency"], METRICS["mean_latency"]


@dataclass(frozen=True)
class Scenario:
    name: str
    slowdown: float = 0.0
    """Given to one case of each run. Alone, it gets no help from the control of false discoveries."""
    build_spread: float = 0.0
    """The standard deviation of a difference between the builds that each case keeps over all its pairs."""
    noise_scale: float = 1.0
    swap_arms: bool = True
    nights: int = 0
    """The earlier nights from which each series has learned its spread between builds."""
    count_changed: bool = False
    """In every case, as after a change to code that all of them run."""
    is_uneven: bool = False
    """Only every fourth case differs between builds, so the run's other cases say little about it."""


QUIET = Scenario("Same build")
SCENARIOS = (
    QUIET,
    Scenario("Builds differ by 0.5% for no reason", build_spread=0.005),
    Scenario("Noise doubled", noise_scale=2),
    Scenario("Both of those", build_spread=0.005, noise_scale=2),
    Scenario("Builds differ by 1% for no reason", build_spread=0.01),
    Scenario("The same, with 20 nights of history", build_spread=0.01, nights=20),
    Scenario("A quarter of the cases differ by 1%", build_spread=0.01, is_uneven=True),
    Scenario("The same quarter, with 20 nights", build_spread=0.01, is_uneven=True, nights=20),
    Scenario("Counts changed, times did not", count_changed=True),
    Scenario("Counts changed, builds differ by 0.5%", build_spread=0.005, count_changed=True),
    Scenario("Same build, arms never swapped", swap_arms=False),
    Scenario("One case 5% slower", slowdown=0.05),
    Scenario("One case 3% slower", slowdown=0.03),
    Scenario("One case 2.5% slower", slowdown=0.025),
    Scenario("One case 5% slower, noise doubled", slowdown=0.05, noise_scale=2),
    Scenario("One case 3% slower, noise doubled", slowdown=0.03, noise_scale=2),
    *(
        Scenario(f"One case {slowdown:.1%} slower, counts changed", slowdown=slowdown, count_changed=True)
        for slowdown in (0.01, 0.015, 0.02, 0.025, 0.03)
    ),
    Scenario("One case 5% slower, with 20 nights", slowdown=0.05, nights=20),
    Scenario("One case 3% slower, with 20 nights", slowdown=0.03, nights=20),
    Scenario("One case 10% slower, builds differ by 1%", slowdown=0.10, build_spread=0.01),
    Scenario("One case 5% slower, builds differ by 1%", slowdown=0.05, build_spread=0.01),
    Scenario(
        "One case 5% slower, builds differ by 1%, 20 nights", slowdown=0.05, build_spread=0.01, nights=20
    ),
    Scenario("One case 3% slower, builds differ by 1%", slowdown=0.03, build_spread=0.01),
)


@dataclass(frozen=True)
class Noise:
    observations: np.ndarray
    """By workload and pair, from the one-call turns."""
    means: np.ndarray
    """The same for `mean_latency`. The recording includes waits for the core, which only adds noise."""
    calls: np.ndarray
    """Log seconds about the workload's median, by workload, pair, turn and call, from the 15-call turns."""


@dataclass(frozen=True)
class Score:
    percent: float
    """Of runs with any signal or, where a case was slowed, with a signal on that case."""
    pairs: float = math.nan
    inconclusive: float = math.nan


def load(data: Path) -> Noise:
    table = pd.read_parquet(data / "noise" / "same-build-idle.parquet")
    table = table.sort_values(["workload", "pair", "arm", "block", "iteration"])
    shape = table["workload"].nunique(), table["pair"].nunique()
    short = table.loc[table["turn"] == 1, "wall_s"].to_numpy().reshape(*shape, 2, -1)
    long = np.log(table.loc[table["turn"] == 15, "wall_s"].to_numpy().reshape(*shape, -1, 15))
    observations = [[_observe(*arms) for arms in workload] for workload in short]
    totals = np.log(short.sum(axis=3))
    means = totals[..., 1] - totals[..., 0]
    return Noise(np.array(observations), means, long - np.median(long, axis=(1, 2, 3), keepdims=True))


def _observe(control: np.ndarray, treatment: np.ndarray) -> float | None:
    arms = (ArmResult(samples={"latency": tuple(seconds.tolist())}) for seconds in (control, treatment))
    return observation(Pair(*arms), "latency")


def _spreads(scenario: Scenario, cases: int) -> np.ndarray:
    return scenario.build_spread * (np.arange(cases) % 4 == 0 if scenario.is_uneven else np.ones(cases))


def _draw_cases(noise: Noise, scenario: Scenario, cases: int, rng: np.random.Generator):
    """Each case's workload and true log ratio. The slowed case comes first."""
    shifts = rng.normal(0, _spreads(scenario, cases))
    shifts[0] += math.log1p(scenario.slowdown)
    return rng.integers(len(noise.observations), size=(cases, 1)), shifts[:, None]


def _measure(
    observations: list[float], means: list[float], spread: float, count_changed: bool, policy: Policy
) -> list[Effect]:
    """The effect on latency, and the one on mean latency if that is suspect."""
    floor = FLOOR_IF_COUNT_CHANGED if count_changed else LATENCY.floor
    for pairs in range(policy.min_pairs, policy.max_pairs + 1):
        main = replace(Effect.of(observations[:pairs], floor, LATENCY.tolerance), spread=spread)
        mean = Effect.of(means[:pairs], MEAN.floor, MEAN.tolerance, MEAN.weight)
        effects = [main, mean] if mean.beyond(main).is_suspect else [main]
        is_open = count_changed and main.may_be_at_floor(policy)
        if not is_open and all(effect.is_settled(policy) for effect in effects):
            break
    return effects


class _Replayer:
    def __init__(self, noise: Noise, scenario: Scenario, policy: Policy, rng: np.random.Generator) -> None:
        self._noise, self._scenario, self._policy, self._rng = noise, scenario, policy, rng
        if scenario.nights:  # a stock of quiet nights for each workload
            workloads = np.repeat(np.arange(len(noise.observations)), 500)[:, None]
            quiet = self._measured(workloads, 0, np.zeros(len(workloads)))
            self._nights = np.array([(each[0].harm, each[0].error) for each in quiet]).reshape(-1, 500, 2)

    def cases(self, count: int, slowdown: float) -> list[list[Effect]]:
        scenario = replace(self._scenario, slowdown=slowdown)
        workloads, shifts = _draw_cases(self._noise, scenario, count, self._rng)
        learned = map(self._learned, workloads[:, 0], _spreads(scenario, count))
        return self._measured(workloads, shifts, list(learned))

    def _learned(self, workload: int, spread: float) -> float:
        """Two nights in a row share a build, and so its offset."""
        if not (nights := self._scenario.nights):
            return 0.0
        harms, errors = self._rng.choice(self._nights[workload], nights).T
        offsets = self._rng.normal(0, spread / math.sqrt(2), nights + 1)
        return spread_of(list(map(Change, harms + np.diff(offsets), errors)))

    def _measured(self, workloads, shifts, spreads) -> list[list[Effect]]:
        shape = len(workloads), self._policy.max_pairs
        drawn = workloads, self._rng.integers(self._noise.observations.shape[1], size=shape)
        signs = self._rng.choice([-1, 1], size=shape) if self._scenario.swap_arms else 1
        observations, means = (
            (self._scenario.noise_scale * signs * each[drawn] + shifts).tolist()
            for each in (self._noise.observations, self._noise.means)
        )
        return [
            _measure(*case, self._scenario.count_changed, self._policy)
            for case in zip(observations, means, spreads, strict=True)
        ]


def replay(noise: Noise, scenario: Scenario, cases: int, runs: int) -> Score:
    rng = np.random.default_rng(cases)
    # The recording has no memory, first calls or page faults. Their tests count, and are taken to be quiet.
    policy = Policy(tests=case_weight("cpu") * cases)
    replayer = _Replayer(noise, scenario, policy, rng)
    # A slowed case is scored alone, so the unchanged cases beside it can come from a stock.
    scored = 1 if scenario.slowdown else cases
    stock = replayer.cases(5000, slowdown=0) if scenario.slowdown else []
    hits = pairs = inconclusive = 0
    for _ in range(runs):
        measured = replayer.cases(scored, scenario.slowdown)
        others = [stock[each][0] for each in rng.integers(max(len(stock), 1), size=cases - scored)]
        mains = with_spread_of_run([*(effects[0] for effects in measured), *others])[:scored]
        found = effect_verdicts([*mains, *(each for effects in measured for each in effects[1:])], policy)
        hits += "regressed" in found
        inconclusive += found.count("inconclusive")
        pairs += sum(main.pairs for main in mains)
    return Score(100 * hits / runs, pairs / (runs * scored), 100 * inconclusive / (runs * scored))


Rule = Callable[[np.ndarray, np.ndarray], np.ndarray]


def seven_percent(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    return np.median(new, axis=1) > 1.07 * np.median(old, axis=1)


def three_sigma(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    return new.mean(axis=1) - old.mean(axis=1) > 3 * old.std(axis=1, ddof=1)


def replay_rule(rule: Rule, noise: Noise, scenario: Scenario, cases: int, runs: int) -> Score:
    """These rules compare 15 calls of one process with 15 of another, run at another time."""
    rng = np.random.default_rng(cases)
    _, recorded, turns, _ = noise.calls.shape
    size = 1 if scenario.slowdown else cases
    hits = 0
    for _ in range(runs):
        workloads, shifts = _draw_cases(noise, scenario, size, rng)
        first = rng.integers(recorded, size=size)
        second = (first + rng.integers(1, recorded, size=size)) % recorded
        old, new = (
            scenario.noise_scale * noise.calls[workloads[:, 0], pair, rng.integers(turns, size=size)]
            for pair in (first, second)
        )
        hits += bool(rule(np.exp(old), np.exp(new + shifts)).any())
    return Score(100 * hits / runs)


def _cell(values: list[float]) -> str:
    return " / ".join(f"{value:.1f}" for value in values)


def _row(noise: Noise, scenario: Scenario, ours: list[Score]) -> list[str]:
    percents = [score.percent for score in ours]
    peers = [
        _cell([replay_rule(rule, noise, scenario, *size).percent for size in RUNS.items()])
        for rule in (seven_percent, three_sigma)
    ]
    return [
        scenario.name,
        "found, %" if scenario.slowdown else "runs with a false signal, %",
        _cell(percents),
        *peers,
        _cell([score.pairs for score in ours]),
        _cell([score.inconclusive for score in ours]),
    ]


def run(data: Path) -> str:
    noise = load(data)
    scores = {scenario: [replay(noise, scenario, *size) for size in RUNS.items()] for scenario in SCENARIOS}
    header = ["Scenario", "Measure", "torchhound", "7% rule", "3σ rule"]
    rows = [
        [*header, "Our pairs a case", "Our inconclusive, %"],
        ["---"] * (len(header) + 2),
        *(_row(noise, scenario, ours) for scenario, ours in scores.items()),
    ]
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    workloads, recorded = noise.observations.shape
    chance = [replay_rule(rule, noise, QUIET, 1, 5000).percent for rule in (seven_percent, three_sigma)]
    return (
        f"{table}\n\n"
        f"Cells are for runs of {' / '.join(map(str, RUNS))} cases ({' / '.join(map(str, RUNS.values()))} "
        f"runs), resampled from {recorded} recorded pairs of {workloads} workloads with the arms swapped at "
        "random. A difference between builds is normal, with the stated standard deviation, and drawn once a "
        "case. TorchBench's 7% rule and the Performance Bot's 3σ rule are re-implemented, and count "
        f"slowdowns only. They flag {chance[0]:.0f}% and {chance[1]:.0f}% of unchanged cases, and what "
        "they find includes that luck.\n"
    )

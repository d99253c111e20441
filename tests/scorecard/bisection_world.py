"""Simulated histories with planted culprits, and a loop that runs the planner over them."""

import math
import random
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace

from torchhound.planner.evidence import Budget, BuildStep, Evidence, MeasureStep, StopStep
from torchhound.planner.planner import DEFAULT_BUDGET, plan

SIZE = 64
NOISE = 0.02

Noise = Callable[[random.Random], float]


@dataclass(frozen=True)
class Scenario:
    name: str
    ratios: tuple[float, ...] = ()
    """The planted steps, in order of landing. They fall on commits drawn at random."""
    broken: float = 0.0
    build_noise: float = 0.0
    wander: float = 0.0
    reverts_named: bool = False


RELAND = (1.08, 1 / 1.08, 1.08)
ONE_CULPRIT = Scenario("One of +11%", (1.11,))
SCENARIOS = (
    Scenario("No change"),
    ONE_CULPRIT,
    Scenario("One of +4%", (1.04,)),
    Scenario("Two of +5%", (1.05, 1.05)),
    Scenario("+11%, 15% of commits do not build", (1.11,), broken=0.15),
    Scenario("+8%, reverted, landed again", RELAND),
    Scenario("+8%, builds differ by 1%", (1.08,), build_noise=0.01),
    Scenario("+11%, the machine wanders by 0.3%", (1.11,), wander=0.003),
)
UNEVEN_BUILDS = (
    Scenario("+8%, builds differ by 2%", (1.08,), build_noise=0.02),
    Scenario("No change, builds differ by 2%", build_noise=0.02),
)
NAMED_REVERT = Scenario("+8%, reverted by a commit that says so, landed again", RELAND, reverts_named=True)


def spiky(deviation: float = NOISE) -> Noise:
    """Normal noise, where one measurement in thirty is slowed by a further 2 to 8 deviations."""
    return lambda rng: deviation * (rng.gauss(0, 1) + (rng.uniform(2, 8) if rng.random() < 1 / 30 else 0))


@dataclass
class World:
    """One history. `steps` maps a commit's position to the ratio by which it slows everything after it."""

    steps: Mapping[int, float]
    noise: Noise
    rng: random.Random
    size: int = SIZE
    broken: frozenset[int] = frozenset()
    offsets: Mapping[int, float] = field(default_factory=dict)
    wander: float = 0.0
    reverts: Mapping[int, int] = field(default_factory=dict)
    drift: float = 0.0
    measurements: int = 0
    attempted: set[int] = field(default_factory=set)

    def build(self, position: int) -> bool:
        self.attempted.add(position)
        return position not in self.broken

    def measure(self, position: int) -> float:
        """One measurement, where the good end is about 1."""
        self.measurements += 1
        self.drift += self.rng.gauss(0, self.wander)
        level = math.prod(ratio for commit, ratio in self.steps.items() if commit <= position)
        return level * math.exp(self.offsets.get(position, 0.0) + self.drift + self.noise(self.rng))

    def pair(self, control: int, treatment: int) -> float:
        values = {arm: self.measure(arm) for arm in self.rng.sample([control, treatment], 2)}
        return math.log(values[treatment] / values[control])

    def grade(self, blamed: Iterable[tuple[int, int]]) -> tuple[bool, bool]:
        """Whether the (good, bad) ranges are right, and whether one holds only innocent commits.

        Right means that each slowdown still in force is named as narrowly as the broken commits allow.
        """
        ranges = [set(range(good + 1, bad + 1)) for good, bad in blamed]
        guilty = {commit for commit, ratio in self.steps.items() if ratio > 1}
        last_revert = max(self.steps.keys() - guilty, default=0)
        narrow = [commits for commits in ranges if commits - {max(commits)} <= self.broken]
        named = all(any(commit in commits for commits in narrow) for commit in guilty if commit > last_revert)
        innocent = any(not commits & guilty for commits in ranges)
        return named and not innocent, innocent


def draw(scenario: Scenario, seed: int, noise: Noise, size: int = SIZE) -> World:
    rng = random.Random(f"{scenario.name} {seed}")
    commits = sorted(rng.sample(range(1, size), len(scenario.ratios)))
    return World(
        steps=dict(zip(commits, scenario.ratios, strict=True)),
        noise=noise,
        rng=rng,
        size=size,
        broken=frozenset(position for position in range(1, size - 1) if rng.random() < scenario.broken),
        offsets={position: rng.gauss(0, scenario.build_noise) for position in range(size)},
        wander=scenario.wander,
        reverts={commits[0]: commits[1]} if scenario.reverts_named else {},
    )


def follow(world: World, budget: Budget = DEFAULT_BUDGET, **known) -> tuple[StopStep, Evidence, list]:
    """Take the planner's steps until it stops. `known` sets fields of the first evidence."""
    evidence = replace(Evidence(world.size, frozenset(), frozenset(), {}, {}, reverts=world.reverts), **known)
    steps = []
    while not isinstance(step := plan(evidence, budget), StopStep):
        steps.append(step)
        evidence = take(step, world, evidence)
    return step, evidence, steps


def take(step: BuildStep | MeasureStep, world: World, evidence: Evidence) -> Evidence:
    if isinstance(step, BuildStep):
        built = {position for position in step.positions if world.build(position)}
        failed = set(step.positions) - built
        return replace(evidence, built=evidence.built | built, untestable=evidence.untestable | failed)
    arms = (step.control, step.treatment)
    fresh = tuple(world.pair(*arms) for _ in range(step.pairs))
    if step.confirming:
        sample = evidence.confirmations.get(arms, ()) + fresh
        return replace(evidence, confirmations={**evidence.confirmations, arms: sample})
    sample = evidence.probes.get(step.treatment, ()) + fresh
    return replace(evidence, probes={**evidence.probes, step.treatment: sample})


def blamed(stop: StopStep) -> list[tuple[int, int]]:
    return [(gap.good, gap.bad) for gap in stop.culprits] if stop.outcome == "found" else []

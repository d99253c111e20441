"""The settings that a job carries with it: `[measuring]` and `[judging]`."""

from typing import Self

from pydantic import Field, model_validator

from torchhound.base.models import Model
from torchhound.records.metrics import Limit, Policy


class Measuring(Model):
    threads: int = Field(1, ge=1, description="Threads for the framework's CPU kernels.")
    pin: bool = Field(True, description="Keep both arms of a pair on the same cores.")
    steady_allocator: bool = Field(
        True,
        description="Stop glibc from returning memory in timed turns. Page faults are then judged apart.",
    )
    seconds: float = Field(
        0.5,
        gt=0,
        description="How long a pair measures one case, both arms together. A quick case may take 40% of it.",
    )
    timeout: float = Field(120, gt=0, description="Seconds that an import, a set-up or a turn may take.")


class Judging(Model):
    min_pairs: int = Field(Policy.min_pairs, ge=2, description="Pairs that every case gets.")
    max_pairs: int = Field(Policy.max_pairs, ge=2, description="Pairs after which a case is inconclusive.")
    false_discovery_rate: float = Field(
        Policy.false_discovery_rate, gt=0, lt=1, description="The share of a run's signals that may be false."
    )
    limits: tuple[Limit, ...] = Field((), description="Floors and tolerances by `case` and `metric`.")

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min_pairs > self.max_pairs:
            raise ValueError("min_pairs is over max_pairs")
        return self

    def policy(self, tests: int) -> Policy:
        return Policy(tests, self.false_discovery_rate, self.min_pairs, self.max_pairs, self.limits)

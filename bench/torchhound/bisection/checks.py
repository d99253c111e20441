"""Measures whether one build is worse than another, and stores the pairs as it goes."""

import logging
import time
from collections.abc import Mapping
from dataclasses import dataclass

from torchhound.base.ids import digest
from torchhound.bisection.journal import Batch
from torchhound.bisection.samplers import BATCH_SECONDS, Arms, Progress, Sampler, Trial, batch_of
from torchhound.bisection.state import Signal
from torchhound.planner.contrast import Contrast, contrast_failures, contrast_values, least_pairs

log = logging.getLogger(__name__)

FEW_PAIRS = 32
# After this many pairs with no observation, the case is taken not to run with these builds.
MOST_MISSES = 3
# For failures a step is a rate. It is ruled out once the chance of seeing no failure falls below this.
_UNSEEN_CHANCE = 0.01


@dataclass(frozen=True)
class PairedCheck:
    arms: Arms
    batches: tuple[Batch, ...]
    contrast: Contrast

    @property
    def pairs(self) -> int:
        return sum(batch.measurements for batch in self.batches) // 2

    @property
    def harm(self) -> float:
        return self.contrast.harm or 0.0

    @property
    def cannot_run(self) -> bool:
        return self.pairs >= MOST_MISSES and not any(batch.harms for batch in self.batches)

    @property
    def is_worse(self) -> bool:
        return self.contrast.outcome == "worse"

    @property
    def is_no_worse(self) -> bool:
        return self.contrast.outcome == "not_worse"

    @property
    def may_be_worse(self) -> bool:
        return not (self.cannot_run or self.is_no_worse)


def both_confirm(forward: PairedCheck, backward: PairedCheck) -> bool:
    """Whether a change slows the good wheel, and reverting it restores the bad one.

    If the revert gains far more than it costs on the good wheel, another change has added to its cost.
    """
    return forward.is_worse and backward.is_worse and 2 * forward.harm >= backward.harm


def check(
    arms: Arms, steps: Mapping[Signal, float], sampler: Sampler, most_pairs: int = FEW_PAIRS
) -> dict[Signal, PairedCheck]:
    """For each signal, whether the second build is worse by at least its step. Signals share the pairs."""
    (control, treatment), journal = arms, sampler.journal
    if control.id == treatment.id:
        return dict.fromkeys(steps, PairedCheck(arms, (), Contrast("not_worse", 0.0, 0.0, 0.0)))
    ids = {
        signal: digest(control.id, treatment.id, signal.case, signal.metric, signal.kind) for signal in steps
    }
    while True:
        checks = {
            signal: _judged(arms, signal, steps[signal], journal.batches_of(ids[signal])) for signal in steps
        }
        doubtful = [
            signal
            for signal, each in checks.items()
            if each.contrast.outcome == "open" and each.pairs < most_pairs and not each.cannot_run
        ]
        if not doubtful or journal.seconds_left <= 0:
            return checks
        journal.check_open()
        log.info("Measuring %s against %s", treatment.name, control.name)
        have, start = min(checks[signal].pairs for signal in doubtful), time.monotonic()
        least = least_pairs(any(signal.may_repeat for signal in doubtful))
        wanted = least - have if have < least else have // 2
        progress = Progress({signal: checks[signal].pairs for signal in doubtful})
        pairs: list[list[Trial]] = []
        with sampler.open(control, treatment, progress) as take_pair:
            while not pairs or (len(pairs) < wanted and time.monotonic() - start < BATCH_SECONDS):
                pairs.append(take_pair(doubtful))
        seconds = (time.monotonic() - start) / len(doubtful)
        for signal, trials in zip(doubtful, zip(*pairs, strict=True), strict=True):
            journal.add_batch(batch_of(ids[signal], trials, seconds))


def _judged(arms: Arms, signal: Signal, step: float, batches: list[Batch]) -> PairedCheck:
    harms = [harm for batch in batches for harm in batch.harms]
    if signal.failures and max(harms, default=1) <= 0 and (1 - step) ** len(harms) < _UNSEEN_CHANCE:
        return PairedCheck(arms, tuple(batches), Contrast("not_worse", 0.0))
    contrast = (
        contrast_failures(harms) if signal.failures else contrast_values(harms, step, signal.may_repeat)
    )
    return PairedCheck(arms, tuple(batches), contrast)

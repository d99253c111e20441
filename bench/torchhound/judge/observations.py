"""From a pair's raw samples to the one number that counts as evidence."""

import math
from collections.abc import Sequence

from torchhound.judge.metrics import METRICS
from torchhound.measure.results import ArmResult, Pair

TRIM = 0.2


def is_sound(pair: Pair) -> bool:
    return pair.control.status == pair.treatment.status == "ok"


def samples(arm: ArmResult, metric: str) -> tuple[float, ...]:
    return arm.samples.get("latency" if metric == "throughput" else metric, ())


def observation(pair: Pair, metric: str) -> float | None:
    """One pair's harm: the trimmed mean of its turns' log ratios, positive when the treatment is worse."""
    turns = _log_turns(pair, metric)
    return _trimmed_mean([treatment - control for control, treatment in turns]) if turns else None


def log_level(pair: Pair, metric: str) -> float | None:
    """The log of the value midway between the arms, in the unit of the samples."""
    turns = _log_turns(pair, metric)
    return _trimmed_mean([(control + treatment) / 2 for control, treatment in turns]) if turns else None


def is_negligible(pair: Pair, metric: str) -> bool:
    """Whether both arms are so near zero that no difference between them could matter."""
    arms = samples(pair.control, metric), samples(pair.treatment, metric)
    return all(arms) and all(0 <= value < METRICS[metric].least for arm in arms for value in arm)


def _log_turns(pair: Pair, metric: str) -> list[tuple[float, float]]:
    if not is_sound(pair):
        return []
    turns = zip(samples(pair.control, metric), samples(pair.treatment, metric), strict=False)
    return [
        (math.log(control), math.log(treatment))
        for control, treatment in turns
        if 0 < control < math.inf and 0 < treatment < math.inf
    ]


def _trimmed_mean(values: Sequence[float]) -> float:
    cut = int(TRIM * len(values))
    kept = sorted(values)[cut : len(values) - cut]
    return math.fsum(kept) / len(kept)

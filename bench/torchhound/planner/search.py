"""The search between two ends that are known to differ."""

import math
from collections.abc import Iterator, Sequence

from torchhound.planner import positions
from torchhound.planner.contrast import Contrast, contrast_failures, contrast_values, least_pairs
from torchhound.planner.counts import count_range, next_to_count
from torchhound.planner.evidence import (
    REFERENCE,
    Budget,
    BuildStep,
    CountStep,
    Evidence,
    MeasureStep,
    SearchStep,
)
from torchhound.planner.models import smallest_step
from torchhound.planner.posterior import Posterior, Segment
from torchhound.planner.repeats import REPEAT_PAIRS

# The probabilities at which a segment is suspected, is worth a new build, and counts as sure.
SUSPECTED = 0.1
WORTH_A_BUILD = 0.3
SURE = 0.95
# The fewest pairs whose median survives a spike.
FIRST_PAIRS = 3
MOST_PAIRS = 256
# A probe is precise enough at this standard error: a share of the floor, or of the ends' harm if larger.
ERROR_PER_FLOOR = 0.25
ERROR_PER_HARM = 0.06
# A probe this share of the ends' harm away from its expected level may be the only sign of a revert.
OUTLIER_SHARE = 0.5
# After a failed confirmation, its two probes are repeated until they outnumber it by this factor.
RECHECK_FACTOR = 2


def contrast(evidence: Evidence, sample: Sequence[float], harm: float = 0.0) -> Contrast:
    """Judge direct pairs. A change that is small beside `harm`, the harm between the ends, is ignored."""
    if evidence.failures:
        return contrast_failures(sample)
    return contrast_values(sample, smallest_step(evidence.floor, harm), evidence.repeats)


def more_pairs(have: int, first: int, most: int = MOST_PAIRS) -> int:
    """How many pairs to add: enough to reach `first`, and after that enough to double the count."""
    return min(first - have if have < first else have, most - have)


class Search:
    """Lists the steps that the evidence calls for, most urgent first."""

    def __init__(self, evidence: Evidence, budget: Budget, harm: float) -> None:
        self.evidence = evidence
        self.harm = harm
        self.first_pairs = 1 if evidence.repeats else FIRST_PAIRS
        self.posterior = Posterior(evidence)
        self.width = min(max(budget.width, 1), budget.builds - len(evidence.built))
        likely = [segment for segment in self.posterior.segments() if segment.probability >= SUSPECTED]
        likely.sort(key=lambda segment: -segment.probability)
        self.refuted = [segment for segment in likely if self.confirmation(segment).outcome == "not_worse"]
        self.suspected = [segment for segment in likely if segment not in self.refuted]
        self.sure = [segment for segment in self.suspected if segment.probability >= SURE]
        self.doubtful = self.suspected[len(self.sure) :]

    def confirmation(self, segment: Segment) -> Contrast:
        return contrast(self.evidence, self._confirming_pairs(segment), self.harm)

    def steps(self) -> Iterator[SearchStep]:
        yield from self._follow_counts()
        yield from self._add_pairs(self.posterior.positions, self.first_pairs)
        yield from self._recheck_refuted()
        yield from self._narrow(self.sure)
        for segment in self.doubtful:
            yield from self._reduce_error((segment.good, segment.bad))
        promising = [segment for segment in self.doubtful if segment.probability >= WORTH_A_BUILD]
        promising = promising or ([] if self.sure else self.doubtful[:1])
        yield from self._narrow(promising[:1])
        yield from self._narrow(promising)
        for segment in promising:
            yield from self._probe(positions.neighbours(self.evidence, segment.good, segment.bad))
        if promising or not self.sure:  # single counts that leave a doubt may not repeat after all
            yield from self._add_pairs(self.posterior.positions, REPEAT_PAIRS)
        if promising:
            yield from self._reduce_error(self.posterior.positions)
        if not self.evidence.failures:
            yield from self._reduce_error(self.posterior.outliers(OUTLIER_SHARE * self.harm))
        for segment in self.sure:
            yield from self._probe(positions.revert_checks(self.evidence, segment.good, segment.bad))
        yield from self._confirm()

    def _follow_counts(self) -> Iterator[SearchStep]:
        """Find where a count changes, and time the commits on both sides of that first."""
        if (position := next_to_count(self.evidence)) is None:
            ends = count_range(self.evidence) or ()
            yield from self._probe([end for end in ends if end and not self.evidence.probes.get(end)])
        elif position in self.evidence.built:
            yield CountStep(position)
        elif self.width > 0:
            yield BuildStep((position,))

    def _recheck_refuted(self) -> Iterator[MeasureStep]:
        for segment in self.refuted:
            most = min(RECHECK_FACTOR * len(self._confirming_pairs(segment)), MOST_PAIRS)
            yield from self._add_pairs((segment.good, segment.bad), most)

    def _reduce_error(self, probed: Sequence[int]) -> Iterator[MeasureStep]:
        error = max(ERROR_PER_FLOOR * smallest_step(self.evidence.floor, 0.0), ERROR_PER_HARM * self.harm)
        most = math.ceil(min((self.posterior.model.deviation / error) ** 2, MOST_PAIRS))
        yield from self._add_pairs(probed, most)

    def _add_pairs(self, probed: Sequence[int], most: int) -> Iterator[MeasureStep]:
        counts = [(len(self.evidence.probes[p]), p) for p in probed if p != REFERENCE]
        for have, position in sorted(counts):
            if have < most:
                yield MeasureStep(REFERENCE, position, more_pairs(have, self.first_pairs, most))

    def _narrow(self, segments: Sequence[Segment]) -> Iterator[BuildStep | MeasureStep]:
        wide = [s for s in segments if positions.inside(self.evidence, s.good, s.bad)]
        share = max(1, self.width // max(len(wide), 1))
        yield from self._probe(
            [p for s in wide for p in positions.split(self.evidence, s.good, s.bad, share)]
        )

    def _probe(self, unprobed: Sequence[int]) -> Iterator[BuildStep | MeasureStep]:
        for position in unprobed:
            if position in self.evidence.built:
                yield MeasureStep(REFERENCE, position, self.first_pairs)
        if unprobed and self.width > 0:
            yield BuildStep(tuple(sorted(unprobed[: self.width])))

    def _confirm(self) -> Iterator[MeasureStep]:
        for segment in self.sure:
            have = len(self._confirming_pairs(segment))
            if have < MOST_PAIRS and self.confirmation(segment).outcome == "open":
                pairs = more_pairs(have, least_pairs(self.evidence.repeats))
                yield MeasureStep(segment.good, segment.bad, pairs, confirming=True)

    def _confirming_pairs(self, segment: Segment) -> tuple[float, ...]:
        return self.evidence.confirmations.get((segment.good, segment.bad), ())

"""The search between two ends that are known to differ."""

import math
from collections.abc import Iterator, Sequence

from torchhound.planner import positions
from torchhound.planner.contrast import LEAST_PAIRS, Contrast, contrast_failures, contrast_values
from torchhound.planner.evidence import REFERENCE, Budget, BuildStep, Evidence, MeasureStep
from torchhound.planner.models import smallest_step
from torchhound.planner.posterior import Posterior, Stretch

# A stretch is in play from the first probability, worth a build from the second, and sure from the third.
IN_PLAY = 0.1
WORTH_A_BUILD = 0.3
SURE = 0.95
# The fewest pairs whose median survives a spike.
FIRST_PAIRS = 3
MOST_PAIRS = 256
# A probe is precise enough at this standard error: a share of the floor, or of the ends' harm if larger.
ERROR_PER_FLOOR = 0.25
ERROR_PER_HARM = 0.06
# A probe this share of the ends' harm away from its expected level may be the only sign of a revert.
MISFIT_SHARE = 0.5
# After a failed confirmation, its two probes are repeated until they outnumber it by this factor.
RECHECK_FACTOR = 2


def contrast(evidence: Evidence, sample: Sequence[float], harm: float = 0.0) -> Contrast:
    """Judge direct pairs. `harm` is that between the ends, beside which a small change does not count."""
    if evidence.failures:
        return contrast_failures(sample)
    return contrast_values(sample, smallest_step(evidence.floor, harm))


def more_pairs(have: int, first: int, most: int = MOST_PAIRS) -> int:
    """Fill the first batch, and then double."""
    return min(first - have if have < first else have, most - have)


class Search:
    """The steps worth taking on some evidence, most urgent first."""

    def __init__(self, evidence: Evidence, budget: Budget, harm: float) -> None:
        self.evidence = evidence
        self.harm = harm
        self.posterior = Posterior(evidence)
        self.width = min(max(budget.width, 1), budget.builds - len(evidence.built))
        likely = [stretch for stretch in self.posterior.stretches() if stretch.probability >= IN_PLAY]
        likely.sort(key=lambda stretch: -stretch.probability)
        self.refuted = [stretch for stretch in likely if self.confirmation(stretch).finding == "not_worse"]
        self.in_play = [stretch for stretch in likely if stretch not in self.refuted]
        self.sure = [stretch for stretch in self.in_play if stretch.probability >= SURE]
        self.doubtful = self.in_play[len(self.sure) :]

    def confirmation(self, stretch: Stretch) -> Contrast:
        return contrast(self.evidence, self._fresh(stretch), self.harm)

    def steps(self) -> Iterator[BuildStep | MeasureStep]:
        yield from self._fill_first_batches()
        yield from self._recheck_refuted()
        yield from self._narrow(self.sure)
        for stretch in self.doubtful:
            yield from self._sharpen((stretch.good, stretch.bad))
        promising = [stretch for stretch in self.doubtful if stretch.probability >= WORTH_A_BUILD]
        promising = promising or ([] if self.sure else self.doubtful[:1])
        yield from self._narrow(promising[:1])
        yield from self._narrow(promising)
        for stretch in promising:
            yield from self._look_at(positions.neighbours(self.evidence, stretch.good, stretch.bad))
        if promising:
            yield from self._sharpen(self.posterior.positions)
        if not self.evidence.failures:
            yield from self._sharpen(self.posterior.misfits(MISFIT_SHARE * self.harm))
        for stretch in self.sure:
            yield from self._look_at(positions.revert_checks(self.evidence, stretch.good, stretch.bad))
        yield from self._confirm()

    def _fill_first_batches(self) -> Iterator[MeasureStep]:
        yield from self._top_up(self.posterior.positions, FIRST_PAIRS)

    def _recheck_refuted(self) -> Iterator[MeasureStep]:
        for stretch in self.refuted:
            most = min(RECHECK_FACTOR * len(self._fresh(stretch)), MOST_PAIRS)
            yield from self._top_up((stretch.good, stretch.bad), most)

    def _sharpen(self, probed: Sequence[int]) -> Iterator[MeasureStep]:
        error = max(ERROR_PER_FLOOR * smallest_step(self.evidence.floor, 0.0), ERROR_PER_HARM * self.harm)
        most = math.ceil(min((self.posterior.model.deviation / error) ** 2, MOST_PAIRS))
        yield from self._top_up(probed, most)

    def _top_up(self, probed: Sequence[int], most: int) -> Iterator[MeasureStep]:
        counts = [(len(self.evidence.probes[p]), p) for p in probed if p != REFERENCE]
        for have, position in sorted(counts):
            if have < most:
                yield MeasureStep(REFERENCE, position, more_pairs(have, FIRST_PAIRS, most))

    def _narrow(self, stretches: Sequence[Stretch]) -> Iterator[BuildStep | MeasureStep]:
        wide = [s for s in stretches if positions.inside(self.evidence, s.good, s.bad)]
        share = max(1, self.width // max(len(wide), 1))
        yield from self._look_at(
            [p for s in wide for p in positions.split(self.evidence, s.good, s.bad, share)]
        )

    def _look_at(self, unprobed: Sequence[int]) -> Iterator[BuildStep | MeasureStep]:
        for position in unprobed:
            if position in self.evidence.built:
                yield MeasureStep(REFERENCE, position, FIRST_PAIRS)
        if unprobed and self.width > 0:
            yield BuildStep(tuple(sorted(unprobed[: self.width])))

    def _confirm(self) -> Iterator[MeasureStep]:
        for stretch in self.sure:
            have = len(self._fresh(stretch))
            if have < MOST_PAIRS and self.confirmation(stretch).finding == "open":
                yield MeasureStep(stretch.good, stretch.bad, more_pairs(have, LEAST_PAIRS), confirming=True)

    def _fresh(self, stretch: Stretch) -> tuple[float, ...]:
        return self.evidence.confirmations.get((stretch.good, stretch.bad), ())

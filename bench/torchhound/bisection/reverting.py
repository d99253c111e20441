"""Checks whether reverting a culprit on the newest wheel removes the change."""

import logging

from torchhound.bisection.blame import case_effect
from torchhound.bisection.checks import check
from torchhound.bisection.findings import Finding
from torchhound.bisection.loop import search_floor
from torchhound.bisection.samplers import Arms, SuiteSampler
from torchhound.bisection.state import Signal
from torchhound.planner.models import smallest_step
from torchhound.records.bisection import Revert
from torchhound.records.build import Build, InstallError

log = logging.getLogger(__name__)

# A revert has removed the change if it gains back this share of it.
_MOST_OF_IT = 0.75
_MUST_BE_COMPILED = "a revert of this commit must be compiled"


def _newest_wheel(bad: Build, sampler: SuiteSampler) -> Build:
    """The newest mirrored nightly of the bad build's variant, or the bad build itself."""

    def find() -> Build:
        if not (bad.variant and bad.name.startswith("nightly:")):
            return bad
        mirror = sampler.workspace.mirror(bad.variant)
        night = max(mirror.mirrored(), default=None)
        return mirror.build(night) if night and f"nightly:{night}" > bad.name else bad

    return sampler.journal.once("newest", Build, find)


def try_revert(finding: Finding, signal: Signal, ends: Arms, sampler: SuiteSampler) -> Revert:
    newest, good = _newest_wheel(ends[1], sampler), sampler.locked(ends[0])
    if not finding.revert:
        return Revert(on=newest.name, outcome="not_tried", reason=_MUST_BE_COMPILED)
    log.info("Reverting the culprit on %s", newest.name)
    steps = {signal: smallest_step(search_floor(signal), finding.harm)}
    try:
        newest = sampler.locked(newest)
        if (reverted := finding.revert(newest)) is None:
            return Revert(on=newest.name, outcome="not_tried", reason="it conflicts with later commits")
        gained = check((reverted, newest), steps, sampler)[signal]
    except InstallError as error:
        return Revert(on=newest.name, outcome="not_tried", reason=str(error))
    if gained.cannot_run:
        return Revert(on=newest.name, outcome="not_tried", reason="the case does not run with the revert")
    effect = case_effect(signal, gained, finding.harm)
    if gained.is_no_worse and not finding.is_revert_verified:  # the harm is in files that the build generates
        return Revert(on=newest.name, outcome="not_tried", reason=_MUST_BE_COMPILED)
    if not gained.is_worse:
        return Revert(on=newest.name, outcome="no_effect" if gained.is_no_worse else "unclear", effect=effect)
    is_gone = gained.harm >= _MOST_OF_IT * finding.harm
    if not is_gone:  # if a later commit is slow too, the same cost is a smaller ratio
        left = {signal: max(steps[signal], (1 - _MOST_OF_IT) * finding.harm)}
        is_gone = check((good, reverted), left, sampler)[signal].is_no_worse
    return Revert(on=newest.name, outcome="removes" if is_gone else "removes_part", effect=effect)

"""Whether a commit to Python or data files is to blame, found by laying files over the two wheels.

Such a build mixes one commit's files with another's native code, so it is only a probe. A commit is blamed if
its change both slows the good wheel and, when it is reverted, restores the bad one.
"""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from torchhound.bisection.checks import MOST_MISSES, Check, agree
from torchhound.bisection.findings import Arms, Finding, of_commits
from torchhound.bisection.inquiry import Inquiry
from torchhound.bisection.lines import OverlayLine
from torchhound.builds.layouts import Kind
from torchhound.builds.overlays import Overlays
from torchhound.builds.passing_names import uses_passing_name
from torchhound.planner.contrast import Contrast
from torchhound.records.build import Build

log = logging.getLogger(__name__)


def search_files(inquiry: Inquiry) -> None:
    first, last = inquiry.commits[0], inquiry.commits[-1]
    wheels = list({each.base.id: each for each in inquiry.wheels()}.values())
    if not any(each.members_changed(first, last) for each in wheels):
        return
    has_run = False
    for wheel in wheels:
        log.info("Swapping the Python and data files on %s", wheel.base.name, extra={"keep": True})
        swap = inquiry.compare(wheel.at(first), wheel.at(last))
        has_run |= not swap.cannot_run
        if swap.may_be_worse:
            _search(inquiry, [wheel])
            if inquiry.is_explained():
                return
    if not has_run and len(wheels) > 1:  # some commit changed the native code and its callers together
        _search(inquiry, wheels)


def try_commit(inquiry: Inquiry, commit: str) -> None:
    """Blame a commit that is suspected for other reasons, if the probes allow it."""
    _confirm(inquiry, Finding("found", commits=(commit,), before=inquiry.parent(commit)))


def _search(inquiry: Inquiry, wheels: Sequence[Overlays]) -> None:
    def can_run(build: Build) -> bool:
        return not inquiry.compare(inquiry.good, build, most_pairs=MOST_MISSES).cannot_run

    def executed() -> set[str]:
        return inquiry.gauge.executed_files(inquiry.good, inquiry.bad, inquiry.signal.case)

    line = OverlayLine(inquiry.commits, wheels, inquiry.repo, inquiry.journal, can_run, executed)
    for finding in inquiry.search(line):
        if finding.outcome == "found" and not inquiry.is_blamed(finding.commits):
            _confirm(inquiry, finding)
        elif finding.outcome == "inconclusive" and not finding.blocked:
            inquiry.unfinished.append(finding)
            inquiry.is_located |= inquiry.is_most_of_it(finding.whole)


def _confirm(inquiry: Inquiry, found: Finding) -> None:
    old, new = found.before, found.commits[-1]
    good, bad = inquiry.wheels()
    if not (good.members_changed(old, new) or bad.members_changed(old, new)):
        return
    undo = partial(bad.changed, old=new, new=old)
    rest = inquiry.rest
    reverted = undo(rest)
    backward = _first(
        inquiry, found, [(reverted, rest) if reverted else None, (bad.at(old), bad.at(new))], "runs"
    )
    if backward.is_no_worse:
        return
    applied = good.changed(inquiry.good, old, new)
    forward = _first(
        inquiry, found, [(good.at(old), good.at(new)), (inquiry.good, applied) if applied else None], "worse"
    )
    is_exact = any(all(map(each.is_exact, (old, *found.commits))) for each in (good, bad))
    if not agree(forward, backward) or (not is_exact and _may_mislead(inquiry, found, reverted)):
        if found.gap or backward.is_worse:
            inquiry.suspects |= dict.fromkeys(found.commits, found if found.gap else None)
        return
    is_found_on_bad = found.sides and _is_same(found.sides, backward.arms)
    own, other = (backward, forward) if is_found_on_bad else (forward, backward)
    probability = {"probability": found.gap.probability} if found.gap else {}
    sides = found.sides if found.sides and _is_same(found.sides, own.arms) else own.arms
    finding = replace(
        own.finding(old, found.commits, inquiry.whole, **probability),
        reason=found.reason,
        sides=of_commits(sides, old, new),
        other_sides=other.arms,
        undo=undo,
        reproduction=_reproduction(inquiry, old, found.commits),
    )
    # Commits that no probe could run may still be told apart when they are compiled.
    if len(found.commits) > 1 and not is_exact:
        inquiry.unfinished.insert(0, finding)
        inquiry.suspects |= dict.fromkeys(found.commits, found)
    else:
        inquiry.findings.append(finding)


def _first(inquiry: Inquiry, found: Finding, candidates: Sequence[Arms | None], until: str) -> Check:
    """The check of the first candidate that runs, or that is worse. If there is none, the last check."""
    for checked in _checks(inquiry, found, candidates):
        if checked.is_worse or (until == "runs" and not checked.cannot_run):
            break
    return checked


def _checks(inquiry: Inquiry, found: Finding, candidates: Sequence[Arms | None]) -> Iterator[Check]:
    for arms in filter(None, candidates):
        if found.gap and found.sides and _is_same(found.sides, arms):  # the search has confirmed these two
            fresh = Contrast("worse", found.gap.harm, found.gap.low, found.gap.high)
            yield Check(arms, found.confirmation, fresh)
        else:
            yield inquiry.confirm(*arms)


def _is_same(one: Arms, other: Arms) -> bool:
    return [build.id for build in one] == [build.id for build in other]


def _may_mislead(inquiry: Inquiry, found: Finding, reverted: Build | None) -> bool:
    """Whether both probes may have passed only because neither wheel has the commit's own native code."""
    first, last = inquiry.commits[0], inquiry.commits[-1]
    if uses_passing_name(inquiry.repo, first, found.before, found.commits[-1], last):
        return True
    if all(inquiry.kinds[commit] < Kind.NATIVE for commit in found.commits):
        return False
    # A commit that moves work from C to Python leaves the bad wheel too fast once its Python half is gone.
    return not inquiry.is_like_good(reverted or inquiry.wheels()[1].at(first))


def _reproduction(inquiry: Inquiry, old: str, commits: Sequence[str]) -> tuple[Build, Build, Build | None]:
    """Overlays if they are exact, or else a revert on the bad wheel. The last resort is to compile."""
    location, new, (good, bad) = inquiry.repo.location, commits[-1], inquiry.wheels()
    before, after = (Build(name=f"git:{location}@{commit}") for commit in (old, new))
    if not inquiry.has_published_wheels:
        return before, after, None
    alone = [inquiry.workspace.overlays(inquiry.repo, each.base) for each in (good, bad)]  # as `ab` sees them
    for each in alone:
        if each.is_exact(old) and each.is_exact(new):
            return before, after, each.base
    if len(commits) == 1 and alone[1].changed(bad.base, new, old):
        return Build(name=f"revert:{location}@{new}"), bad.base, bad.base
    return before, after, None

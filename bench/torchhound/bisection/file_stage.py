"""Whether a commit to Python or data files is to blame, found by laying files over the two wheels.

Such a build mixes one commit's files with another's native code, so it is only a probe. A commit is blamed if
its change both slows the good wheel and, when it is reverted, restores the bad one.
"""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from torchhound.bisection.candidates import OverlayCandidates
from torchhound.bisection.checks import MOST_MISSES, PairedCheck, agree
from torchhound.bisection.findings import Arms, Finding, of_commits
from torchhound.bisection.investigation import Investigation
from torchhound.builds.layouts import ChangeKind
from torchhound.builds.overlays import Overlays
from torchhound.builds.temporary_names import uses_passing_name
from torchhound.planner.contrast import Contrast
from torchhound.records.build import Build

log = logging.getLogger(__name__)


def search_files(investigation: Investigation) -> None:
    first, last = investigation.commits[0], investigation.commits[-1]
    wheels = list({each.base.id: each for each in investigation.wheels()}.values())
    if not any(each.members_changed(first, last) for each in wheels):
        return
    has_run = False
    for wheel in wheels:
        log.info("Swapping the Python and data files on %s", wheel.base.name, extra={"keep": True})
        swap = investigation.compare(wheel.at(first), wheel.at(last))
        has_run |= not swap.cannot_run
        if swap.may_be_worse:
            _search(investigation, [wheel])
            if investigation.is_explained():
                return
    if not has_run and len(wheels) > 1:  # some commit changed the native code and its callers together
        _search(investigation, wheels)


def try_commit(investigation: Investigation, commit: str) -> None:
    """Blame a commit that is suspected for other reasons, if the probes allow it."""
    _confirm(investigation, Finding("found", commits=(commit,), before=investigation.parent(commit)))


def _search(investigation: Investigation, wheels: Sequence[Overlays]) -> None:
    def can_run(build: Build) -> bool:
        return not investigation.compare(investigation.good, build, most_pairs=MOST_MISSES).cannot_run

    def executed() -> set[str]:
        return investigation.sampler.executed_files(
            investigation.good, investigation.bad, investigation.signal.case
        )

    line = OverlayCandidates(
        investigation.commits, wheels, investigation.repo, investigation.journal, can_run, executed
    )
    for finding in investigation.search(line):
        if finding.outcome == "found" and not investigation.is_blamed(finding.commits):
            _confirm(investigation, finding)
        elif finding.outcome == "inconclusive" and not finding.blocked:
            investigation.unfinished.append(finding)
            investigation.is_located |= investigation.is_most_of_it(finding.whole)


def _confirm(investigation: Investigation, found: Finding) -> None:
    old, new = found.before, found.commits[-1]
    good, bad = investigation.wheels()
    if not (good.members_changed(old, new) or bad.members_changed(old, new)):
        return
    undo = partial(bad.changed, old=new, new=old)
    rest = investigation.rest
    reverted = undo(rest)
    backward = _first(
        investigation, found, [(reverted, rest) if reverted else None, (bad.at(old), bad.at(new))], "runs"
    )
    if backward.is_no_worse:
        return
    applied = good.changed(investigation.good, old, new)
    forward = _first(
        investigation,
        found,
        [(good.at(old), good.at(new)), (investigation.good, applied) if applied else None],
        "worse",
    )
    is_exact = any(all(map(each.is_exact, (old, *found.commits))) for each in (good, bad))
    if not agree(forward, backward) or (not is_exact and _may_mislead(investigation, found, reverted)):
        if found.gap or backward.is_worse:
            investigation.suspects |= dict.fromkeys(found.commits, found if found.gap else None)
        return
    is_found_on_bad = found.sides and _is_same(found.sides, backward.arms)
    own, other = (backward, forward) if is_found_on_bad else (forward, backward)
    probability = {"probability": found.gap.probability} if found.gap else {}
    sides = found.sides if found.sides and _is_same(found.sides, own.arms) else own.arms
    finding = replace(
        own.finding(old, found.commits, investigation.whole, **probability),
        reason=found.reason,
        sides=of_commits(sides, old, new),
        other_sides=other.arms,
        undo=undo,
        reproduction=_reproduction(investigation, old, found.commits),
    )
    # Commits that no probe could run may still be told apart when they are compiled.
    if len(found.commits) > 1 and not is_exact:
        investigation.unfinished.insert(0, finding)
        investigation.suspects |= dict.fromkeys(found.commits, found)
    else:
        investigation.findings.append(finding)


def _first(
    investigation: Investigation, found: Finding, candidates: Sequence[Arms | None], until: str
) -> PairedCheck:
    """The check of the first candidate that runs, or that is worse. If there is none, the last check."""
    for checked in _checks(investigation, found, candidates):
        if checked.is_worse or (until == "runs" and not checked.cannot_run):
            break
    return checked


def _checks(
    investigation: Investigation, found: Finding, candidates: Sequence[Arms | None]
) -> Iterator[PairedCheck]:
    for arms in filter(None, candidates):
        if found.gap and found.sides and _is_same(found.sides, arms):  # the search has confirmed these two
            fresh = Contrast("worse", found.gap.harm, found.gap.low, found.gap.high)
            yield PairedCheck(arms, found.confirmation, fresh)
        else:
            yield investigation.confirm(*arms)


def _is_same(one: Arms, other: Arms) -> bool:
    return [build.id for build in one] == [build.id for build in other]


def _may_mislead(investigation: Investigation, found: Finding, reverted: Build | None) -> bool:
    """Whether both probes may have passed only because neither wheel has the commit's own native code."""
    first, last = investigation.commits[0], investigation.commits[-1]
    if uses_passing_name(investigation.repo, first, found.before, found.commits[-1], last):
        return True
    if all(investigation.kinds[commit] < ChangeKind.NATIVE for commit in found.commits):
        return False
    # A commit that moves work from C to Python leaves the bad wheel too fast once its Python half is gone.
    return not investigation.is_like_good(reverted or investigation.wheels()[1].at(first))


def _reproduction(
    investigation: Investigation, old: str, commits: Sequence[str]
) -> tuple[Build, Build, Build | None]:
    """Overlays if they are exact, or else a revert on the bad wheel. The last resort is to compile."""
    location, new, (good, bad) = investigation.repo.location, commits[-1], investigation.wheels()
    before, after = (Build(name=f"git:{location}@{commit}") for commit in (old, new))
    if not investigation.has_published_wheels:
        return before, after, None
    alone = [
        investigation.workspace.overlays(investigation.repo, each.base) for each in (good, bad)
    ]  # as `ab` sees them
    for each in alone:
        if each.is_exact(old) and each.is_exact(new):
            return before, after, each.base
    if len(commits) == 1 and alone[1].changed(bad.base, new, old):
        return Build(name=f"revert:{location}@{new}"), bad.base, bad.base
    return before, after, None

"""Finds whether a commit to Python or data files is to blame, by copying its files over the two wheels.

Such an overlay mixes one commit's files with another's native code, so it is not an exact build. A commit is
therefore blamed only if its change slows the good wheel, and reverting it restores the bad one.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from torchhound.bisection.candidates import OverlayCandidates
from torchhound.bisection.checks import MOST_MISSES, PairedCheck, both_confirm
from torchhound.bisection.findings import Finding, with_commits
from torchhound.bisection.investigation import Investigation
from torchhound.bisection.samplers import Arms
from torchhound.builds.layouts import ChangeKind
from torchhound.builds.overlays import Overlays
from torchhound.builds.temporary_names import uses_temporary_name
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
    """Blame a commit that is suspected for other reasons, if overlays on both wheels confirm it."""
    _confirm(investigation, Finding("found", commits=(commit,), before=investigation.parent(commit)))


def _search(investigation: Investigation, wheels: Sequence[Overlays]) -> None:
    good, bad, repo = investigation.good, investigation.bad, investigation.repo

    def can_run(build: Build) -> bool:
        return not investigation.compare(good, build, most_pairs=MOST_MISSES).cannot_run

    executed = partial(investigation.sampler.executed_files, good, bad, investigation.signal.case)
    candidates = OverlayCandidates(
        investigation.commits, wheels, repo, investigation.journal, can_run, executed
    )
    for finding in investigation.search(candidates):
        if finding.outcome == "found" and not investigation.is_blamed(finding.commits):
            _confirm(investigation, finding)
        elif finding.outcome == "inconclusive" and not finding.blocked:
            investigation.fallbacks.append(finding)
            investigation.is_outside_native_code |= investigation.is_most_of_change(finding.total_harm)


def _confirm(investigation: Investigation, found: Finding) -> None:
    old, new = found.before, found.commits[-1]
    good, bad = investigation.wheels()
    if not (good.members_changed(old, new) or bad.members_changed(old, new)):
        return
    revert, slow = partial(bad.changed, old=new, new=old), investigation.reverted_bad
    reverted = revert(slow)
    on_bad = [(reverted, slow) if reverted else None, (bad.at(old), bad.at(new))]
    backward = _check_until(investigation, found, on_bad, lambda checked: not checked.cannot_run)
    if backward.is_no_worse:
        return
    applied = good.changed(investigation.good, old, new)
    on_good = [(good.at(old), good.at(new)), (investigation.good, applied) if applied else None]
    forward = _check_until(investigation, found, on_good, lambda checked: checked.is_worse)
    is_exact = any(all(map(each.is_exact, (old, *found.commits))) for each in (good, bad))
    if not both_confirm(forward, backward) or (not is_exact and _may_mislead(investigation, found, reverted)):
        if found.check or backward.is_worse:
            investigation.suspects |= dict.fromkeys(found.commits, found if found.check else None)
        return
    own, other = (backward, forward) if backward is found.check else (forward, backward)
    finding = replace(
        found, check=own, total_harm=investigation.total_harm, other_arms=other.arms, revert=revert
    )
    finding = with_commits(replace(finding, reproduction=_reproduction(investigation, old, found.commits)))
    # Commits that do not run as overlays may still be separated when they are compiled.
    if len(found.commits) > 1 and not is_exact:
        investigation.fallbacks.insert(0, finding)
        investigation.suspects |= dict.fromkeys(found.commits, found)
    else:
        investigation.findings.append(finding)


def _check_until(
    investigation: Investigation,
    found: Finding,
    choices: Sequence[Arms | None],
    is_enough: Callable[[PairedCheck], bool],
) -> PairedCheck:
    """Check each choice of two builds in turn, until a check is enough. Returns the last check."""
    for arms in filter(None, choices):
        if found.check and [build.id for build in found.arms] == [build.id for build in arms]:
            checked = found.check  # the search has confirmed these two already
        else:
            checked = investigation.confirm(*arms)
        if is_enough(checked):
            break
    return checked


def _may_mislead(investigation: Investigation, found: Finding, reverted: Build | None) -> bool:
    """Whether both checks may have passed only because neither wheel has the commit's own native code."""
    first, last = investigation.commits[0], investigation.commits[-1]
    if uses_temporary_name(investigation.repo, first, found.before, found.commits[-1], last):
        return True
    if all(investigation.kinds[commit] < ChangeKind.NATIVE for commit in found.commits):
        return False
    # A commit that moves work from C to Python leaves the bad wheel too fast once its Python half is gone.
    return not investigation.is_like_good(reverted or investigation.wheels()[1].at(first))


def _reproduction(
    investigation: Investigation, old: str, commits: Sequence[str]
) -> tuple[Build, Build, Build | None]:
    """The builds for `ab`: overlays if exact, or else a revert on the bad wheel, or else compiled commits."""
    location, new, (good, bad) = investigation.repo.location, commits[-1], investigation.wheels()
    before, after = (Build(name=f"git:{location}@{commit}") for commit in (old, new))
    if not investigation.has_published_wheels:
        return before, after, None
    # `ab` gets a single base, so each wheel is judged without what the other shows about the build.
    alone = [investigation.sampler.workspace.overlays(investigation.repo, each.base) for each in (good, bad)]
    for each in alone:
        if each.is_exact(old) and each.is_exact(new):
            return before, after, each.base
    if len(commits) == 1 and alone[1].changed(bad.base, new, old):
        return Build(name=f"revert:{location}@{new}"), bad.base, bad.base
    return before, after, None

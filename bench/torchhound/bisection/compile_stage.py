"""The last stage: compiles the suspects first, and then searches the commits that change native code."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

from torchhound.base.ids import digest
from torchhound.bisection.compiled import CompiledCandidates
from torchhound.bisection.findings import Finding, apply_reverts
from torchhound.bisection.investigation import Investigation
from torchhound.bisection.samplers import Arms
from torchhound.bisection.survey import build_ends
from torchhound.builds.layouts import ChangeKind
from torchhound.records.build import Build, InstallError

log = logging.getLogger(__name__)

# With more suspects than this, a search among them takes fewer compilations than trying each.
_MOST_TRIED = 2
# Two compilations confirm a suspect if they show this share of the change that was expected of it.
_CONFIRMING_SHARE = 0.5
# If no search pointed to the suspect, its change must also be too large to be noise between two builds.
_UNSUPPORTED_FLOORS = 4
# In a row of Python commits, one in this many ranks as native, in case the build runs one of their files.
_LONGEST_COPIED_RUN = 4


def compile_suspects(investigation: Investigation) -> None:
    """Compile each suspect and its parent."""
    suspects, journal = investigation.suspects, investigation.journal
    single = {commit: origin for commit, origin in suspects.items() if not origin or len(origin.commits) == 1}
    if len(investigation.native) == 1 and could_differ_natively(investigation):
        single.setdefault(investigation.native[0], None)
    for commit, origin in list(single.items())[:_MOST_TRIED]:
        if investigation.is_explained() or journal.seconds_left <= 0 or journal.builds_left < 2:
            return
        if not investigation.is_blamed([commit]):
            _try(investigation, commit, origin)


def could_differ_natively(investigation: Investigation) -> bool:
    good, bad = investigation.wheels()
    has_same_libraries = investigation.good.libraries == investigation.bad.libraries
    is_same = good.layout.has_same_built_files(bad.layout) and has_same_libraries
    return not is_same and any(investigation.kinds.values())


def search_compiled(investigation: Investigation) -> None:
    log.info("Compiling commits to search the native code", extra={"keep": True})
    commits = investigation.commits
    # With no native commit, the likelier cause is how the wheels were built. Compiling both ends shows that.
    may_use_wheels = investigation.has_published_wheels and not investigation.is_inside_merge
    ends = (
        (investigation.good, investigation.reverted_bad) if may_use_wheels and investigation.native else None
    )
    candidates = _candidates(investigation, commits, _ranks(investigation), ends)
    findings = investigation.search(candidates)
    found = [each for each in findings if each.outcome == "found"]
    investigation.findings += [
        _completed(investigation, each) for each in found if not investigation.is_blamed(each.commits)
    ]
    if found:
        return
    if _ends_agree(investigation, candidates, findings[0]):
        reason = "the change is gone when both commits are built here"
        investigation.fallbacks.append(investigation.environment(reason))
    else:
        unknown = investigation.native or commits[1:]
        investigation.fallbacks += [
            Finding("inconclusive", each.reason, each.commits or tuple(unknown)) for each in findings
        ]


def _ranks(investigation: Investigation) -> list[int]:
    """Highest for a range that overlays could not divide, then native commits, and lowest if harmless."""
    unsplit = {
        commit for commit, origin in investigation.suspects.items() if origin and len(origin.commits) > 1
    }
    ranks, copied = [0], 0
    for commit, kind in investigation.kinds.items():
        copied = 0 if kind is ChangeKind.NATIVE else copied + (kind is ChangeKind.COPIED)
        is_promoted = kind is ChangeKind.COPIED and copied % _LONGEST_COPIED_RUN == 0
        ranks.append(
            ChangeKind.NATIVE + 1 if commit in unsplit else ChangeKind.NATIVE if is_promoted else kind
        )
    return ranks


def _ends_agree(investigation: Investigation, candidates: CompiledCandidates, finding: Finding) -> bool:
    last = len(candidates.names) - 1
    if finding.blocked or not (candidates.has_compiled(0) and candidates.has_compiled(last)):
        return False
    return investigation.compare(candidates.build(0), candidates.build(last)).is_no_worse


def _try(investigation: Investigation, commit: str, origin: Finding | None) -> None:
    log.info("Compiling %s and its parent", commit[:12], extra={"keep": True})
    candidates = _candidates(investigation, [investigation.parent(commit), commit])
    if build_ends(candidates):
        return
    expected = min(origin.harm, investigation.total_harm) if origin else investigation.total_harm
    least = max(_CONFIRMING_SHARE * expected, 0 if origin else _UNSUPPORTED_FLOORS * investigation.floor)
    try:
        checked = investigation.confirm(
            candidates.build(0), candidates.build(1), least / investigation.total_harm
        )
    except InstallError as error:
        if candidates.may_skip(1, error):
            return
        raise
    if checked.is_worse:
        finding = replace(investigation.finding(checked), commits=(commit,), before=candidates.names[0])
        if origin:
            finding = replace(finding, probability=origin.probability)
        investigation.findings.append(_completed(investigation, finding))


def _completed(investigation: Investigation, finding: Finding) -> Finding:
    """Add a revert of the Python and data files, and any earlier change to a pin that was never tested."""
    old, new, wheel = finding.before, finding.commits[-1], investigation.wheels()[1]
    blamed = set(finding.commits)
    for moves in investigation.moves.values():
        for earlier, later in reversed(list(pairwise(moves))):
            if later.commit in blamed and not earlier.version:  # so its version was never installed
                blamed.add(earlier.commit)
    revert = partial(wheel.changed, old=new, new=old) if wheel.members_changed(old, new) else None
    commits = tuple(each for each in investigation.commits if each in blamed)
    return replace(finding, commits=commits, revert=revert)


def _candidates(
    investigation: Investigation,
    commits: Sequence[str],
    ranks: Sequence[int] = (),
    published_ends: Arms | None = None,
) -> CompiledCandidates:
    repo, journal, prepare = investigation.repo, investigation.journal, partial(_prepare, investigation)
    variation = digest(investigation.good.id, investigation.reverted_bad.id)
    return CompiledCandidates(
        commits, repo, journal, prepare, variation, ranks, investigation.native, published_ends
    )


def _prepare(investigation: Investigation, compiled: Build) -> Build:
    """A compiled wheel with the dependencies that its commit had, and without the causes found so far."""
    earlier = set(investigation.commits[: investigation.commits.index(str(compiled.commit)) + 1])
    like = investigation.good
    for package, moves in investigation.moves.items():
        versions = [move.version for move in moves if move.commit in earlier and move.version]
        if moves and moves[-1].commit in earlier:
            like = like.with_packages_of(investigation.bad, [package])
        elif versions:
            like = like.with_version(package, versions[-1])
    causes = [each for each in investigation.revertible if earlier.issuperset(each.commits)]
    build, _ = apply_reverts(investigation.sampler.locked(compiled, like), causes)
    return build.model_copy(update={"name": compiled.name})

"""The last resort: compile commits, the suspects first and then the native ones."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

from torchhound.base.ids import digest
from torchhound.bisection.compiled import CompiledCandidates
from torchhound.bisection.findings import Finding
from torchhound.bisection.investigation import Investigation
from torchhound.bisection.survey import make_ends
from torchhound.builds.layouts import ChangeKind
from torchhound.records.build import Build, InstallError

log = logging.getLogger(__name__)

# With more suspects than this, a search among them takes fewer compilations than trying each.
_MOST_TRIED = 2
# Two compilations confirm a suspect if they show this share of the change that was expected of it.
_CONFIRMING_SHARE = 0.5
# With no probe to back it, the change must also be too large for the noise between two builds.
_UNBACKED_FLOORS = 4
# In a row of Python commits, one in this many ranks as native, in case the build runs one of their files.
_LONGEST_COPIED_RUN = 4


def compile_suspects(investigation: Investigation) -> None:
    """Compile each suspect and its parent."""
    single = {
        commit: lead for commit, lead in investigation.suspects.items() if not lead or len(lead.commits) == 1
    }
    native = [commit for commit, kind in investigation.kinds.items() if kind is ChangeKind.NATIVE]
    if len(native) == 1 and could_differ_natively(investigation):
        single.setdefault(native[0], None)
    for commit, lead in list(single.items())[:_MOST_TRIED]:
        if (
            investigation.is_explained()
            or investigation.journal.seconds_left <= 0
            or investigation.journal.builds_left < 2
        ):
            return
        if not investigation.is_blamed([commit]):
            _try(investigation, commit, lead)


def could_differ_natively(investigation: Investigation) -> bool:
    good, bad = investigation.wheels()
    is_same = (
        good.layout.has_same_built_files(bad.layout)
        and investigation.good.libraries == investigation.bad.libraries
    )
    return not is_same and any(investigation.kinds.values())


def search_compiled(investigation: Investigation) -> None:
    log.info("Compiling commits to search the native code", extra={"keep": True})
    commits = investigation.commits
    # With no native commit, the likelier cause is the way the wheels were built, which the ends show at once.
    may_stand_in = (
        investigation.has_published_wheels
        and not investigation.is_inside_merge
        and ChangeKind.NATIVE in investigation.kinds.values()
    )
    line = _line(
        investigation,
        commits,
        _ranks(investigation),
        (investigation.good, investigation.rest) if may_stand_in else None,
    )
    findings = investigation.search(line)
    found = [each for each in findings if each.outcome == "found"]
    investigation.findings += [
        _completed(investigation, each) for each in found if not investigation.is_blamed(each.commits)
    ]
    if found:
        return
    if _ends_agree(investigation, line, findings[0]):
        reason = "the change is gone when both commits are built here"
        investigation.unfinished.append(
            Finding("environment", reason, wheels=(investigation.good, investigation.bad))
        )
    else:
        unknown = (
            tuple(commit for commit in commits[1:] if investigation.kinds[commit] is ChangeKind.NATIVE)
            or commits[1:]
        )
        investigation.unfinished += [
            Finding("inconclusive", each.reason, each.commits or tuple(unknown)) for each in findings
        ]


def _ranks(investigation: Investigation) -> list[int]:
    """First a range that the probes could not divide, then the native commits, and harmless commits last."""
    unsplit = {commit for commit, lead in investigation.suspects.items() if lead and len(lead.commits) > 1}
    ranks, copied = [0], 0
    for commit, kind in investigation.kinds.items():
        copied = 0 if kind is ChangeKind.NATIVE else copied + (kind is ChangeKind.COPIED)
        is_stop = kind is ChangeKind.COPIED and copied % _LONGEST_COPIED_RUN == 0
        ranks.append(ChangeKind.NATIVE + 1 if commit in unsplit else ChangeKind.NATIVE if is_stop else kind)
    return ranks


def _ends_agree(investigation: Investigation, line: CompiledCandidates, finding: Finding) -> bool:
    last = len(line.names) - 1
    if finding.blocked or not (line.has_compiled(0) and line.has_compiled(last)):
        return False
    return investigation.compare(line.build(0), line.build(last)).is_no_worse


def _try(investigation: Investigation, commit: str, lead: Finding | None) -> None:
    log.info("Compiling %s and its parent", commit[:12], extra={"keep": True})
    line = _line(investigation, [investigation.parent(commit), commit])
    if make_ends(line):
        return
    expected = min(lead.harm, investigation.whole) if lead else investigation.whole
    least = max(_CONFIRMING_SHARE * expected, 0 if lead else _UNBACKED_FLOORS * investigation.floor)
    try:
        checked = investigation.confirm(line.build(0), line.build(1), least / investigation.whole)
    except InstallError as error:
        if line.may_skip(1, error):
            return
        raise
    if checked.is_worse:
        probability = {"probability": lead.gap.probability} if lead and lead.gap else {}
        finding = checked.finding(line.names[0], (commit,), investigation.whole, **probability)
        investigation.findings.append(_completed(investigation, finding))


def _completed(investigation: Investigation, finding: Finding) -> Finding:
    """With a way to revert its Python and data files, and with the moves of a pin that it stood in for."""
    old, new, wheel = finding.before, finding.commits[-1], investigation.wheels()[1]
    blamed = set(finding.commits)
    for moves in investigation.moves.values():
        for earlier, later in reversed(list(pairwise(moves))):
            if later.commit in blamed and not earlier.version:  # so its version was never installed
                blamed.add(earlier.commit)
    revert = partial(wheel.changed, old=new, new=old) if wheel.members_changed(old, new) else None
    return replace(
        finding, commits=tuple(each for each in investigation.commits if each in blamed), revert=revert
    )


def _line(
    investigation: Investigation,
    commits: Sequence[str],
    ranks: Sequence[int] = (),
    stand_ins: tuple[Build, Build] | None = None,
) -> CompiledCandidates:
    undone = [finding for finding in investigation.findings if finding.undo]
    variation = digest(investigation.good.id, investigation.rest.id)
    return CompiledCandidates(
        commits,
        investigation.repo,
        investigation.journal,
        partial(_prepare, investigation, undone),
        variation,
        ranks,
        [commit for commit in commits[1:] if investigation.kinds[commit] is ChangeKind.NATIVE],
        stand_ins,
    )


def _prepare(investigation: Investigation, undone: Sequence[Finding], compiled: Build) -> Build:
    """A compiled wheel with the dependencies that its commit had, and without the causes found so far."""
    earlier = set(investigation.commits[: investigation.commits.index(str(compiled.commit)) + 1])
    like = investigation.good
    for package, moves in investigation.moves.items():
        versions = [move.version for move in moves if move.commit in earlier and move.version]
        if moves and moves[-1].commit in earlier:
            like = like.with_packages_of(investigation.bad, [package])
        elif versions:
            like = like.with_version(package, versions[-1])
    build = investigation.sampler.locked(compiled, like)
    for finding in undone:
        if finding.undo and earlier.issuperset(finding.commits):
            build = finding.undo(build) or build
    return build.model_copy(update={"name": compiled.name})

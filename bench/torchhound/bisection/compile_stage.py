"""The last resort: compile commits, the suspects first and then the native ones."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

from torchhound.base.ids import digest
from torchhound.bisection.compiled import CompiledLine
from torchhound.bisection.findings import Finding
from torchhound.bisection.inquiry import Inquiry
from torchhound.bisection.survey import make_ends
from torchhound.builds.layouts import Kind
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


def compile_suspects(inquiry: Inquiry) -> None:
    """Compile each suspect and its parent."""
    single = {commit: lead for commit, lead in inquiry.suspects.items() if not lead or len(lead.commits) == 1}
    native = [commit for commit, kind in inquiry.kinds.items() if kind is Kind.NATIVE]
    if len(native) == 1 and could_differ_natively(inquiry):
        single.setdefault(native[0], None)
    for commit, lead in list(single.items())[:_MOST_TRIED]:
        if inquiry.is_explained() or inquiry.journal.seconds_left <= 0 or inquiry.journal.builds_left < 2:
            return
        if not inquiry.is_blamed([commit]):
            _try(inquiry, commit, lead)


def could_differ_natively(inquiry: Inquiry) -> bool:
    good, bad = inquiry.wheels()
    is_same = good.layout.has_same_built_files(bad.layout) and inquiry.good.libraries == inquiry.bad.libraries
    return not is_same and any(inquiry.kinds.values())


def search_compiled(inquiry: Inquiry) -> None:
    log.info("Compiling commits to search the native code", extra={"keep": True})
    commits = inquiry.commits
    # With no native commit, the likelier cause is the way the wheels were built, which the ends show at once.
    may_stand_in = (
        inquiry.has_published_wheels and not inquiry.is_inside_merge and Kind.NATIVE in inquiry.kinds.values()
    )
    line = _line(inquiry, commits, _ranks(inquiry), (inquiry.good, inquiry.rest) if may_stand_in else None)
    findings = inquiry.search(line)
    found = [each for each in findings if each.outcome == "found"]
    inquiry.findings += [_completed(inquiry, each) for each in found if not inquiry.is_blamed(each.commits)]
    if found:
        return
    if _ends_agree(inquiry, line, findings[0]):
        reason = "the change is gone when both commits are built here"
        inquiry.unfinished.append(Finding("environment", reason, wheels=(inquiry.good, inquiry.bad)))
    else:
        unknown = (
            tuple(commit for commit in commits[1:] if inquiry.kinds[commit] is Kind.NATIVE) or commits[1:]
        )
        inquiry.unfinished += [
            Finding("inconclusive", each.reason, each.commits or tuple(unknown)) for each in findings
        ]


def _ranks(inquiry: Inquiry) -> list[int]:
    """First a range that the probes could not divide, then the native commits, and harmless commits last."""
    unsplit = {commit for commit, lead in inquiry.suspects.items() if lead and len(lead.commits) > 1}
    ranks, copied = [0], 0
    for commit, kind in inquiry.kinds.items():
        copied = 0 if kind is Kind.NATIVE else copied + (kind is Kind.COPIED)
        is_stop = kind is Kind.COPIED and copied % _LONGEST_COPIED_RUN == 0
        ranks.append(Kind.NATIVE + 1 if commit in unsplit else Kind.NATIVE if is_stop else kind)
    return ranks


def _ends_agree(inquiry: Inquiry, line: CompiledLine, finding: Finding) -> bool:
    last = len(line.names) - 1
    if finding.blocked or not (line.has_compiled(0) and line.has_compiled(last)):
        return False
    return inquiry.compare(line.build(0), line.build(last)).is_no_worse


def _try(inquiry: Inquiry, commit: str, lead: Finding | None) -> None:
    log.info("Compiling %s and its parent", commit[:12], extra={"keep": True})
    line = _line(inquiry, [inquiry.parent(commit), commit])
    if make_ends(line):
        return
    expected = min(lead.harm, inquiry.whole) if lead else inquiry.whole
    least = max(_CONFIRMING_SHARE * expected, 0 if lead else _UNBACKED_FLOORS * inquiry.floor)
    try:
        checked = inquiry.confirm(line.build(0), line.build(1), least / inquiry.whole)
    except InstallError as error:
        if line.may_skip(1, error):
            return
        raise
    if checked.is_worse:
        probability = {"probability": lead.gap.probability} if lead and lead.gap else {}
        finding = checked.finding(line.names[0], (commit,), inquiry.whole, **probability)
        inquiry.findings.append(_completed(inquiry, finding))


def _completed(inquiry: Inquiry, finding: Finding) -> Finding:
    """With a way to revert its Python and data files, and with the moves of a pin that it stood in for."""
    old, new, wheel = finding.before, finding.commits[-1], inquiry.wheels()[1]
    blamed = set(finding.commits)
    for moves in inquiry.moves.values():
        for earlier, later in reversed(list(pairwise(moves))):
            if later.commit in blamed and not earlier.version:  # so its version was never installed
                blamed.add(earlier.commit)
    revert = partial(wheel.changed, old=new, new=old) if wheel.members_changed(old, new) else None
    return replace(finding, commits=tuple(each for each in inquiry.commits if each in blamed), revert=revert)


def _line(
    inquiry: Inquiry,
    commits: Sequence[str],
    ranks: Sequence[int] = (),
    stand_ins: tuple[Build, Build] | None = None,
) -> CompiledLine:
    undone = [finding for finding in inquiry.findings if finding.undo]
    variation = digest(inquiry.good.id, inquiry.rest.id)
    return CompiledLine(
        commits,
        inquiry.repo,
        inquiry.journal,
        partial(_prepare, inquiry, undone),
        variation,
        ranks,
        [commit for commit in commits[1:] if inquiry.kinds[commit] is Kind.NATIVE],
        stand_ins,
    )


def _prepare(inquiry: Inquiry, undone: Sequence[Finding], compiled: Build) -> Build:
    """A compiled wheel with the dependencies that its commit had, and without the causes found so far."""
    earlier = set(inquiry.commits[: inquiry.commits.index(str(compiled.commit)) + 1])
    like = inquiry.good
    for package, moves in inquiry.moves.items():
        versions = [move.version for move in moves if move.commit in earlier and move.version]
        if moves and moves[-1].commit in earlier:
            like = like.with_packages_of(inquiry.bad, [package])
        elif versions:
            like = like.with_version(package, versions[-1])
    build = inquiry.gauge.locked(compiled, like)
    for finding in undone:
        if finding.undo and earlier.issuperset(finding.commits):
            build = finding.undo(build) or build
    return build.model_copy(update={"name": compiled.name})
